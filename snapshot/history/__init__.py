"""`snapshot log`: follow goldens through the commits that changed them."""
