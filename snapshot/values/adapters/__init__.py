"""What is known of each library: the converters for its classes, or the `Adapter` for a framework's tensors."""
