"""Validate a store's index, so that other code can rely on it. Every check raises ValueError when it fails."""

import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

from snapshot.store.model import check_types
from snapshot.values.dtypes import FLOATS
from snapshot.values.generation import PARTS
from snapshot.values.steps import steps_of
from snapshot.values.stored_form import ENCODED
from snapshot.values.tree import CONTAINERS, MAX_DEPTH, MAX_LEAVES, Leaf, Node, Value, child, is_inside, nodes_of

_NUMBERS, _LARGEST = (int, float), sys.float_info.max
_DIGEST = re.compile(r"[0-9a-f]{32}")
_GENERATION = {
    "text": ("text", 0),
    "sampled": ("bool", 0),
    "tokens": ("int64", 1),
    "logprobs": ("float64", 1),
    "top_tokens": ("int64", 2),
    "top_logprobs": ("float64", 2),
}


def is_digest(text: object) -> bool:
    return type(text) is str and _DIGEST.fullmatch(text) is not None


def _is_number(number: object) -> bool:
    """Return whether a number is finite and fits a float. Python's JSON also allows NaN, infinities and huge ints."""
    return isinstance(number, _NUMBERS) and -_LARGEST <= number <= _LARGEST


def check_options(layers: Iterable[Mapping[str, object]]) -> None:
    if not all(type(given) is str or _is_number(given) for layer in layers for given in layer.values()):
        raise ValueError("its index has options that cannot exist")


def check_encoded(leaf: Leaf) -> None:
    """Read an encoded leaf, and check that it decodes to the right type."""
    items = leaf.array().reshape(-1)
    if leaf.kind != "bigint":
        check_types(str, [items])


def check_leaves(leaves: Sequence[Leaf]) -> None:
    if not leaves or leaves[0].path != "":
        raise ValueError("a value in it has no root")
    for leaf in leaves:
        _check_leaf(leaf)
    if len(leaves) > 1 or leaves[0].kind == "generation":
        _check_tree(leaves)
    if len(leaves) == 1 and leaves[0].kind not in CONTAINERS:
        return
    if any(leaf.order or leaf.kind == "sparse" for leaf in leaves):
        for node in nodes_of(leaves).values():  # This checks each order.
            if node.leaf.kind == "sparse":
                _check_sparse(node)
    if leaves[0].kind == "trace":
        _check_trace(leaves)


def _check_leaf(leaf: Leaf) -> None:
    path, kind, shape, length, digest, _, statistics, order = leaf
    well_formed = (
        type(path) is str
        and _is_shape(*shape)
        and type(length) is int
        and length >= 0
        # numpy refuses more, even for an empty array.
        and (kind == "sparse" or math.prod(filter(None, shape)) < 1 << 58)
        and (kind != "table" or len(shape) == 2)
        and (not order or all(type(position) is int for position in order))
        and (kind in CONTAINERS or (is_digest(digest) and (kind in ENCODED or length == math.prod(shape))))
        and not (shape and kind in ("text", "bytes"))
        and "[0" not in kind  # A time unit cannot have a length of zero.
        and (statistics is not None) == leaf.is_numeric
    )
    if well_formed and statistics is not None:
        low, high, mean, scale, nans, infinities = statistics
        well_formed = (
            type(nans) is type(infinities) is int
            and min(nans, infinities, length - nans - infinities, scale) >= 0
            and all(map(_is_number, (scale,) if low is high is mean is None else (scale, low, high, mean)))
        )
    if not well_formed:
        raise ValueError("its index describes a leaf that cannot exist")


@lru_cache(typed=True)
def _is_shape(*sizes: object) -> bool:
    return len(sizes) <= 64 and all(type(size) is int and size >= 0 for size in sizes)


def _check_tree(leaves: Sequence[Leaf]) -> None:
    by_path = {leaf.path: leaf for leaf in leaves}
    parents = sum(is_inside(leaf.path, before.path) for before, leaf in pairwise(leaves))
    if len(leaves) - parents > MAX_LEAVES:
        raise ValueError(f"a value in it has more than {MAX_LEAVES:,} leaves")
    ancestors: list[Leaf] = []
    for leaf in leaves:
        while ancestors and not is_inside(leaf.path, ancestors[-1].path):
            ancestors.pop()
        if len(ancestors) > MAX_DEPTH:
            raise ValueError(f"a value in it has more than {MAX_DEPTH} levels of nesting")
        if by_path[leaf.path] is not leaf or (ancestors and ancestors[-1].kind not in CONTAINERS):
            raise ValueError("the leaves of a value in it make no tree")
        ancestors.append(leaf)
        if leaf.kind == "generation":
            _check_generation({part: by_path[at] for part in PARTS if (at := child(leaf.path, part)) in by_path})


def _check_generation(parts: dict[str, Leaf]) -> None:
    forms = {part: (leaf.kind, len(leaf.shape)) for part, leaf in parts.items() if part != "seed"}
    steps = {leaf.shape[0] for part, leaf in parts.items() if leaf.shape}
    tops = {parts[part].shape if part in parts else None for part in ("top_tokens", "top_logprobs")}
    if "text" not in parts or not forms.items() <= _GENERATION.items() or len(steps) > 1 or len(tops) > 1:
        raise ValueError("a generation in it is malformed")


def _check_sparse(node: Node) -> None:
    indices, data = node.part("indices"), node.part("data")
    well_formed = (
        indices
        and data
        and list(node.children.values()) == [indices, data]
        and (indices.leaf.kind, indices.leaf.shape) == ("int64", (*data.leaf.shape, len(node.leaf.shape)))
        and len(data.leaf.shape) == 1
    )
    if not well_formed:
        raise ValueError("a sparse array in it is malformed")


def _check_trace(leaves: Sequence[Leaf]) -> None:
    steps = steps_of(Value(tuple(leaves), ""))
    well_formed = (
        leaves[0].shape == (len(steps) - 1,)
        and sum(len(one.leaves) for one in steps) == len(leaves) - 1
        and len({one.step.identity for one in steps}) == len(steps)
        and all(one.leaves[0].path == one.step.path and one.step.precision in ("", *FLOATS) for one in steps)
    )
    if not well_formed:
        raise ValueError("a trace in it is malformed")
