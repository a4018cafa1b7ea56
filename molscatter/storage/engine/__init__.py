"""Tables as immutable zarr segments, and the manifest that commits them."""
