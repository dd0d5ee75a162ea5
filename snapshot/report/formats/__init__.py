"""The formats of `snapshot diff`."""
