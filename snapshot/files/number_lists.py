"""Read [0, 1.5] as floats, since JavaScript and printf's %g write the float 0.0 as 0."""

from itertools import chain
from typing import Any

from snapshot.values.tree import MAX_DEPTH

LARGEST_EXACT = 2**53  # Beyond this, a float64 does not tell an integer from its neighbours.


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
        elif len(types) > 1 and all(type(one) is float or abs(one) <= LARGEST_EXACT for row in rows for one in row):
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
