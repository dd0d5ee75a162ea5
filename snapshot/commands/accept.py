"""`snapshot accept` and `snapshot reject`: make pending values the goldens, or drop them."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from snapshot.accept.artifacts import check_data, values_in
from snapshot.accept.settle import Acceptance, Choices, settle
from snapshot.accept.update import acceptance_lines, problem_lines
from snapshot.commands.options import selection_options
from snapshot.errors import StoreError
from snapshot.output import say, warn
from snapshot.project.config import find_config
from snapshot.project.project import Project
from snapshot.project.selection import Selection
from snapshot.store.files import writing
from snapshot.store.pending import Pending, pending_files, read_pending, read_pending_file
from snapshot.text import counted


def accept(project: Project, sources: Sequence[Path], selection: Selection, *, force: bool) -> int:
    """Accept from the artifacts in `sources` or, without any, from the pending folder."""
    if not sources and is_nothing_pending(project):
        return 0
    with ExitStack() as stack:

        def choose(values: list[Pending]) -> list[Pending]:
            check_data(chosen := selection.among(values))
            return chosen

        # Artifacts are checked before the lock is taken, so that a bad one does not even leave a lock file.
        given = choose(values_in(sources, stack)) if sources else []

        def choices() -> Choices:
            waiting = [] if sources else read_pending(project.config.pending)
            return Choices(accepted=given or choose(waiting), waiting=waiting)

        result, _ = settle(project, choices, force=force)
    return say_acceptance(result)


def reject(project: Project, selection: Selection) -> int:
    if is_nothing_pending(project):
        return 0
    unreadable: list[Path] = []

    def choose() -> Choices:
        waiting: list[Pending] = []
        for path in pending_files(project.config.pending):
            try:
                waiting += read_pending_file(path)
            except StoreError:
                if selection:  # There is no way to tell whether an unreadable file is selected.
                    raise
                with writing(path):
                    path.unlink()
                unreadable.append(path)
        return Choices(rejected=selection.among(waiting), waiting=waiting)

    _, choices = settle(project, choose)
    also = f" and {counted(len(unreadable), 'unreadable file')}" if unreadable else ""
    say(f"rejected {counted(len(choices.rejected), 'pending value')}{also}")
    return 0


def is_nothing_pending(project: Project) -> bool:
    """Return whether the pending folder is empty. If it is, also tell the user."""
    if is_empty := not pending_files(project.config.pending):
        say("nothing is pending")
    return is_empty


def say_acceptance(result: Acceptance) -> int:
    """Print what was accepted and what was not, and return the exit code."""
    say(*acceptance_lines(result))
    warn(*problem_lines(result))
    return result.exit_code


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
