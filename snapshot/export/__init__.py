"""`load` and `snapshot show`: get a golden out of its store, from the working tree or from a revision."""
