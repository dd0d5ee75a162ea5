"""Compare two files, with the options that a test has."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from snapshot.commands.diff.sides import FILES
from snapshot.compare.options import OPTION_NAMES, Options, OptionSet, options_by_path, parse_options
from snapshot.compare.paths import require_paths
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.files.formats import (
    WITHOUT_DTYPES,
    common_floats,
    in_floats_of,
    options_of,
    read_value,
    suffix_of,
    widened,
)
from snapshot.output import warn
from snapshot.report.change import Compared, change_of
from snapshot.report.finding import Finding
from snapshot.store.model import Key, Place
from snapshot.values.dtypes import FLOATS, dtype_name

_Command = TypeVar("_Command", bound=Callable[..., Any])
_SOURCE = "the command line"


def comparison_options(command: _Command) -> _Command:
    """Add a flag for each comparison option of a test. Its type in `Options` says how it is typed."""
    hints, by_path = Options.__annotations__, 'For two files: options by path, like {"*.x": {"atol": 1}}.'
    command = click.option("--tolerances", type=json.loads, metavar="JSON", help=by_path)(command)
    for name in reversed([name for name in OPTION_NAMES if name != "sketch"]):  # That one only says how to store.
        flag, types = f"--{name.replace('_', '-')}", get_args(hints[name])
        option = partial(click.option, help=f"For two files: a test's {name}.")
        if bool in types:
            command = option(f"{flag}/--no-{flag[2:]}", default=None)(command)
        elif tuple[str, ...] in types:
            command = option(flag, multiple=True)(command)
        else:
            command = (option(flag) if str in types else option(flag, type=_number, metavar="N"))(command)
    return command


def _number(text: str) -> float:
    return int(text) if text.isdecimal() else float(text)


def file_findings(first: Path, second: Path, options: Mapping[str, Any], dtype: str | None) -> list[Compared]:
    """Return how `second` differs from `first`, or nothing if they hold the same value."""
    key, plain = Key("", "", dtype_name(dtype) if dtype else ""), dict(options)
    by_path = plain.pop("tolerances", {})
    own = OptionSet(parse_options(plain)._replace(dtype=key.dtype or None), _SOURCE)
    given = (*options_by_path(by_path, _SOURCE), own)
    before, after = read_value(first, given), read_value(second, given)
    require_paths(by_path, after)
    is_untyped = [suffix_of(path) in WITHOUT_DTYPES for path in (first, second)]
    before, after = (
        in_floats_of(after, before) if is_untyped == [True, False] else before,
        in_floats_of(before, after) if is_untyped == [False, True] else after,
    )
    if wider := common_floats(before, after):
        if key.dtype in FLOATS:
            before, after = widened(before, wider), widened(after, wider)
        else:
            warn("the files hold floats of different dtypes; to compare their numbers, give the coarser one as --dtype")
    if before.digest == after.digest:
        return []
    policy = Policy(options_of(first, options_of(second, given)), key.dtype)
    finding = Finding(before, after, compare(before, after, policy).differences, FILES)
    return [(change_of(Place(str(second), ""), key, finding), finding)]
