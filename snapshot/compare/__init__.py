"""Tolerances and verdicts as data: no files and no wording."""
