"""A value as the comparison and the stores see it: a flat list of leaves, which can also be read as a tree."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np
from xxhash import xxh3_128, xxh3_128_hexdigest

from snapshot.text import decode, encode
from snapshot.values.dtypes import FLOATS, INTEGERS
from snapshot.values.paths import label_in, part_path
from snapshot.values.samples import Sample
from snapshot.values.stored_form import ENCODED, Array, numbers, stored_dtype, to_stored_form

# The number of elements in a block. A golden, an actual and two scratch blocks of float32 fit in a core's cache.
BLOCK = 1 << 15
MAX_DEPTH = 64
MAX_LEAVES = 100_000
MAX_BYTES = 8 << 30

# These kinds hold no data of their own.
SCALARS = frozenset({"date", "datetime", "time", "duration", "decimal", "fraction", "uuid", "path"})
CONTAINERS = SCALARS | {
    *("mapping", "ordered", "sequence", "set", "mixed", "masked", "record", "generation", "error", "none", "trace"),
    *("rows", "table", "series", "column", "labelled", "dataset", "quantity", "sparse", "image", "enum", "sketch"),
}


class Source(Protocol):
    """Provides a leaf's data, flattened and in the stored form."""

    def read(self, start: int, stop: int) -> Array:
        """Return a range of elements, without checking them against the digest."""

    def blocks(self) -> Iterator[Array]:
        """Yield all elements, BLOCK at a time. A block is valid only until the next one is requested.

        Data from a file is checked against its digest before the last block is yielded.
        """


class Statistics(NamedTuple):
    """A summary of an array. It describes the finite elements, and uses the magnitudes of complex ones."""

    low: float | None
    high: float | None
    mean: float | None
    scale: float  # The typical magnitude, which the default tolerance is scaled by.
    nans: int
    infinities: int


class Leaf(NamedTuple):
    """An array, a text or a container. A container's children follow it, under longer paths."""

    path: str  # For example layers[3].weights. It is empty at the root.
    kind: str  # A dtype's name, or one of ENCODED or CONTAINERS.
    shape: tuple[int, ...]  # For a mapping or a sequence, this holds its length.
    length: int  # The number of elements in the stored form.
    digest: str
    source: Source
    statistics: Statistics | None = None  # Set for numbers that come from a store.
    # Where children are sorted by path, their positions in the value's own order. It is no part of any digest.
    order: tuple[int, ...] = ()

    @property
    def nbytes(self) -> int:
        return 0 if self.kind in CONTAINERS else self.length * stored_dtype(self.kind).itemsize

    @property
    def content(self) -> tuple[str, tuple[int, ...], str]:
        """What is equal in two leaves that hold the same data."""
        return self.kind, self.shape, self.digest

    @property
    def is_numeric(self) -> bool:
        return self.kind in FLOATS or self.kind in INTEGERS

    def numbers(self) -> Iterator[Array]:
        return (numbers(self.kind, block) for block in self.source.blocks())

    def numbers_at(self, start: int, stop: int) -> Array:
        """Return a range of the flattened numbers.

        They are not checked against the digest, so no verdict may rest on those of a golden.
        """
        return numbers(self.kind, self.source.read(start, stop))

    def array(self) -> Array:
        """Load the whole leaf into memory. Strings and large integers are returned as an array of objects."""
        if self.kind in ENCODED:
            return np.array(self._items(), dtype=object).reshape(self.shape)
        flat = np.frombuffer(self.payload(), stored_dtype(self.kind))
        return numbers(self.kind, flat).reshape(self.shape)

    def payload(self) -> bytes:
        return b"".join(block.tobytes() for block in self.source.blocks())

    def text(self) -> str:
        """Return the leaf as a string. Bytes are decoded to one character each."""
        return self.payload().decode("latin-1") if self.kind == "bytes" else decode(self.payload())

    def _items(self) -> list[Any]:
        if self.kind in ("text", "bytes"):
            return [self.text()]
        items: list[str] = json.loads(self.text())
        return [int(item, 16) for item in items] if self.kind == "bigint" else items


class Value(NamedTuple):
    """The leaves of one object, each container before its children. Identical values have the same digest."""

    leaves: tuple[Leaf, ...]
    digest: str
    samples: tuple[Sample, ...] = ()  # Only a trace has any. They are no part of the digest.

    @property
    def nbytes(self) -> int:
        return sum(leaf.nbytes for leaf in self.leaves)

    @property
    def label(self) -> str:
        """The dtype that all of the value's data has, or "mixed" if there is no single one."""
        root = self.leaves[0]
        if root.kind in ("generation", "error") or len(self.leaves) == 1:
            return root.kind
        kinds = {leaf.kind for leaf in self.leaves if not label_in(leaf.path)} - CONTAINERS
        if root.kind == "trace":  # Its token ids and its text would make nearly every trace "mixed".
            kinds = kinds & FLOATS.keys() or kinds
        return kinds.pop() if len(kinds) == 1 else "mixed"


