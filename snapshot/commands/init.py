"""`snapshot init`: set up git's drivers in a clone, and write a workflow."""

import click

from snapshot.git.setup import init
from snapshot.project.config import find_config


@click.command("init")
@click.option("--github", is_flag=True, help="Also write a GitHub Actions workflow, unless there is one already.")
def command(github: bool) -> None:
    """Make `git diff` show the numbers in stores, and `git merge` merge them golden by golden.

    It adds two patterns to .gitattributes, which you commit, and the drivers to this clone's git configuration.
    So run it once in each clone, and again if your Python environment moves.

    \b
    Example:
      snapshot init --github
    """
    init(find_config(), github=github)
