"""Everything that runs git or that git runs: revisions, the drivers, `snapshot init` and `snapshot resolve`."""
