"""`snapshot prune`: find the goldens that no test uses, and delete them."""
