"""The `snapshot` command, one module for each subcommand."""
