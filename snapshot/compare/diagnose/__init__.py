"""Find what the change of an array looks like, such as "transposed" or "scaled by 1.02"."""
