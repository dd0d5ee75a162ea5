"""Line up values whose leaves do not correspond: sparse arrays, tables and sets, and goldens without labels."""

import re
from collections.abc import Iterator

import numpy as np

from snapshot.compare.tolerance import Policy
from snapshot.text import first_few, quoted
from snapshot.values.describe import cells_of, column_name, full_form_of, row_labels
from snapshot.values.dtypes import INTEGERS, LARGEST_EXACT
from snapshot.values.kinds import in_c_order
from snapshot.values.paths import label_in, plain_path
from snapshot.values.statistics import statistics_of
from snapshot.values.stored_form import Array, kind_of, stored_dtype
from snapshot.values.tree import CONTAINERS, Leaf, Node, Value, leaf_of

_MOST = 10_000  # Members are named one at a time, so a longer value goes without.
_SHOWN = 3
_WIDTH = 40
_NAMES_SHOWN = 6
_PLAIN_NUMBER = re.compile(r" *(?!0\d)[+-]?[\d.]*([eE][+-]?\d+)? *", re.ASCII)
_LABELLED = ("table", "series", "column", "labelled", "dataset", "quantity", "sparse", "image", "enum", "ordered")


def aligned(golden: Node, actual: Node) -> tuple[Array, Leaf, Leaf]:
    """Return the indices that either side has, and each side's numbers at them."""
    (g_indices, g_data), (a_indices, a_data) = golden.children.values(), actual.children.values()
    both = np.concatenate([g_indices.leaf.array(), a_indices.leaf.array()])
    order, is_first = in_c_order(both, golden.leaf.shape)
    places = np.empty(len(both), np.int64)
    places[order] = np.cumsum(is_first) - 1
    indices, split = both[order[is_first]], g_data.leaf.length
    g = _spread(g_data.leaf, places[:split], len(indices))._replace(statistics=statistics_of(g_data.leaf))
    return indices, g, _spread(a_data.leaf, places[split:], len(indices))


def _spread(data: Leaf, places: Array, length: int) -> Leaf:
    stored = np.zeros(length, stored_dtype(data.kind))
    stored[places] = np.frombuffer(data.payload(), stored.dtype)
    # It is in the stored form already, so it is read as the dtype that holds it.
    return leaf_of(data.path, kind_of(stored.dtype) or data.kind, stored)._replace(kind=data.kind)


def as_floats(value: Value, other: Value, policy: Policy) -> Value:
    """In a file that has no dtypes, turn the integers into floats where the other side has floats."""
    if not any(one.options.whole_as_floats for one in policy.option_sets):
        return value
    floats, leaves = {(leaf.path, leaf.shape) for leaf in other.leaves if leaf.kind == "float64"}, list(value.leaves)
    for at, leaf in enumerate(leaves):
        if leaf.kind in INTEGERS and (leaf.path, leaf.shape) in floats:
            numbers = leaf.array().astype(np.float64)
            leaves[at] = leaf_of(leaf.path, "float64", numbers) if (np.abs(numbers) < LARGEST_EXACT).all() else leaf
    return value._replace(leaves=tuple(leaves))


def forms_of(golden: Node, actual: Node) -> tuple[str, str]:
    """Describe two values of different form, each with the members that only it has."""
    was, now = (_members(golden), _members(actual)) if golden.leaf.kind == actual.leaf.kind else (None, None)
    if was is None or now is None:
        return full_form_of(golden) + _word_in(golden, actual), full_form_of(actual) + _word_in(actual, golden)
    return full_form_of(golden) + _only(was, set(now)), full_form_of(actual) + _only(now, set(was))


def _texts_of(column: Node) -> Leaf | None:
    data = column.part("data") if column.leaf.kind == "column" else None
    return data.leaf if data and data.leaf.kind == "text_array" else None


def _word_in(column: Node, other: Node) -> str:
    """One cell can turn a file's column of numbers into texts, so name the first that is no plain number."""
    texts = _texts_of(column) if other.leaf.is_numeric else None
    words = (cell for cell in (texts.array().flat if texts else ()) if not _PLAIN_NUMBER.fullmatch(cell))
    return f", with the cell {quoted(word, _WIDTH)}" if (word := next(words, None)) else ""


def _only(members: list[str], others: set[str]) -> str:
    if not (own := [one for one in members if one not in others]):
        return ""
    more = f" and {len(own) - _SHOWN:,} more" if len(own) > _SHOWN else ""
    return f" (only it has {', '.join(own[:_SHOWN])}{more})"


