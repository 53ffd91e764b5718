"""Attempts and gates on other machines. Dask places them; all of their data goes straight to the coordinator."""
