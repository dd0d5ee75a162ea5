"""Compare two files, with the options that a test has."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from snapshot.commands.diff.sides import FILES
from snapshot.compare.options import OPTION_NAMES, Options, OptionSet, options_by_path, parse_options, parse_rename
from snapshot.compare.paths import require_paths
from snapshot.compare.reference import renamed_step
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.errors import OptionError
from snapshot.files.formats import (
    WITHOUT_DTYPES,
    common_floats,
    in_floats_of,
    options_of,
    read_file,
    read_value,
    suffix_of,
    widened,
)
from snapshot.output import warn
from snapshot.report.change import Compared, change_of
from snapshot.report.finding import Finding
from snapshot.store.model import Key, Place
from snapshot.values.dtypes import FLOATS, dtype_name
from snapshot.values.paths import key_path, keys_in
from snapshot.values.steps import split_step, step_named
from snapshot.values.tree import Value, nodes_of, value_of
from snapshot.values.views import mask_of

_Command = TypeVar("_Command", bound=Callable[..., Any])
_SOURCE = "the command line"
_KEYED = ("mapping", "dataset")


def comparison_options(command: _Command) -> _Command:
    """Add a flag for each comparison option of a test. Its type in `Options` says how it is typed."""
    hints, by_path = Options.__annotations__, 'For two files: options by path, like {"*.x": {"atol": 1}}.'
    command = click.option("--tolerances", type=json.loads, metavar="JSON", help=by_path)(command)
    command = click.option(
        "--where", type=click.Path(path_type=Path), metavar="FILE", help="For two files: a test's where, as in a .npy."
    )(command)
    command = click.option(
        "--rename", nargs=2, multiple=True, metavar="IN_B IN_A", help="For two files: pair keys, like 'blocks.*' 'h.*'."
    )(command)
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
    by_path, rename = plain.pop("tolerances", {}), parse_rename(dict(plain.pop("rename", ())))
    where = mask_of(read_file(plain.pop("where"))) if "where" in plain else None
    own = OptionSet(parse_options(plain)._replace(dtype=key.dtype or None, where=where), _SOURCE)
    given = (*options_by_path(by_path, _SOURCE), own)
    before, after = read_value(first, given), read_value(second, given)
    after = _with_renamed_keys(after, rename) if rename else after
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


def _with_renamed_keys(value: Value, rename: Mapping[str, str]) -> Value:
    """Rename the outermost keys of a file, which are the names of steps in a dump of activations."""
    root = nodes_of(value.leaves)[""]
    keys = {item.leaf.path: keys_in(item.leaf.path)[0] for item in root.items()} if root.leaf.kind in _KEYED else {}
    leaves, unused, taken = [root.leaf], dict.fromkeys(rename), dict[str, str]()
    for path, item in root.children.items():
        pattern, new = _renamed_key(keys[path], rename) if isinstance(keys.get(path), str) else (None, "")
        new_path = key_path("", new) if pattern else path
        if (other := taken.setdefault(new_path, path)) != path:
            raise OptionError(f"--rename maps both {other} and {path} to {new_path}")
        unused.pop(pattern or "", None)
        leaves += [one.leaf._replace(path=new_path + one.leaf.path.removeprefix(path)) for one in item.walk()]
    if unused:
        raise OptionError(f"--rename has {next(iter(unused))!r}, which matches no key of the second file")
    return value_of(leaves)


def _renamed_key(key: str, rename: Mapping[str, str]) -> tuple[str | None, str]:
    """A key is a name like h.3, or a path like <h.3>[0] if a trace was exported."""
    step, inner = split_step(key)
    pattern, target = renamed_step(step or step_named(key), rename)
    return pattern, step._replace(name=target.name, call=target.call).path_of(inner) if step else target.title
