"""Runs attempts and gates on other machines. Dask picks the worker, which then talks directly to the coordinator."""
