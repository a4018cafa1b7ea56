"""The store: immutable zarr segments."""
