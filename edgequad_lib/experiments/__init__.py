"""Fits, grids of fits, the store of finished fits, Dask and profiling."""
