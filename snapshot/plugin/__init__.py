"""The fixture and the hooks of pytest."""
