"""Give a reference the form of this run's value, so that it can be compared like any golden.

It takes the value's containers and paths, and each pair of float arrays is rounded to the coarser of their dtypes.
Whatever cannot be lined up stays as it is, and the comparison reports it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from snapshot.compare.sketches import as_sketch
from snapshot.values.dtypes import COMPLEX_PARTS, FLOATS, INTEGERS, REALS, coarser
from snapshot.values.rows import held_alike
from snapshot.values.sketches import sketch_at
from snapshot.values.stored_form import WIDENED, stored_dtype
from snapshot.values.tree import Leaf, Node, Value, leaf_of, nodes_of
from snapshot.values.views import cast, overflows

_COLLECTIONS = ("mapping", "ordered", "sequence")


class _Match(NamedTuple):
    """What the two sides have at one path of this run's value."""

    path: str
    golden: Leaf | None
    actual: Leaf | None


class SharedForm(NamedTuple):
    golden: list[Leaf]
    actual: list[Leaf]
    recorded: dict[str, Leaf]  # By each path of `golden`, the leaf as the reference has it.


def in_one_form(golden: Sequence[Leaf], actual: Sequence[Leaf], *, is_step: bool = False) -> SharedForm:
    """A module often returns more than its output, so of a step's tuple only the items that both sides have count."""
    form = SharedForm([], [], {})
    golden, actual = (side.leaves for side in held_alike(Value(tuple(golden), ""), Value(tuple(actual), "")))
    for path, was, now in _matches(nodes_of(golden)[golden[0].path], nodes_of(actual)[actual[0].path], is_step):
        if was:
            form.recorded[path] = was
        if was and now and (kind := _shared_kind(was, now)):
            finer = now if kind == was.kind else was
            if kind in REALS and overflows(finer, kind):  # Rounded, it would match a side that clamps its numbers.
                kind = finer.kind
            was, now = cast(was, kind), cast(now, kind)
        for side, leaf in (form.golden, was), (form.actual, now):
            side += [leaf._replace(path=path, order=())] if leaf else []
    return form


def _shared_kind(golden: Leaf, actual: Leaf) -> str | None:
    if golden.kind == actual.kind:
        return None
    if golden.kind in FLOATS and actual.kind in FLOATS:
        is_alike = (golden.kind in COMPLEX_PARTS) == (actual.kind in COMPLEX_PARTS)
        return coarser(actual.kind, golden.kind) if is_alike else None
    if golden.kind in INTEGERS and actual.kind in INTEGERS:  # torch counts in int64 where jax counts in int32.
        wider = np.promote_types(stored_dtype(golden.kind), stored_dtype(actual.kind)).name
        return wider if wider in INTEGERS else None
    return None


def _matches(golden: Node, actual: Node, is_step: bool) -> Iterator[_Match]:
    path = actual.leaf.path
    golden, actual = _in_sketched_form(golden, actual), _in_sketched_form(actual, golden)
    is_collection = golden.leaf.kind in _COLLECTIONS, actual.leaf.kind in _COLLECTIONS
    if is_collection == (True, False) and (inner := _stand_in(golden, is_step)):
        yield from _matches(inner, actual, is_step)
    elif is_collection == (False, True) and (inner := _stand_in(actual, is_step)):
        yield _Match(path, actual.leaf, actual.leaf)
        yield from _matches(golden, inner, is_step)
    elif is_collection == (True, False) and (stacked := _stacked(golden, actual.leaf)):
        yield _Match(path, stacked._replace(path=golden.leaf.path), actual.leaf)
    elif is_collection == (False, True) and (stacked := _stacked(actual, golden.leaf)):
        yield _Match(path, golden.leaf, stacked)
    elif all(is_collection):
        yield _Match(path, actual.leaf, actual.leaf)
        if "sequence" in (golden.leaf.kind, actual.leaf.kind):
            yield from _by_position(golden, actual, is_step)
        else:
            yield from _by_key(golden, actual, is_step)
    else:
        yield _Match(path, golden.leaf, actual.leaf)
        yield from _by_key(golden, actual, is_step)


def _in_sketched_form(node: Node, other: Node) -> Node:
    """Return an array as a sketch if the other side is one. If that is in their shared dtype, it is cast first."""
    if other.leaf.kind != "sketch" or node.leaf.shape != other.leaf.shape:
        return node
    outline = sketch_at(other).outline
    is_cast = _shared_kind(outline, node.leaf) == outline.kind
    return as_sketch(Node(cast(node.leaf, outline.kind), node.parent) if is_cast else node, other)


def _by_key(golden: Node, actual: Node, is_step: bool) -> Iterator[_Match]:
    was, now = _keyed(golden), _keyed(actual)
    for key in now | was:
        if key in was and key in now:
            yield from _matches(was[key], now[key], is_step)
        elif key in now:
            yield from _only_in_actual(now[key])
        elif was[key].leaf.kind != "none":
            yield _Match((actual.leaf.path + key).removeprefix("."), was[key].leaf, None)


def _by_position(golden: Node, actual: Node, is_step: bool) -> Iterator[_Match]:
    goldens, actuals = golden.items(), actual.items()
    for was, now in zip(goldens, actuals, strict=False):
        if not (is_step and "none" in (was.leaf.kind, now.leaf.kind)):
            yield from _matches(was, now, is_step)
    if not is_step:
        for now in actuals[len(goldens) :]:
            yield from _only_in_actual(now)
        for index, was in enumerate(goldens[len(actuals) :], len(actuals)):
            if was.leaf.kind != "none":
                yield _Match(f"{actual.leaf.path}[{index}]", was.leaf, None)


def _only_in_actual(node: Node) -> list[_Match]:
    """An item that is None says no more than one that is left out."""
    return [] if node.leaf.kind == "none" else [_Match(node.leaf.path, None, node.leaf)]


def _keyed(node: Node) -> dict[str, Node]:
    """Return the children by what each adds to the node's path. A collection goes without labels such as its class."""
    children = node.items() if node.leaf.kind in _COLLECTIONS else node.children.values()
    keys = (child.leaf.path[len(node.leaf.path) :] for child in children)
    return {key if key[0] in ".[" else f".{key}": child for key, child in zip(keys, children, strict=True)}


def _stand_in(collection: Node, is_step: bool) -> Node | None:
    """Return the item that a bare array on the other side stands for: the only one, or the first of a step's tuple."""
    items = [item for item in collection.items() if item.leaf.kind != "none"]
    return items[0] if len(items) == 1 or (items and is_step and collection.leaf.kind != "mapping") else None


def _stacked(collection: Node, array: Leaf) -> Leaf | None:
    """A plain tuple of numbers is held as one array. Return the numbers of a named one in that form."""
    items = [item.leaf for item in collection.items()]
    while items and items[-1].kind == "none":
        items.pop()
    are_numbers = items and all(one.is_numeric and not one.shape and one.kind not in WIDENED for one in items)
    if not are_numbers or array.shape != (len(items),) or len({one.kind for one in items}) > 1:
        return None
    return leaf_of("", items[0].kind, np.concatenate([one.source.read(0, 1) for one in items]))
