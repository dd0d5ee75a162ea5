"""Goldens on disk: the HDF5 format, pending values, accepting, merging and git revisions."""