def value_of(leaves: Sequence[Leaf]) -> Value:
    lines = ""
    for leaf in leaves:
        lines += f"{leaf.kind} {_joined(leaf.shape)} {leaf.digest} {leaf.path}\n"
    return Value(tuple(leaves), xxh3_128_hexdigest(encode(lines)))


@lru_cache
def _joined(shape: tuple[int, ...]) -> str:
    return ",".join(map(str, shape))


def child(path: str, field: str) -> str:
    return f"{path}.{field}" if path else field


def is_inside(path: str, parent: str) -> bool:
    return path != parent and (not parent or path.startswith((f"{parent}.", f"{parent}[")))


class MemorySource:
    """Reads an array of any layout and byte order, copying at most one block at a time."""

    __slots__ = ("_array", "_convert", "_is_flat")

    def __init__(self, kind: str, array: Array) -> None:
        self._is_flat = array.flags.c_contiguous
        self._array = array.reshape(-1) if self._is_flat and array.ndim != 1 else array
        self._convert = to_stored_form(kind, array.dtype)

    def read(self, start: int, stop: int) -> Array:
        if self._is_flat:
            block = self._array[start:stop]
        else:
            block = np.empty(stop - start, self._array.dtype)
            _copy_range(self._array, start, block)
        return self._convert(block) if self._convert else block

    def blocks(self) -> Iterator[Array]:
        size = self._array.size
        for start in range(0, size, BLOCK):
            yield self.read(start, min(start + BLOCK, size))

    def digest(self) -> str:
        if self._is_flat and not self._convert:
            return xxh3_128_hexdigest(self._array)  # type: ignore[arg-type]
        return digest_of(self.blocks())


def digest_of(blocks: Iterable[Array]) -> str:
    running = xxh3_128()
    for block in blocks:
        running.update(block)  # type: ignore[arg-type]
    return running.hexdigest()


def _copy_range(array: Array, start: int, out: Array) -> None:
    """Fill `out` from the array's elements in C order, whole rows at a time where it can."""
    row = math.prod(array.shape[1:])
    while out.size:
        first, offset = divmod(start, row)
        if offset == 0 and out.size >= row:
            rows = array[first : first + out.size // row]
            done = rows.size
            out[:done].reshape(rows.shape)[...] = rows
        else:
            done = min(row - offset, out.size)
            _copy_range(array[first], offset, out[:done])
        start, out = start + done, out[done:]


NOTHING = MemorySource("bytes", np.empty(0, np.uint8))


def container(path: str, kind: str, shape: tuple[int, ...] = (), order: tuple[int, ...] = ()) -> Leaf:
    return Leaf(path, kind, shape, 0, "", NOTHING, None, order)


def leaf_of(path: str, kind: str, array: Array, shape: tuple[int, ...] | None = None) -> Leaf:
    """Return a leaf that is a view of `array`. Pass `shape` for encoded kinds, whose array holds their bytes."""
    source = MemorySource(kind, array)
    return Leaf(path, kind, array.shape if shape is None else shape, array.size, source.digest(), source)


@dataclass(eq=False)
class Node:
    """A leaf in its tree. A *part* is a child that holds its parent's data or one of its labels, like @unit."""

    leaf: Leaf
    parent: "Node | None" = field(repr=False)
    children: dict[str, "Node"] = field(default_factory=dict)  # By path.

    def part(self, name: str) -> "Node | None":
        return self.children.get(part_path(self.leaf.path, name))

    def text_of(self, name: str) -> str | None:
        """Return a part that is a text, such as the unit."""
        part = self.part(name)
        return part.leaf.text() if part and part.leaf.kind == "text" else None

    def items(self) -> list["Node"]:
        """Return the children that are no parts, such as the columns of a table."""
        parts = part_path(self.leaf.path, "")
        return [child for path, child in self.children.items() if not path.startswith(parts)]

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children.values():
            yield from child.walk()


def nodes_of(leaves: Sequence[Leaf]) -> dict[str, Node]:
    """Return the node of each path. The first leaf must hold the others."""
    nodes: dict[str, Node] = {}
    parent: Node | None = None
    for leaf in leaves:
        while parent and not is_inside(leaf.path, parent.leaf.path):
            parent = parent.parent
        node = nodes[leaf.path] = Node(leaf, parent)
        if parent:
            parent.children[leaf.path] = node
        parent = node
    for node in nodes.values():
        if order := node.leaf.order:
            if sorted(order) != list(range(len(node.children))):
                raise ValueError("the order of a mapping in it does not fit its keys")
            children = list(node.children.items())
            node.children = dict(children[position] for position in order)
    return nodes


def in_own_order(leaves: Sequence[Leaf]) -> Sequence[Leaf]:
    """Return the leaves in the order of the user's object, not in the sorted one that digests are taken of."""
    if not any(leaf.order for leaf in leaves):
        return leaves
    return [node.leaf for node in nodes_of(leaves)[leaves[0].path].walk()]
