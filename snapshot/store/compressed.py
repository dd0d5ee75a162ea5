"""Read a compressed leaf from a file, one chunk at a time."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from snapshot.store.chunks import CHUNK, MAX_ENCODED, MAX_RATIO, SMALL, Grid, unpack
from snapshot.store.layout import Layout
from snapshot.store.model import check_types
from snapshot.store.source import FileSource, Holder
from snapshot.values.stored_form import BYTE, ENCODED, Array


class Chunks(NamedTuple):
    """Where a leaf's chunks are, and how they were packed."""

    grid: Grid
    shuffle: bool
    table: Array  # A row for each chunk, with its offset in the file and its packed size.

    def check(self, dataset: str, packed: int, file_size: int) -> None:
        """Check that the chunks lie in the file, and take the `packed` bytes that were counted against its size."""
        offsets, sizes = self.table.T
        are_inside = (sizes > 0) & (sizes <= 2 * CHUNK) & (offsets >= 0) & (offsets <= file_size - sizes)
        if not are_inside.all() or sizes.sum() != packed:
            raise ValueError(f"the chunks of {dataset} are not where its table says")


def check_packed(layout: Layout, row: object, packed: object) -> None:
    """Check what an index says of a compressed leaf."""
    check_types(int, [layout.shape])
    most = MAX_ENCODED if layout.kind in ENCODED else math.inf
    if row is not None or not isinstance(packed, int) or not SMALL < layout.nbytes <= min(packed * MAX_RATIO, most):
        raise ValueError("its index describes a compressed leaf that cannot exist")


class CompressedSource(FileSource):
    __slots__ = ("chunks",)

    def __init__(
        self, holder: Holder, chunks: Callable[[], Chunks], kind: str, length: int, digest: str, what: str
    ) -> None:
        """`chunks` is not called until the first read."""
        super().__init__(holder, int, kind, length, digest, what)
        self.chunks = chunks

    def packed(self) -> Iterator[bytes]:
        """Yield the chunks as they are stored, after checking the data against its digest."""
        for _ in self.blocks():
            pass
        return map(self._packed, range(self.chunks().grid.total))

    def unpacked(self, number: int) -> Array:
        grid, shuffle, _ = self.chunks()
        try:
            return unpack(self._packed(number), grid.size, self._dtype, shuffle)[: grid.length(number)]
        except ValueError as error:
            raise self._holder.damaged(f"the data of {self._what} {error}") from None

    def _packed(self, number: int) -> bytes:
        offset, size = self.chunks().table[number].tolist()
        return self._read_into(np.empty(size, BYTE), offset).tobytes()

    def _fill(self, block: Array, start: int) -> Array:
        grid, done = self.chunks().grid, 0
        while done < block.size:
            number, position = grid.find(start + done)
            piece = _recently_unpacked(self, number)[position : position + block.size - done]
            block[done : done + piece.size] = piece
            done += piece.size
        return block


# Blocks are smaller than chunks, and a report reads single elements. All leaves share the cache, so it stays small.
_recently_unpacked = lru_cache(maxsize=8)(CompressedSource.unpacked)
