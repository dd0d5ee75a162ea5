"""What needs git: the code that is checked out, the stores of a commit, merging, and setting up a clone."""
