"""`snapshot move`: follow a renamed folder, file, class or test."""
