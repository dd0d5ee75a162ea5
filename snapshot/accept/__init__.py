"""Turn pending values into goldens, or drop them, for the commands and for the end of an update."""
