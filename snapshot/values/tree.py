"""A value as the comparison and the stores see it: a flat list of leaves, read in blocks."""

import json
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import numpy as np
from xxhash import xxh3_128, xxh3_128_hexdigest

from snapshot.text import decode, encode
from snapshot.values.dtypes import FLOATS, INTEGERS
from snapshot.values.stored_form import ENCODED, Array, converter, numbers, stored_dtype

# Elements in a block: a golden, an actual and two scratch blocks of float32 fit a core's cache.
BLOCK = 1 << 15
MAX_DEPTH = 64
MAX_LEAVES = 100_000
MAX_BYTES = 8 << 30

# Kinds that hold no data of their own.
CONTAINERS = frozenset({"mapping", "sequence", "masked", "record", "generation", "error", "none"})


class Source(Protocol):
    """Where a leaf's data lies, in the stored form and flattened."""

    def read(self, start: int, stop: int) -> Array:
        """Some elements, not checked against the digest."""

    def blocks(self) -> Iterator[Array]:
        """All elements, BLOCK at a time. A block is valid until the next is asked for.

        Data from a file is checked against its digest before the last block is given.
        """


class Statistics(NamedTuple):
    """Of the finite elements; of the magnitudes, for complex ones."""

    low: float | None
    high: float | None
    mean: float | None
    scale: float  # the typical magnitude, which the default tolerance follows
    nans: int
    infinities: int


class Leaf(NamedTuple):
    """An array, a text or a container. A container's children follow it, under longer paths."""

    path: str  # empty at the root, else like layers[3].weights
    kind: str  # a dtype's name, or one of ENCODED or CONTAINERS
    shape: tuple[int, ...]  # of a mapping or a sequence: its length
    length: int  # elements in the stored form
    digest: str
    source: Source
    statistics: Statistics | None = None  # of stored numbers

    @property
    def nbytes(self) -> int:
        return 0 if self.kind in CONTAINERS else self.length * stored_dtype(self.kind).itemsize

    @property
    def is_numeric(self) -> bool:
        return self.kind in FLOATS or self.kind in INTEGERS

    def numbers(self) -> Iterator[Array]:
        for block in self.source.blocks():
            yield numbers(self.kind, block)

    def numbers_at(self, start: int, stop: int) -> Array:
        """Some of the flattened numbers, unchecked: for showing, never for a verdict."""
        return numbers(self.kind, self.source.read(start, stop))

    def array(self) -> Array:
        """All of it in memory. Strings and large integers come as an array of objects."""
        if self.kind in ENCODED:
            return np.array(self._items(), dtype=object).reshape(self.shape)
        flat = np.frombuffer(self.payload(), stored_dtype(self.kind))
        return numbers(self.kind, flat).reshape(self.shape)

    def payload(self) -> bytes:
        return b"".join(block.tobytes() for block in self.source.blocks())

    def text(self) -> str:
        """A text, or bytes with one character for each."""
        return self.payload().decode("latin-1") if self.kind == "bytes" else decode(self.payload())

    def _items(self) -> list[Any]:
        if self.kind in ("text", "bytes"):
            return [self.text()]
        items: list[str] = json.loads(self.text())
        return [int(item, 16) for item in items] if self.kind == "bigint" else items


_NBYTES = attrgetter("nbytes")


class Value(NamedTuple):
    leaves: tuple[Leaf, ...]
    digest: str

    @property
    def nbytes(self) -> int:
        return sum(map(_NBYTES, self.leaves))

    @property
    def label(self) -> str:
        """The dtype that all its data has, else "mixed"."""
        root = self.leaves[0]
        if root.kind in ("generation", "error") or len(self.leaves) == 1:
            return root.kind
        kinds = {leaf.kind for leaf in self.leaves} - CONTAINERS
        return kinds.pop() if len(kinds) == 1 else "mixed"


def value_of(leaves: Sequence[Leaf]) -> Value:
    lines = [f"{leaf.kind} {_joined(leaf.shape)} {leaf.digest} {leaf.path}\n" for leaf in leaves]
    return Value(tuple(leaves), xxh3_128_hexdigest(encode("".join(lines))))


@lru_cache
def _joined(shape: tuple[int, ...]) -> str:
    return ",".join(map(str, shape))


def child(path: str, field: str) -> str:
    return f"{path}.{field}" if path else field


def is_inside(path: str, parent: str) -> bool:
    return path != parent and (not parent or path.startswith((f"{parent}.", f"{parent}[")))


class MemorySource:
    """An array of any layout and byte order. Only one block of it is ever copied."""

    __slots__ = ("_array", "_convert")

    def __init__(self, kind: str, array: Array) -> None:
        self._array = array.reshape(-1) if array.flags.c_contiguous else array
        self._convert = converter(kind, array.dtype)

    def read(self, start: int, stop: int) -> Array:
        if self._array.flags.c_contiguous:
            block = self._array[start:stop]
        else:
            block = np.empty(stop - start, self._array.dtype)
            _copy_range(self._array, start, block)
        return self._convert(block) if self._convert else block

    def blocks(self) -> Iterator[Array]:
        size = self._array.size
        for start in range(0, size, BLOCK):
            yield self.read(start, min(start + BLOCK, size))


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


def container(path: str, kind: str, shape: tuple[int, ...] = ()) -> Leaf:
    return Leaf(path, kind, shape, 0, "", NOTHING)


def leaf_of(path: str, kind: str, array: Array, shape: tuple[int, ...] | None = None) -> Leaf:
    """A leaf that views `array`. `shape` is for encoded kinds, whose array is a run of bytes."""
    source = MemorySource(kind, array)
    if array.size <= BLOCK:
        digest = xxh3_128_hexdigest(source.read(0, array.size))  # type: ignore[arg-type]
    else:
        running = xxh3_128()
        for block in source.blocks():
            running.update(block)  # type: ignore[arg-type]
        digest = running.hexdigest()
    return Leaf(path, kind, array.shape if shape is None else shape, array.size, digest, source)
