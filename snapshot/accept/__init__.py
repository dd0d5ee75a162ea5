"""Turn pending values into goldens, or drop them: `snapshot accept`, `reject`, and the end of an update."""
