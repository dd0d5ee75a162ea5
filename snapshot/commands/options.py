"""What several commands share: options, and the configuration of the current folder.

`snapshot update` runs pytest in its own process, where a conftest may have to come before numpy. So this imports none.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from snapshot.output import warn
from snapshot.project.config import Config, load_config
from snapshot.project.roots import find_root, second_roots
from snapshot.text import visible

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


def find_config() -> Config:
    """Return the configuration of the project that the current folder lies in."""
    root = find_root(Path.cwd())
    warn(*map(visible, second_roots(root)))
    return load_config(root)


def exit_code(pytest_code: int) -> int:
    """Translate pytest's exit code: 0 for success, 1 for failed or interrupted tests, and 2 for unusable input."""
    return 0 if pytest_code == 0 else 1 if pytest_code in (1, 2) else 2
