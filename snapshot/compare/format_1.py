"""Compare with a golden that format 1 kept as bare numbers, by leaving the same things out of the actual value."""

from collections.abc import Iterator, Mapping

import numpy as np

from snapshot.values.nodes import Node, nodes_of
from snapshot.values.stored_form import Array, kind_of
from snapshot.values.tree import CONTAINERS, NEW_IN_FORMAT_2, Leaf, Value, leaf_of, value_of


def as_recorded(golden: Value, actual: Value) -> Value:
    """Return `actual` as the release that recorded `golden` would have stored it."""
    if not golden.is_of_format_1 or golden.digest == actual.digest:
        return actual
    if actual.in_format_1:
        return actual.in_format_1(golden) or actual
    if not has_more_than_format_1(actual):
        return actual
    # The user's object is gone, as in a review, so the numbers are put together from what was stored.
    goldens = {leaf.path: leaf for leaf in golden.leaves}
    return value_of(list(_bare_leaves(nodes_of(actual.leaves)[""], goldens)))


def has_more_than_format_1(value: Value) -> bool:
    """A long list is only packed in another way, and says no more than it did."""
    return any(leaf.kind in NEW_IN_FORMAT_2 and leaf.kind != "mixed" for leaf in value.leaves)


def _bare_leaves(node: Node, goldens: Mapping[str, Leaf]) -> Iterator[Leaf]:
    leaf, golden = node.leaf._replace(order=()), goldens.get(node.leaf.path)
    was_array = golden and golden.kind not in CONTAINERS and golden.shape == leaf.shape
    if was_array and (bare := _numbers(node)):
        yield bare._replace(path=leaf.path)
        return
    yield leaf._replace(kind="mapping") if leaf.kind == "ordered" else leaf
    for child in node.children.values():
        yield from _bare_leaves(child, goldens)


def _numbers(node: Node) -> Leaf | None:
    leaf, data, nulls = node.leaf, node.part("data"), node.part("nulls")
    if leaf.kind not in CONTAINERS:
        return leaf
    if leaf.kind == "table":
        columns = [found for one in node.items() if (found := _numbers(one)) and found.is_numeric]
        if not columns or [one.shape for one in columns] != [leaf.shape[:1]] * leaf.shape[1]:
            return None
        return _leaf_of(np.column_stack([one.array() for one in columns]))
    if not data or (nulls and (nulls.leaf.kind != "bool" or nulls.leaf.array().any())):
        return None
    if leaf.kind != "sparse":
        return _numbers(data)
    indices, values = (one.leaf.array() for one in node.children.values())
    if not data.leaf.is_numeric or not ((indices >= 0) & (indices < leaf.shape)).all():
        return None
    dense = np.zeros(leaf.shape, values.dtype)  # The golden has this shape, and is dense.
    dense[tuple(indices.T)] = values
    return _leaf_of(dense)


def _leaf_of(array: Array) -> Leaf | None:
    return leaf_of("", kind, array) if (kind := kind_of(array.dtype)) else None
