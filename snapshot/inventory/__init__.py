"""`snapshot list`: print what is recorded."""
