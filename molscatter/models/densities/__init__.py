"""The operator that predicts electron densities."""
