"""Put the actual's rows into the golden's order, for up_to="row_order".

This only pairs rows, and always moves them whole. The usual comparison follows, so a poor pairing cannot pass a change.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from snapshot.compare.defaults import real_parts
from snapshot.compare.tolerance import Policy, Tolerance
from snapshot.text import to_json
from snapshot.values.dtypes import FLOATS
from snapshot.values.paths import label_in
from snapshot.values.stored_form import BYTE, ENCODED, Array, kind_of, stored_dtype
from snapshot.values.tree import CONTAINERS, Leaf, Node, Value, leaf_of, nodes_of

_KEYED = ("mapping", "ordered", "dataset")
_WITH_ROWS = ("table", "series", "column", "record", "masked", "quantity", "mixed", "rows", "labelled")
_COORDINATES = ("coords", "scales")
_FOR_EACH_ROW = (None, "index", "nulls", "codes", "types")


class Column(NamedTuple):
    values: Array  # Those of the golden's rows, and then those of the actual's.
    slack: Array | None = None  # How far each may move, if they are floats.


class _Rows(NamedTuple):
    length: int
    columns: list[list[Leaf]]  # Each is one array, or a leaf for each item of a list. With none, the rows stay.


def slack_of(values: Array, tolerance: Tolerance) -> Array:
    steps = (tolerance.ulps or 0) * FLOATS[tolerance.dtype or "float64"].eps
    slack: Array = tolerance.atol + (tolerance.rtol + steps) * np.abs(np.nan_to_num(values, posinf=0, neginf=0))
    return slack


def paired_rows(columns: Sequence[Column], goldens: int, actuals: int) -> tuple[Array, Array]:
    """Return an order of each side's rows in which equal rows face each other. Those without a partner come last.

    Sorting alone would not do, since noise reorders the rows that share a coordinate. So each column divides the rows
    into groups, only at gaps that noise cannot cross.
    """
    groups, ranks = np.zeros(goldens + actuals, np.int64), []
    sides = slice(goldens), slice(goldens, None)
    for values, slack in sorted(columns, key=lambda column: column.slack is not None):
        if all(np.bincount(groups[side]).max(initial=0) < 2 for side in sides):
            break
        distinct, first, rank = np.unique(values, return_index=True, return_inverse=True)
        ranks.append(rank)
        if slack is not None:
            with np.errstate(all="ignore"):
                is_near = np.diff(distinct) <= np.maximum(slack[first[1:]], slack[first[:-1]])
            rank = np.append(0, np.cumsum(~is_near))[rank]
        groups = np.unique(groups * len(distinct) + rank, return_inverse=True)[1]
    orders = []
    for side, other in (sides, sides[::-1]):
        order = np.lexsort([*(rank[side] for rank in reversed(ranks)), groups[side]])
        own = groups[side][order]
        is_spare = np.arange(own.size) - own.searchsorted(own) >= np.bincount(groups[other], minlength=groups.size)[own]
        orders.append(order[np.argsort(is_spare, kind="stable")])
    return orders[0], orders[1]


def in_order_of(golden: Value, actual: Value, policy: Policy) -> Value:
    """Return the actual with its rows reordered, wherever the policy allows that. The lines of a text stay."""
    if not any(one.options.up_to == "row_order" for one in policy.option_sets):
        return actual
    goldens, moved = {leaf.path: leaf for leaf in golden.leaves}, dict[str, Leaf]()
    for rows, by_column in _with_rows(nodes_of(actual.leaves)[actual.leaves[0].path], policy):
        by_column = [leaves for leaves in by_column if not policy.ignores(leaves[0])]
        if rows < 2 or not all(_has_form(goldens.get(leaf.path), leaf) for leaf in chain(*by_column)):
            continue
        pairs = [([goldens[leaf.path] for leaf in leaves], leaves) for leaves in by_column]
        pairs = [(was, now) for was, now in pairs if not (_only_counts(was[0]) and _only_counts(now[0]))]
        of_golden, of_actual = paired_rows([one for pair in pairs for one in _columns(*pair, rows, policy)], rows, rows)
        order = of_actual[np.argsort(of_golden)]
        for _, leaves in pairs:
            new = [leaves[at] for at in order] if leaves[1:] else [_reordered(leaves[0], order)]
            moved |= {old.path: one._replace(path=old.path) for old, one in zip(leaves, new, strict=True)}
    return actual._replace(leaves=tuple(moved.get(leaf.path, leaf) for leaf in actual.leaves))


def has_free_rows(node: Node, policy: Policy) -> bool:
    """Return whether a node's rows may come in any order. What lies inside a row keeps its order."""
    outer = node.parent
    while outer and (outer.leaf.kind in _KEYED or policy.option(outer.leaf, "up_to") != "row_order"):
        outer = outer.parent
    return not outer and policy.option(node.leaf, "up_to") == "row_order"


