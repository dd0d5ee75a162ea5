"""`snapshot reject`: drop pending values."""

import click

from snapshot.commands.accept import reject
from snapshot.commands.options import selection_options
from snapshot.project.config import find_config
from snapshot.project.project import Project
from snapshot.project.selection import Selection


@click.command("reject")
@selection_options
def command(keywords: tuple[str, ...], hardware: tuple[str, ...]) -> None:
    """Drop pending values. No golden changes.

    \b
    Example:
      snapshot reject -k test_logits --hardware 'cuda-*'
    """
    config = find_config()
    selection = Selection(keywords, hardware, config.root)
    raise SystemExit(reject(Project(config), selection))
