"""`snapshot calibrate`: measure harmless noise, and write tolerances from it."""
