"""A long list of alike dicts is stored by key: all the scores of `runs` are one array, at the path runs[*].score.

That must never loosen a verdict. So each number of such an array is judged on its own, and wherever the arrays cannot
stand for the items, the list is taken apart again.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from snapshot.text import encode
from snapshot.values.kinds import Composite, Texts
from snapshot.values.paths import EVERY, key_path
from snapshot.values.stored_form import BYTE
from snapshot.values.tree import MAX_LEAVES, Leaf, Node, Value, container, leaf_of, nodes_of

MAX_ROWS = 10_000_000

_DTYPES: dict[type, str] = {bool: "bool", int: "int64", float: "float64"}
_DTYPES |= {np.dtype(name).type: name for name in ("bool", "int32", "int64", "float32", "float64")}
_KINDS = {*_DTYPES.values(), "text_array", "none"}  # An ignored key holds None.


def as_rows(rows: Sequence[Any]) -> Composite | None:
    """Return None unless all are dicts with the same texts as keys, and each key always holds one kind of scalar."""
    if set(map(type, rows)) != {dict} or any(row.keys() != rows[0].keys() for row in rows):
        return None
    if set(map(type, chain.from_iterable(rows))) != {str}:  # 1 and True are equal keys, but have different paths.
        return None
    columns: dict[object, object] = {}
    for key in rows[0]:
        cells = [row[key] for row in rows]
        types = set(map(type, cells))
        dtype, *others = set(map(_DTYPES.get, types))
        if types == {str}:
            columns[key] = Texts(cells)
        elif others or not dtype or (dtype == "int64" and not -(2**63) <= min(cells) <= max(cells) < 2**63):
            return None
        else:
            columns[key] = np.array(cells, dtype)
    return Composite("rows", (len(rows),), [(EVERY, columns)])


def has_row_form(node: Node) -> bool:
    """Whether a node of the kind "rows" from a file is one that `as_rows` could have made."""
    shape, every = node.leaf.shape, node.children.get(key_path(node.leaf.path, EVERY))
    if not (len(shape) == len(node.children) == 1 and shape[0] <= MAX_ROWS and every and every.leaf.kind == "mapping"):
        return False
    columns = (one.leaf for one in every.items())
    return all(one.kind == "none" or (one.kind in (*_KINDS, "sketch") and one.shape == shape) for one in columns)


def rows_in(value: Value) -> list[Node]:
    paths = [leaf.path for leaf in value.leaves if leaf.kind == "rows"]
    return list(map(nodes_of(value.leaves).__getitem__, paths)) if paths else []


def columns_of(rows: Node) -> list[Leaf]:
    return [column.leaf for every in rows.children.values() for column in every.children.values()]


def held_alike(
    golden: Value, actual: Value, needs_items: Callable[[Leaf], bool] = lambda _: False
) -> tuple[Value, Value]:
    """Hold a list item by item on both sides if one side does, as an older golden may, or if a column needs that."""
    if not (found := [*rows_in(golden), *rows_in(actual)]):
        return golden, actual
    paths = {leaf.path for leaf in (*golden.leaves, *actual.leaves) if leaf.kind == "sequence"}
    paths |= {rows.leaf.path for rows in found if any(map(needs_items, columns_of(rows)))}
    return _unrolled(golden, paths), _unrolled(actual, paths)


def _unrolled(value: Value, paths: set[str]) -> Value:
    replaced: dict[str, list[Leaf]] = {}
    for rows in (one for one in rows_in(value) if one.leaf.path in paths):
        (every,), columns = rows.children.values(), columns_of(rows)
        if rows.leaf.shape[0] * len(columns) <= 2 * MAX_LEAVES and all(one.kind in _KINDS for one in columns):
            replaced |= {one.leaf.path: [] for one in every.walk()}
            replaced[rows.leaf.path] = list(_item_by_item(rows.leaf, every.leaf, columns))
    return value._replace(leaves=tuple(one for leaf in value.leaves for one in replaced.get(leaf.path, [leaf])))


def _item_by_item(rows: Leaf, every: Leaf, columns: Sequence[Leaf]) -> Iterator[Leaf]:
    arrays = [None if one.kind == "none" else one.array() for one in columns]
    yield rows._replace(kind="sequence")
    for at in range(rows.shape[0]):
        item = f"{rows.path}[{at}]"
        yield container(item, "mapping", every.shape)
        for column, array in zip(columns, arrays, strict=True):
            path = item + column.path.removeprefix(every.path)
            if array is None:
                yield container(path, "none")
            elif column.kind == "text_array":
                yield leaf_of(path, "text", np.frombuffer(encode(array[at]), BYTE), ())
            else:
                yield leaf_of(path, column.kind, array[at, ...])
