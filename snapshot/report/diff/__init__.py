"""How goldens have changed: finding the changes, weighing them, and the four formats of `snapshot diff`."""
