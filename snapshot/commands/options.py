"""Options that several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from snapshot.errors import OptionError
from snapshot.project.config import Config

_Command = TypeVar("_Command", bound=Callable[..., Any])

# Settings for commands that run pytest. Unknown options are passed on to pytest, and so is -h.
PASS_ON = {"ignore_unknown_options": True, "help_option_names": ["--help"]}

pytest_arguments = click.argument("pytest_args", nargs=-1, type=click.UNPROCESSED)


def selection_options(command: _Command) -> _Command:
    """Add -k and --hardware to a command, as the parameters `keywords` and `hardware`."""
    command = click.option(
        "--hardware", multiple=True, metavar="ID", help="Only this hardware; * is a wildcard. Can be repeated."
    )(command)
    return click.option(
        "-k",
        "keywords",
        multiple=True,
        metavar="TEXT",
        help="Only goldens with this in their file, test, name or dtype, or under this node id. "
        "Join words with and, or, not and brackets. Can be repeated.",
    )(command)


def refuse_among_goldens(config: Config, output: Path | None) -> None:
    if output and output.resolve().is_relative_to(config.goldens.resolve()):
        raise OptionError(f"--output lies among the goldens; name a file outside {config.dir}")
