"""What a store's index and details may hold. Other code relies on these checks, which raise ValueError."""

import json
import math
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from snapshot.values.dtypes import FLOATS
from snapshot.values.generation import FIELDS
from snapshot.values.rows import has_row_form
from snapshot.values.samples import Sample
from snapshot.values.sketches import is_well_formed
from snapshot.values.steps import steps_of
from snapshot.values.stored_form import ENCODED
from snapshot.values.tree import (
    CONTAINERS,
    MAX_BYTES,
    MAX_DEPTH,
    MAX_LEAVES,
    Leaf,
    Node,
    Value,
    child,
    is_inside,
    nodes_of,
)

Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]

_Count = Annotated[int, Meta(ge=0)]
_Shape = Annotated[tuple[_Count, ...], Meta(max_length=64)]
_Number = int | float
_Parsed = TypeVar("_Parsed")

_GENERATION = {
    "text": ("text", 0),
    "sampled": ("bool", 0),
    "tokens": ("int64", 1),
    "logprobs": ("float64", 1),
    "top_tokens": ("int64", 2),
    "top_logprobs": ("float64", 2),
}


class Index(Struct):
    file: str
    hardware: str
    setups: list[dict[str, str]]
    goldens: list[tuple[str, str, str, Digest]]
    pending: Any = None


class ContainerEntry(Struct, array_like=True):
    path: str
    kind: str
    shape: _Shape
    order: tuple[Any, ...] = ()  # It is checked together with the children that it orders.


class DataEntry(Struct, array_like=True):
    path: str
    kind: str
    shape: _Shape
    length: _Count
    digest: Digest
    dataset: str
    row: _Count | None
    statistics: tuple[_Number | None, _Number | None, _Number | None, _Number, _Count, _Count] | None


class Details(Struct):
    setup: _Count
    options: tuple[dict[str, str | bool | _Number], ...]
    leaves: list[list[Any]]
    samples: tuple[Sample, ...] = ()

    def __post_init__(self) -> None:
        if not all(sample.is_well_formed for sample in self.samples):
            raise ValueError("a sample in it is malformed")
        if not all(type(given) is str or _is_finite(given) for options in self.options for given in options.values()):
            raise ValueError("the options hold a number that is not finite")

    def entries(self) -> list[ContainerEntry | DataEntry]:
        return [
            _convert(entry, ContainerEntry) if entry[1] in CONTAINERS else _convert(entry, DataEntry)
            for entry in self.leaves
        ]


def parse(text: str, model: type[_Parsed]) -> _Parsed:
    return _convert(json.loads(text), model)  # msgspec's own parser refuses lone surrogates.


def _convert(found: object, model: type[_Parsed]) -> _Parsed:
    try:
        return msgspec.convert(found, model)
    except msgspec.ValidationError as error:
        raise ValueError(f"its index describes something that cannot exist ({error})") from None


def _is_finite(number: object) -> bool:
    """Return whether it is a number that fits a float. Python's JSON also allows NaN, infinities and huge ints."""
    return isinstance(number, _Number) and abs(number) <= sys.float_info.max


def check_encoded(leaf: Leaf) -> None:
    """Read an encoded leaf, and check that it decodes to the right type."""
    items = leaf.array().reshape(-1)
    if leaf.kind != "bigint" and not set(map(type, items)) <= {str}:
        raise ValueError("it holds something other than texts")


def check_leaves(leaves: Sequence[Leaf]) -> None:
    """Check that leaves make a value that a test could have given."""
    if not leaves or leaves[0].path != "":
        raise ValueError("a value in it has no root")
    if sum(leaf.nbytes for leaf in leaves) > MAX_BYTES:
        raise ValueError(f"a value in it is larger than {MAX_BYTES >> 30} GiB")
    if not all(map(_can_exist, leaves)):
        raise ValueError("its index describes a leaf that cannot exist")
    if len(leaves) == 1 and leaves[0].kind not in CONTAINERS:
        return
    _check_tree(leaves)
    if any(leaf.order or leaf.kind in ("sparse", "sketch", "rows") for leaf in leaves):
        for node in nodes_of(leaves).values():  # This checks each order.
            if node.leaf.kind == "sparse":
                _check_sparse(node)
            if node.leaf.kind == "sketch" and not is_well_formed(node):
                raise ValueError("a sketch in it is malformed")
            if node.leaf.kind == "rows" and not has_row_form(node):
                raise ValueError("a list of dicts in it is malformed")
    if leaves[0].kind == "trace":
        _check_trace(leaves)


def _can_exist(leaf: Leaf) -> bool:
    _, kind, shape, length, _, _, statistics, order = leaf
    if statistics:
        low, high, mean, scale, nans, infinities = statistics
        numbers = (scale,) if low is high is mean is None else (scale, low, high, mean)
        if nans + infinities > length or scale < 0 or not all(map(_is_finite, numbers)):
            return False
    return (
        (statistics is not None) == leaf.is_numeric
        # numpy refuses more, even for an empty array.
        and (kind == "sparse" or math.prod(filter(None, shape)) < 1 << 58)
        and (kind in CONTAINERS or kind in ENCODED or length == math.prod(shape))
        and (kind != "table" or len(shape) == 2)
        and not (shape and kind in ("text", "bytes"))
        and "[0" not in kind  # A time unit cannot have a length of zero.
        and (not order or all(type(position) is int for position in order))
    )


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
            _check_generation({field: by_path[at] for field in FIELDS if (at := child(leaf.path, field)) in by_path})


def _check_generation(fields: dict[str, Leaf]) -> None:
    forms = {field: (leaf.kind, len(leaf.shape)) for field, leaf in fields.items() if field != "seed"}
    steps = {leaf.shape[0] for field, leaf in fields.items() if leaf.shape}
    tops = {fields[field].shape if field in fields else None for field in ("top_tokens", "top_logprobs")}
    if "text" not in fields or not forms.items() <= _GENERATION.items() or len(steps) > 1 or len(tops) > 1:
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