def _members(node: Node) -> list[str] | None:
    if len(node.leaf.shape) < 1 or (count := node.leaf.shape[0]) > _MOST:
        return None
    if levels := row_labels(node):
        return ["row " + " ".join(cells(row) for _, cells in levels) for row in range(count)]
    if node.leaf.kind != "set" or not (data := node.part("data")) or data.leaf.shape != (count,):
        return None
    if cells := cells_of(data):
        return list(map(cells, range(count)))
    items = [one.leaf for one in data.items()]
    return [quoted(one.text(), _WIDTH) for one in items] if all(one.kind == "text" for one in items) else None


def new_labels(golden: Leaf, actual: Node) -> tuple[str, ...]:
    """If the golden is a bare array or collection, name what the actual has besides its numbers.

    Such a check fails in any case. This and `lined_up` only let its failure say whether the numbers match.
    """
    if golden.kind in CONTAINERS and golden.kind not in ("sequence", "mapping", "record", "masked"):
        return ()
    if golden.is_numeric and _texts_of(actual):  # Its numbers have become texts, which is more than a new label.
        return ()
    items = actual.items()
    if actual.leaf.kind == "sequence" and golden.is_numeric and items:  # A list of named tuples was one array.
        return new_labels(golden, items[0])
    if actual.leaf.kind not in _LABELLED:
        return ()
    data, held = actual.part("data"), set(items)
    labels = [column_name(one) for one in actual.children.values() if one is not data and one not in held]
    labels += new_labels(golden, data) if data else ()
    labels += [f"the names {first_few(list(map(column_name, items)), _NAMES_SHOWN)}"] if items else ()
    return tuple(labels) or (f"the kind {actual.leaf.kind}",)


def lined_up(golden: Node, actual: Node) -> list[tuple[Leaf, Leaf]]:
    """Return each leaf of the golden with the actual's numbers for it, or nothing if the two do not fit."""
    if any(map(_has_nulls, actual.walk())):  # Their places hold zeros, which are no numbers of the value.
        return []
    root, was, now = golden.leaf, list(_data(golden)), list(_data(actual))
    if root.kind in CONTAINERS and root.kind != "sequence":
        by_path = {plain_path(leaf.path): leaf for leaf in now}
        now = [by_path[path] for leaf in was if (path := plain_path(leaf.path)) in by_path]
    elif root.is_numeric and [leaf.shape for leaf in now] != [root.shape]:
        array = _as_array(actual, root.shape)
        now = [leaf_of("", root.kind, array)] if array is not None and kind_of(array.dtype) == root.kind else []
    if len(now) < len(was):
        return []
    return [(old, new._replace(path=old.path)) for old, new in zip(was, now, strict=False)]


def _has_nulls(node: Node) -> bool:
    return label_in(node.leaf.path) == "nulls" and node.leaf.kind == "bool" and bool(node.leaf.array().any())


def _data(node: Node) -> Iterator[Leaf]:
    inner = len(node.leaf.path)
    return (one.leaf for one in node.walk() if one.leaf.digest and not label_in(one.leaf.path[inner:]))


def _as_array(node: Node, shape: tuple[int, ...]) -> Array | None:
    """Return the numbers as one array of this shape: a table's columns side by side, or a tuple's fields in turn."""
    leaf, data = node.leaf, node.part("data")
    if leaf.is_numeric:
        return leaf.array() if leaf.shape == shape else None
    if leaf.kind == "sparse":
        indices, values = (one.leaf.array() for one in node.children.values())
        if leaf.shape != shape or not ((indices >= 0) & (indices < shape)).all():
            return None
        dense = np.zeros(shape, values.dtype)  # It is no larger than the golden.
        dense[tuple(indices.T)] = values
        return dense
    if data:
        return _as_array(data, shape)
    if not shape or not all(shape):
        return None
    axis, count, rest = (-1, shape[-1], shape[:-1]) if leaf.kind == "table" else (0, shape[0], shape[1:])
    items = node.items()[:count] if leaf.kind == "ordered" else node.items()  # Fields outside a tuple come last.
    arrays = [array for one in items if (array := _as_array(one, rest)) is not None]
    return np.stack(arrays, axis) if len(arrays) == len(items) == count else None
