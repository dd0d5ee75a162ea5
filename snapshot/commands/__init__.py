"""The subcommands of `snapshot`. Each has a module or a folder here, with its options, its work and its words."""
