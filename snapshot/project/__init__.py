"""A project: its root and configuration, and which golden and tolerances belong to a test."""
