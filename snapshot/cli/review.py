from pathlib import Path

import click

from snapshot.cli.shared_options import selection_options
from snapshot.config import find_config
from snapshot.project import Project
from snapshot.review.interactive import review
from snapshot.selection import Selection


@click.command("review")
@click.argument("sources", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="[DIR or ZIP]...")
@selection_options
@click.option("--force", is_flag=True, help="Accept a value even if its golden or the code has changed since.")
def command(sources: tuple[Path, ...], keywords: tuple[str, ...], hardware: tuple[str, ...], force: bool) -> None:
    """Step through pending values in the terminal, suspicious and large changes first.

    Press a to accept, r to reject, s to leave it pending, q to quit. Your decisions are applied at the end, also
    after q or Ctrl-C. The values come from goldens-pending/, or from the folders and zip files given, which stay as
    they are.

    \b
    Example:
      snapshot review -k logits --hardware 'cuda-*'
    """
    config = find_config()
    selection = Selection(keywords, hardware, config.root)
    raise SystemExit(review(Project(config), selection, force=force, artifacts=sources))
