"""The pytest plugin. pytest enters at hooks.py, and check.py shows the way of a check from top to bottom."""
