"""Dask graphs: tasks that read, call the array code, and write."""