def _with_rows(node: Node, policy: Policy) -> Iterator[_Rows]:
    """Yield the rows that may move. In a mapping, all that has one length may be columns, so it moves together."""
    leaf, is_free = node.leaf, has_free_rows(node, policy)
    if policy.ignores(leaf):
        return
    if leaf.kind in _KEYED or (leaf.kind == "sequence" and not is_free):
        inner = [rows for item in node.items() for rows in _with_rows(item, policy)]
        yield from _joined([*inner, *_along_coordinates(node)]) if is_free else inner
    elif is_free and leaf.shape:
        columns = _columns_of_items(node) if leaf.kind == "sequence" else _columns_of_arrays(node)
        yield from _joined([_Rows(leaf.shape[0], columns), *_along_coordinates(node)])


def _joined(found: Sequence[_Rows]) -> Iterator[_Rows]:
    """If one column cannot move, none of its length may, or their rows would be taken apart."""
    by_length = defaultdict(list)
    for length, columns in found:
        by_length[length].append(columns)
    for length, groups in by_length.items():
        yield _Rows(length, list(chain(*groups)) if all(groups) else [])


def _along_coordinates(node: Node) -> Iterator[_Rows]:
    """Coordinates say where each row belongs, so those rows stay."""
    leaves = (one.leaf for one in node.walk())
    return (
        _Rows(one.shape[0], []) for one in leaves if one.shape and one.digest and label_in(one.path) in _COORDINATES
    )


def _columns_of_items(node: Node) -> list[list[Leaf]]:
    items = [[one.leaf for one in item.walk()] for item in node.items()]
    forms = {tuple((one.path[len(item[0].path) :], one.kind, one.shape) for one in item) for item in items}
    return [list(leaves) for leaves in zip(*items, strict=True) if leaves[0].digest] if len(forms) == 1 else []


def _columns_of_arrays(node: Node) -> list[list[Leaf]]:
    leaf = node.leaf
    inside = [(label_in(one.leaf.path[len(leaf.path) :]), one.leaf) for one in node.walk()]
    arrays = [one for label, one in inside if label in _FOR_EACH_ROW and one.digest]
    is_nested = any(label == "lengths" or (not label and one.kind == "sequence") for label, one in inside)
    has_rows = (leaf.kind in _WITH_ROWS or leaf.kind not in CONTAINERS) and not is_nested
    return [[one] for one in arrays] if has_rows and all(one.shape[:1] == leaf.shape[:1] for one in arrays) else []


def _has_form(golden: Leaf | None, actual: Leaf) -> bool:
    return golden is not None and (golden.kind, golden.shape) == (actual.kind, actual.shape)


def _only_counts(leaf: Leaf) -> bool:
    """Return whether it is an index that numbers the rows, and so belongs to none of them."""
    return label_in(leaf.path) == "index" and np.array_equal(leaf.array(), np.arange(leaf.length))


def _columns(was: list[Leaf], now: list[Leaf], rows: int, policy: Policy) -> Iterator[Column]:
    both = np.concatenate([leaf.array().reshape(-1) for leaf in (*was, *now)])
    tolerance = policy.for_floats(was[0], now[0]) if was[0].kind in FLOATS else None
    for part in real_parts(both) if both.size else ():
        for values in part.reshape(2 * rows, -1).T:
            yield Column(values, slack_of(values, tolerance) if tolerance else None)


def _reordered(leaf: Leaf, order: Array) -> Leaf:
    if leaf.kind in ENCODED:
        items = np.array(json.loads(leaf.text()), object).reshape(leaf.shape)[order]
        return leaf_of(leaf.path, leaf.kind, np.frombuffer(to_json(items.reshape(-1).tolist()), BYTE), leaf.shape)
    stored = np.frombuffer(leaf.payload(), stored_dtype(leaf.kind)).reshape(leaf.shape)[order]
    return leaf_of(leaf.path, kind_of(stored.dtype) or leaf.kind, stored)._replace(kind=leaf.kind)
