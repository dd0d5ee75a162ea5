"""How an array lies in an HDF5 dataset: its type, its dimensions, and the pieces that it is read and written in."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import h5py
import numpy as np
from h5py import h5s, h5t

from snapshot.store.long_double import bit_fields, element_dtype, is_foreign

MAX_RANK = 32  # HDF5 allows no more axes.

_PIECE = 1 << 20  # In bytes. A call of HDF5 costs as much as copying some hundred kB.


@dataclass(frozen=True)
class Layout:
    """The kind and shape of a dataset.

    A piece is part of one axis and the whole of every later one. So it is a box to HDF5, and one range of the flattened
    elements to us. The pieces of a compressed dataset are its chunks.
    """

    kind: str
    shape: tuple[int, ...]

    @cached_property
    def length(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return element_dtype(self.kind)

    @property
    def nbytes(self) -> int:
        return self.length * self.dtype.itemsize

    @property
    def dimensions(self) -> tuple[int, ...]:
        return self.shape if len(self.shape) <= MAX_RANK else (self.length,)

    @cached_property
    def piece_shape(self) -> tuple[int, ...]:
        """The shape of a piece. Its axis is cut into the fewest equal parts, of which the last may fall short."""
        most, dimensions = _PIECE // self.dtype.itemsize, self.dimensions
        if self.length <= most:
            return dimensions
        axis = next(axis for axis in range(len(dimensions)) if math.prod(dimensions[axis + 1 :]) <= most)
        size, *rest = dimensions[axis:]
        parts = -(-size // (most // math.prod(rest)))
        return (*[1] * axis, -(-size // parts), *rest)

    @cached_property
    def _lengths(self) -> tuple[int, int]:
        """The number of elements in a piece, and along the whole of the axis that is cut."""
        piece = math.prod(self.piece_shape)
        tails = (math.prod(self.dimensions[axis:]) for axis in range(len(self.dimensions) + 1))
        return piece, min(tail for tail in tails if tail >= piece)

    def piece_around(self, element: int) -> tuple[int, int]:
        """Return the start and the stop of the piece that holds an element."""
        piece, along_axis = self._lengths
        position = element % along_axis
        start = element - position % piece
        return start, min(start + piece, element - position + along_axis)

    def spaces(self, start: int) -> tuple[Any, Any]:
        """Return HDF5's selections, in memory and in the file, of the piece that starts at an element."""
        if self.piece_shape == self.dimensions:
            return h5s.ALL, h5s.ALL
        corner = tuple(map(int, np.unravel_index(start, self.dimensions)))
        shape = tuple(map(min, self.piece_shape, (size - at for size, at in zip(self.dimensions, corner, strict=True))))
        in_file = h5s.create_simple(self.dimensions)
        in_file.select_hyperslab(corner, shape)
        return h5s.create_simple(shape), in_file


@cache
def hdf5_type(kind: str) -> Any:
    """Return the HDF5 type for a kind.

    Where HDF5 has no standard type, one is built here, because h5py's choice is configurable and may change.
    """
    if is_foreign(kind):
        return _long_double_type(kind)
    dtype = element_dtype(kind)
    if dtype.kind == "c":
        part = dtype.type().real.dtype.newbyteorder("<")
        return h5t.py_create(np.dtype([("r", part), ("i", part)]))
    if kind == "bool":
        return h5t.py_create(h5py.enum_dtype({"FALSE": 0, "TRUE": 1}, "i1"), logical=True)
    if kind != "bfloat16":
        return h5t.py_create(dtype)
    bfloat16 = h5t.IEEE_F32LE.copy()
    bfloat16.set_fields(15, 7, 8, 0, 7)
    bfloat16.set_precision(16)
    bfloat16.set_size(2)
    return bfloat16


def _long_double_type(kind: str) -> Any:
    """Return the type that h5py gives a kind of long double on a machine that has it."""
    below, point = bit_fields(kind)
    real = h5t.IEEE_F64LE.copy()
    real.set_size(16)
    real.set_precision(128)
    real.set_fields(below + 15, below, 15, 0, below)
    real.set_precision(below + 16)
    real.set_ebias(16383)
    real.set_norm(h5t.NORM_IMPLIED if below == point else h5t.NORM_NONE)
    if kind.startswith("float"):
        return real
    pair = h5t.create(h5t.COMPOUND, 32)
    pair.insert(b"r", 0, real)
    pair.insert(b"i", 16, real)
    return pair
