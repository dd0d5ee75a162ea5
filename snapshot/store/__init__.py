"""Goldens on disk: the HDF5 format, listings, pending values and calibrated tolerances."""
