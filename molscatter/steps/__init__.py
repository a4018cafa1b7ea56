"""The steps of the pipeline, as plain functions that compute what a store lacks."""
