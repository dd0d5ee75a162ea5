"""Work out the figures of the HTML page as plain data, one module for each kind. Arrays are read in blocks."""
