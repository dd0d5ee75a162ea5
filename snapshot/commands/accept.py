"""`snapshot accept`: make pending values the goldens."""

from contextlib import ExitStack
from pathlib import Path

import click

from snapshot.accept.artifacts import values_in
from snapshot.accept.settle import Choices, read_every_byte, settle
from snapshot.commands.options import find_config, selection_options
from snapshot.output import say, warn
from snapshot.project.project import Project
from snapshot.project.selection import Selection
from snapshot.store.pending import Pending, pending_files, read_pending


@click.command("accept")
@click.argument("sources", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="[DIR or ZIP]...")
@selection_options
@click.option(
    "--force", is_flag=True, help="Accept a value even if the code or its golden has changed since it was recorded."
)
def command(sources: tuple[Path, ...], keywords: tuple[str, ...], hardware: tuple[str, ...], force: bool) -> None:
    """Make pending values the goldens, for the hardware that they were recorded on.

    They come from goldens-pending/, or from the folders and zip files given, which stay as they are.

    A value is refused if its golden or the code has changed since its run, or if another value for that golden
    disagrees. The other values still go in. Nothing does from an artifact that is damaged, or that unpacks to more than
    32 GiB.

    The code is the content of the files that git tracks, except goldens and prose such as .md files, and of the
    untracked files that the run imported. Committing or amending the same edit does no harm. A job on a pull request's
    merge commit counts as its head, though you may have to fetch that commit. The code is not checked outside git, or
    for values that `snapshot move` has renamed.

    \b
    Examples:
      snapshot accept -k logits
      snapshot accept h100.zip mi300.zip
    """
    config = find_config()
    selection = Selection(keywords, hardware, config.root)
    if not sources and not pending_files(config.pending):
        say("nothing is pending")
        return
    with ExitStack() as stack:
        # Artifacts are checked before the lock is taken, so that a bad one does not even leave a lock file.
        given = _verified(selection.among(values_in(sources, stack))) if sources else []

        def choose() -> Choices:
            waiting = [] if sources else read_pending(config.pending)
            return Choices(accepted=given or _verified(selection.among(waiting)), waiting=waiting)

        result, _ = settle(Project(config), choose, force=force)
    say(*result.lines())
    warn(*result.problems())
    raise SystemExit(result.exit_code)


def _verified(values: list[Pending]) -> list[Pending]:
    """Read every byte, which checks it against its digest, so that damage is found before any store is written."""
    for value in values:
        read_every_byte(value.golden)
    return values
