"""Prefect flows over the pipeline: parallel runs on Dask, and the scheduled refresh."""
