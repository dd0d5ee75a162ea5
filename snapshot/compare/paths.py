"""Decide which leaves a rule or a pattern selects. A path matches in each of the ways that people type it."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache, partial

from snapshot.compare.options import OptionSet
from snapshot.errors import OptionError
from snapshot.text import matches
from snapshot.values.dtypes import FLOATS, coarser
from snapshot.values.paths import joined_path, owner_path, plain_path
from snapshot.values.rows import held_alike
from snapshot.values.steps import split_step
from snapshot.values.tree import Leaf, Value

# A field, or anything in brackets. A quoted key may hold brackets and dots.
_PIECE = re.compile(r'\.?[^.\[]+|\[(?:"(?:[^"\\]|\\.)*"|[^"\]])*\]')


def selects(option_set: OptionSet, path: str, kind: str, key_dtype: str) -> bool:
    """Return whether a rule's `path` and `dtype` match a leaf."""
    if option_set.path is not None and not path_matches(option_set.path, path):
        return False
    if option_set.dtype is None or (key_dtype and matches(option_set.dtype, key_dtype)):
        return True
    # Floats that were computed in a coarser dtype than they are held in are matched by the coarser one.
    return matches(option_set.dtype, coarser(kind, key_dtype) if kind in FLOATS else kind)


def path_matches(pattern: str, path: str) -> bool:
    """Whether the pattern names the leaf, or something that holds it.

    Only a pattern with an @ names parts, so that *data does not reach speed.@data, nor *index a table's @index.
    """
    return any(matches(pattern, spelling) for spelling in _spellings(path if "@" in pattern else owner_path(path)))


def names_some_items(pattern: str, column: Leaf) -> bool:
    """Whether a pattern has an index where a column has [*], as runs[3].loss has for runs[*].loss."""
    any_index = re.sub(r"(?<=[\[*])\d+", "*", pattern)
    return path_matches(any_index, column.path) and not path_matches(pattern, column.path)


def require_paths(patterns: Iterable[str], value: Value, option: str = "tolerances") -> None:
    """Refuse a pattern of an option that matches no part of the value."""
    for pattern in patterns:
        leaves = held_alike(value, value, partial(names_some_items, pattern))[0].leaves
        if not any(path_matches(pattern, leaf.path) for leaf in leaves):
            paths = ", ".join(leaf.path for leaf in value.leaves[1:6])
            known = f"its paths begin with {paths}" if paths else "it has no parts"
            raise OptionError(f"{option} has {pattern!r}, which matches nothing in this value; {known}")


@lru_cache(4096)
def _spellings(path: str) -> frozenset[str]:
    """["layers.0.bias"] is also layers.0.bias. A step of a trace goes by its name, with or without its number."""
    step, inner = split_step(path)
    found = {*_beginnings(inner), *_beginnings(plain_path(inner))}
    if not step:
        return frozenset(found)
    names = {step.name, step.title, step._replace(call=step.call or 1).title}
    return frozenset({path, *names, *(joined_path(name, rest) for name in names for rest in found)})


def _beginnings(path: str) -> set[str]:
    """Return the path and those of its containers, each with its keys in brackets and with dots."""
    written, dotted, found = "", "", {path}
    for piece in _PIECE.findall(path):
        written += piece
        if re.fullmatch(r'\["(?:[^"\\]|\\.)*"\]', piece):
            dotted += ("." if dotted else "") + _unquoted(piece[1:-1])
        else:
            dotted += piece
        found |= {written, dotted}
    return found


def _unquoted(key: str) -> str:
    try:
        return str(json.loads(key))
    except ValueError:  # A path from a file may hold anything.
        return key
