from pathlib import Path

import click

from snapshot.cli.root import find_config
from snapshot.cli.selection import Selection, selection_options
from snapshot.compare.suspicious import Suspicion
from snapshot.project import Project
from snapshot.report.acceptance import acceptance_lines, problem_lines
from snapshot.store.accept import Acceptance
from snapshot.store.artifacts import opened_artifacts
from snapshot.store.files import locked
from snapshot.store.pending import drop, pending_files, read_pending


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
        with opened_artifacts(sources) as values:
            if not values:
                raise click.UsageError(f"no pending values in {', '.join(map(str, sources))}")
            chosen = selection.among(values)
            with locked(folder):
                result = project.accept(chosen, force=force)
    elif not pending_files(folder):
        click.echo("nothing is pending")
        return
    else:
        with locked(folder):
            values = read_pending(folder)
            result = project.accept(selection.among(values), force=force)
            drop(result.settled, values)
    raise SystemExit(report(result))


def report(result: Acceptance[Suspicion]) -> int:
    """Print what was accepted and what was not, and give the exit code."""
    for line in acceptance_lines(result):
        click.echo(line)
    for line in problem_lines(result):
        click.echo(line, err=True)
    return 2 if result.errors else 1 if result.refused else 0
