"""The `snapshot` command. Each module parses the arguments of one subcommand, and calls its feature."""
