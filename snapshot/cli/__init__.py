"""The entry points: the `snapshot` command, and the drivers that git runs."""
