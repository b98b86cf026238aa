"""The store: immutable Zarr objects, named by create-only commits."""
