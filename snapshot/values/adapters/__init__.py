"""One small module for each library whose objects can be checked."""
