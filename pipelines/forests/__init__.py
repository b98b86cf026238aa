"""Fitting forests as Dask tasks: the re-ranker's, and any over a Dask dataframe."""
