"""One small module for each framework that can name an accelerator."""
