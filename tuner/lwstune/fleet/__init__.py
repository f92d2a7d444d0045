"""Tuning on several devices: those of this machine, or a fleet's through Dask."""
