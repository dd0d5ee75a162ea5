"""`snapshot diff` and `snapshot review`: show how two sets of goldens differ."""
