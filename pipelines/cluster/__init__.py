"""Reaching a Dask cluster, checking it, and showing its progress."""
