"""A long list of alike dicts is stored by key: all the scores of `runs` are one array, at the path runs[*].score."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from snapshot.text import encode
from snapshot.values.kinds import Composite, Texts
from snapshot.values.paths import EVERY, key_path
from snapshot.values.stored_form import BYTE
from snapshot.values.tree import MAX_LEAVES, Leaf, Node, container, leaf_of, nodes_of

MAX_ROWS = 10_000_000

_DTYPES: dict[type, str] = {bool: "bool", int: "int64", float: "float64"}
_DTYPES |= {np.dtype(name).type: name for name in ("bool", "int32", "int64", "float32", "float64")}
_KINDS = {*_DTYPES.values(), "text_array", "none"}  # An ignored key holds None.


def as_rows(rows: Sequence[Any]) -> Composite | None:
    """Return None unless all are dicts with the same keys, and each key always holds the same kind of scalar."""
    if set(map(type, rows)) != {dict} or not rows[0] or any(row.keys() != rows[0].keys() for row in rows):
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


def unrolled(leaves: Sequence[Leaf], other: Sequence[Leaf]) -> tuple[Leaf, ...]:
    """Where the other side holds a list item by item, as when one of its dicts has another key, do the same here."""
    if not any(leaf.kind == "rows" for leaf in leaves):
        return tuple(leaves)
    lists, nodes = {leaf.path for leaf in other if leaf.kind == "sequence"}, nodes_of(leaves)
    replaced: dict[str, list[Leaf]] = {}
    for node in (nodes[leaf.path] for leaf in leaves if leaf.kind == "rows" and leaf.path in lists):
        every, *columns = (one.leaf for child in node.children.values() for one in child.walk())
        if node.leaf.shape[0] * len(columns) <= 2 * MAX_LEAVES and all(one.kind in _KINDS for one in columns):
            replaced |= {one.path: [] for one in (every, *columns)}
            replaced[node.leaf.path] = list(_item_by_item(node.leaf, every, columns))
    return tuple(one for leaf in leaves for one in replaced.get(leaf.path, [leaf]))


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
