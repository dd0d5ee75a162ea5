"""Many projects ignore *.h5, for their weights. Their stores would never reach a commit."""

from pathlib import Path

import click

from snapshot.store.git import Repository
from snapshot.store.model import all_stores
from snapshot.text import visible


def warn_if_ignored(repository: Repository, goldens: Path) -> None:
    goldens = goldens.resolve()
    if rule := repository.ignoring([*all_stores(goldens)] or [goldens / "test_any" / "cpu-any.h5"]):
        advice = "remove that rule" if not rule.endswith(".h5") else f"put !*.h5 in {goldens.name}/.gitignore"
        click.echo(visible(f"warning: git ignores stores ({rule}), so no commit will hold them; {advice}"), err=True)
