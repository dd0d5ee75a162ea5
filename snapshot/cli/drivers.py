"""The commands that git runs after `snapshot init`.

This module's name is written into users' git configuration, so it must not be moved.
"""

from pathlib import Path

import click

from snapshot.git.drivers import merge_file, print_store

_FILE = click.Path(path_type=Path)


@click.group()
def main() -> None:
    """The git drivers of golden-snapshot."""


@main.command()
@click.argument("file", type=_FILE)
def text(file: Path) -> None:
    """Print a store as text."""
    print_store(file)


@main.command()
@click.option("--ancestors", is_flag=True, help="The sides are two common ancestors, which git merges first.")
@click.argument("base", type=_FILE)
@click.argument("ours", type=_FILE)
@click.argument("theirs", type=_FILE)
@click.argument("name")
def merge(ancestors: bool, base: Path, ours: Path, theirs: Path, name: str) -> None:
    """Merge the store or listing NAME into OURS. Exit 1 is a conflict, for which git keeps every side.

    A golden on which ancestors clash is left out, so that it is a conflict unless the real sides agree on it.
    """
    raise SystemExit(0 if merge_file(name, base, ours, theirs, ancestors=ancestors) else 1)


if __name__ == "__main__":
    main()
