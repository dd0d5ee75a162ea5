"""How commands write to the terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from snapshot.text import terminal_style, visible


def say(*lines: str) -> None:
    """Print lines. Any text from users must already have been escaped with `visible`."""
    for line in lines:
        bold, colour = terminal_style(line)
        # click drops the colours where the output is not a terminal.
        click.echo(click.style(line, bold=bold or None, fg=colour) if bold or colour else line)


def warn(*lines: str) -> None:
    """Print lines to stderr."""
    for line in lines:
        click.echo(line, err=True)


@contextmanager
def progress(total: int | None = None) -> Iterator[Callable[[str], None]]:
    """Yield a function to call with the name of each step as it starts. It is silent unless stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    # rich takes longer to import than many commands take to run.
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn()
    name = TextColumn("{task.description}", markup=False)
    with Progress(*columns, name, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task("", total=total, completed=-1, visible=False)
        yield lambda step: display.update(task, description=visible(step), advance=1, visible=True)
