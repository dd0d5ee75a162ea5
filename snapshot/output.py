"""How commands write to the terminal."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import repeat

import click

from snapshot.text import Styled, visible

_COLOURS = {"caution": "yellow", "alarm": "red"}
_ERASE_LINE_ABOVE = "\x1b[A\x1b[2K"


def say(*lines: str) -> None:
    """Print lines. Any text from users must already have been escaped with `visible`."""
    for line in lines:
        if isinstance(line, Styled):  # click drops the colours where the output is not a terminal.
            click.secho(line, bold=line.style == "heading" or None, fg=_COLOURS.get(line.style))
        else:
            click.echo(line)


def warn(*lines: str) -> None:
    """Print lines to stderr."""
    for line in lines:
        click.echo(line, err=True)


@contextmanager
def progress(total: int | None = None) -> Iterator[Callable[[str], None]]:
    """Yield a function to call with the name of each step as it starts. It is silent unless stderr is a terminal."""
    if total == 0 or not sys.stderr.isatty():
        yield lambda _: None
        return
    room = max(shutil.get_terminal_size().columns - 40, 10)  # A line that wraps cannot be drawn over.
    with (
        click.progressbar(
            repeat(""),  # click wants steps to go through, or their number.
            length=total,
            show_eta=False,
            show_pos=True,
            item_show_func=lambda name: visible(name or "")[:room],
            width=20,
            file=sys.stderr,
        ) as bar
    ):
        yield lambda name: bar.update(1, name)
    click.echo(_ERASE_LINE_ABOVE, nl=False, err=True)
