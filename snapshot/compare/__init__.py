"""Compute tolerances and verdicts as data. Nothing here opens files or writes messages."""
