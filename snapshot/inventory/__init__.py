"""`snapshot list` and `snapshot show`: print what is recorded."""
