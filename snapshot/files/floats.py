"""Bring the numbers that files hold to the same float dtypes, so that they can be compared."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from snapshot.files.plain import array_of, dtype_of
from snapshot.values.dtypes import COMPLEX_PARTS, FLOATS
from snapshot.values.stored_form import kind_of
from snapshot.values.tree import MAX_DEPTH, Value, leaf_of, value_of

_LARGEST_EXACT = 2**53  # Beyond this, a float64 does not tell an integer from its neighbours.


def with_float_lists(parsed: object) -> object:
    """Turn the integers of each list of numbers that holds a float into floats, in place. A matrix is one list."""
    waiting, seen = [parsed], set()  # YAML's aliases can put one list in many places, and into itself.
    while waiting:
        obj = waiting.pop()
        if not isinstance(obj, list | dict) or id(obj) in seen:
            continue
        seen.add(id(obj))
        if isinstance(obj, dict):
            waiting += obj.values()
            continue
        rows = _innermost_rows(obj)
        types = set(map(type, chain.from_iterable(rows)))
        if not types <= {int, float}:
            waiting += obj
        elif len(types) > 1 and all(type(one) is float or abs(one) <= _LARGEST_EXACT for row in rows for one in row):
            for row in rows:
                row[:] = map(float, row)
    return parsed


def _innermost_rows(items: list[Any]) -> list[list[Any]]:
    """Return the rows of nested lists, as far down as they are rectangular."""
    rows = [items]
    for _ in range(MAX_DEPTH):
        inner = {id(one): one for row in rows for one in row} if items and type(items[0]) is list else {}
        if not inner or not all(type(one) is list and len(one) == len(items[0]) for one in inner.values()):
            break
        rows, items = list(inner.values()), items[0]
    return rows


def in_floats_of(other: Value, written: Value) -> Value:
    """Give numbers that were written as text the other file's float dtypes, since text has none: 1 may be a float."""
    kinds = _float_kinds(other)
    leaves = list(written.leaves)
    for at, leaf in enumerate(leaves):
        if leaf.kind in ("int64", "float64") and (kind := kinds.get(leaf.path, leaf.kind)) != leaf.kind:
            numbers = array_of(leaf)
            if leaf.kind == "int64" and np.any((numbers > _LARGEST_EXACT) | (numbers < -_LARGEST_EXACT)):
                continue
            with np.errstate(all="ignore"):
                floats = numbers.astype(dtype_of(kind))
            if np.array_equal(np.isfinite(floats), np.isfinite(numbers)):
                leaves[at] = leaf_of(leaf.path, kind, floats)
    return value_of(leaves)


def common_floats(first: Value, second: Value) -> dict[str, str]:
    """Return, for each path where the two have floats of different dtypes, a dtype that holds both exactly."""
    others, common = _float_kinds(second), {}
    for path, kind in _float_kinds(first).items():
        if (other := others.get(path, kind)) != kind and (kind in COMPLEX_PARTS) == (other in COMPLEX_PARTS):
            both = (np.promote_types(dtype_of(one), np.float32) for one in (kind, other))
            common[path] = kind_of(np.promote_types(*both)) or kind
    return common


def widened(value: Value, kinds: Mapping[str, str]) -> Value:
    return value_of(
        [
            leaf
            if (kind := kinds.get(leaf.path, leaf.kind)) == leaf.kind
            else leaf_of(leaf.path, kind, array_of(leaf).astype(dtype_of(kind)))
            for leaf in value.leaves
        ]
    )


def _float_kinds(value: Value) -> dict[str, str]:
    return {leaf.path: leaf.kind for leaf in value.leaves if leaf.kind in FLOATS}
