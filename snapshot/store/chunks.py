"""Compress a leaf as HDF5's shuffle and gzip filters do, in chunks that are each one range of its elements."""

import math
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np

from snapshot.values.stored_form import BYTE, ENCODED, Array
from snapshot.values.tree import Leaf

LEVEL = 6
MAX_RATIO = 1032  # No gzip stream unpacks to more than this many times its size.
MAX_ENCODED = 16 << 20  # In bytes. Text is decoded whole, so a longer one may not come out of a small file.

CHUNK = 256 << 10  # In bytes. This is part of the format.
SMALL = 64 << 10  # In bytes. A leaf of up to this size is not worth compressing.
_SHRINKS = 4
_PIECES = 8
# The share of a leaf that each sample takes, its largest size, and gzip's level. The first only turns noise away.
_SAMPLES = (64, 64 << 10, 1), (8, 512 << 10, LEVEL)


class Grid(NamedTuple):
    """How a dataset is cut into chunks. A chunk is part of one axis and the whole of every later one."""

    shape: tuple[int, ...]  # That of one chunk.
    size: int  # The number of elements in a chunk. The last one along the axis is padded with zeros.
    run: int  # The number of elements along the whole axis.
    runs: int

    @classmethod
    def of(cls, dimensions: tuple[int, ...], itemsize: int) -> Self:
        most = CHUNK // itemsize
        axis = next(axis for axis in range(len(dimensions)) if math.prod(dimensions[axis + 1 :]) <= most)
        length, *rest = dimensions[axis:]
        parts = -(-length // (most // math.prod(rest)))
        shape = (*[1] * axis, -(-length // parts), *rest)
        return cls(shape, math.prod(shape), math.prod(dimensions[axis:]), math.prod(dimensions[:axis]))

    @property
    def per_run(self) -> int:
        return -(-self.run // self.size)

    @property
    def total(self) -> int:
        return self.runs * self.per_run

    def find(self, element: int) -> tuple[int, int]:
        """Return the number of the chunk that holds an element, and the element's position in it."""
        run, inside = divmod(element, self.run)
        number, position = divmod(inside, self.size)
        return run * self.per_run + number, position

    def length(self, number: int) -> int:
        """Return how many elements a chunk holds, without its padding."""
        return min(self.size, self.run - number % self.per_run * self.size)


def choose_shuffle(leaf: Leaf) -> bool | None:
    """Return whether a leaf packs better with shuffle, or None if it is not worth compressing.

    Shuffle helps numbers that change smoothly, and hurts pictures, which repeat whole pixels.
    """
    if leaf.nbytes <= SMALL or (leaf.kind in ENCODED and leaf.nbytes > MAX_ENCODED):
        return None
    for share, most, level in _SAMPLES:
        sample = _sample(leaf, min(leaf.nbytes // share, most))
        size, shuffle = min((len(pack(sample, shuffle, level)), shuffle) for shuffle in (False, True))
        if size * _SHRINKS > sample.nbytes:
            return None
    return shuffle


def _sample(leaf: Leaf, nbytes: int) -> Array:
    """Take a piece from each part of the leaf. Even steps could meet the same columns each time, so these vary."""
    part, piece = leaf.length // _PIECES, nbytes * leaf.length // leaf.nbytes // _PIECES
    starts = (number * part + (part - piece) * (number * 618 % 1000) // 1000 for number in range(_PIECES))
    return np.concatenate([leaf.source.read(start, start + piece) for start in starts])


def cut(blocks: Iterable[Array], grid: Grid, dtype: np.dtype[np.generic]) -> Iterator[Array]:
    """Gather blocks into padded chunks. A chunk is valid only until the next one is requested."""
    chunk = np.empty(grid.size, dtype)
    number = filled = 0
    for block in blocks:
        used = 0
        while used < block.size:
            taken = min(block.size - used, grid.length(number) - filled)
            chunk[filled : filled + taken] = block[used : used + taken]
            used, filled = used + taken, filled + taken
            if filled == grid.length(number):
                chunk[filled:].view(BYTE)[:] = 0
                yield chunk
                number, filled = number + 1, 0


def pack(chunk: Array, shuffle: bool, level: int = LEVEL) -> bytes:
    data = chunk.view(BYTE)
    return zlib.compress(data.reshape(-1, chunk.itemsize).T.tobytes() if shuffle else data.data, level)


def unpack(packed: bytes, size: int, dtype: np.dtype[np.generic], shuffle: bool) -> Array:
    """Return the `size` elements of a chunk. A ValueError says what is wrong with it."""
    nbytes = size * dtype.itemsize
    unpacker = zlib.decompressobj()
    try:
        data = np.frombuffer(unpacker.decompress(packed, nbytes + 1), BYTE)
    except zlib.error:
        raise ValueError("cannot be unpacked") from None
    if data.size > nbytes:
        raise ValueError("unpacks beyond its stated size")
    if data.size < nbytes or not unpacker.eof or unpacker.unused_data:
        raise ValueError("cannot be unpacked")
    if shuffle:
        data = np.stack(list(data.reshape(dtype.itemsize, size)), axis=1).reshape(-1)
    return data.view(dtype)
