from pathlib import Path

import click

from snapshot.accept.command import accept
from snapshot.cli.shared_options import selection_options
from snapshot.config import find_config
from snapshot.project import Project
from snapshot.selection import Selection


@click.command("accept")
@click.argument("sources", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="[DIR or ZIP]...")
@selection_options
@click.option(
    "--force", is_flag=True, help="Accept a value even if the code or its golden has changed since it was recorded."
)
def command(sources: tuple[Path, ...], keywords: tuple[str, ...], hardware: tuple[str, ...], force: bool) -> None:
    """Make pending values the goldens, for the hardware that they were recorded on.

    They come from goldens-pending/, or from the folders and zip files given, which stay as they are.

    \b
    Examples:
      snapshot accept -k logits
      snapshot accept h100.zip mi300.zip
    """
    config = find_config()
    selection = Selection(keywords, hardware, config.root)
    raise SystemExit(accept(Project(config), sources, selection, force=force))
