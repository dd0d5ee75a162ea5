from contextlib import ExitStack
from pathlib import Path

import click

from snapshot.cli.root import find_config
from snapshot.cli.selection import Selection, selection_options
from snapshot.compare.suspicious import Suspicion
from snapshot.errors import StoreError
from snapshot.project import Project
from snapshot.report.acceptance import acceptance_lines, problem_lines
from snapshot.store.accept import Acceptance
from snapshot.store.artifacts import check_data, opened_artifacts
from snapshot.store.files import locked
from snapshot.store.pending import drop, pending_files, read_pending
from snapshot.text import visible


@click.command("accept")
@click.argument("sources", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="[DIR or ZIP]...")
@selection_options
@click.option("--force", is_flag=True, help="Accept a value even if its golden has changed since it was recorded.")
def command(sources: tuple[Path, ...], keywords: tuple[str, ...], hardware: tuple[str, ...], force: bool) -> None:
    """Make pending values the goldens, for the hardware that they were recorded on.

    They come from goldens-pending/, or from the folders and zip files given, which stay as they are.

    \b
    Examples:
      snapshot accept -k logits
      snapshot accept h100.zip mi300.zip
    """
    project, selection = Project(find_config()), Selection(keywords, hardware)
    folder = project.config.pending
    if sources:
        result = _from_artifacts(project, sources, selection, force)
    elif not pending_files(folder):
        click.echo("nothing is pending")
        return
    else:
        with locked(folder):
            values = read_pending(folder)
            chosen = selection.among(values)
            check_data(chosen)
            result = project.accept(chosen, force=force)
            drop(result.settled, values)
    raise SystemExit(report(result))


def _from_artifacts(
    project: Project, sources: tuple[Path, ...], selection: Selection, force: bool
) -> Acceptance[Suspicion]:
    with ExitStack() as artifacts:
        found = {source: artifacts.enter_context(opened_artifacts([source])) for source in dict.fromkeys(sources)}
        empty = ", ".join(visible(str(source)) for source, values in found.items() if not values)
        if not any(found.values()):
            raise StoreError(f"no pending values in {empty}; give the goldens-pending folder of a run, or a zip of it")
        if empty:  # a shard that passed leaves nothing
            click.echo(f"warning: no pending values in {empty}", err=True)
        chosen = selection.among([value for values in found.values() for value in values])
        check_data(chosen)
        with locked(project.config.pending):
            return project.accept(chosen, force=force)


def report(result: Acceptance[Suspicion]) -> int:
    """Print what was accepted and what was not, and give the exit code."""
    for line in acceptance_lines(result):
        click.echo(line)
    for line in problem_lines(result):
        click.echo(line, err=True)
    return 2 if result.errors else 1 if result.refused else 0
