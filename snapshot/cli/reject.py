import click

from snapshot.accept.command import reject
from snapshot.cli.shared_options import selection_options
from snapshot.config import find_config
from snapshot.project import Project
from snapshot.selection import Selection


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
