"""Read safetensors files.

The library checks the header and gives the layout. The bytes are read here, as a store's are, because the library has
no numpy dtype for 8-bit floats, and reads only whole tensors.
"""

import math
import weakref
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from xxhash import xxh3_128

from snapshot.errors import SnapshotError
from snapshot.files.readers import check_size
from snapshot.values.flatten import flatten
from snapshot.values.paths import key_path
from snapshot.values.stored_form import BYTE, Array, to_stored_form
from snapshot.values.tree import BLOCK, Leaf, Value, value_of

_DTYPES: dict[str, Any] = {
    **{f"{letter}{8 * size}": f"<{letter.lower()}{size}" for letter in "IU" for size in (1, 2, 4, 8)},
    "BOOL": "?",
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
    "C64": "<c8",
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
}


class _File:
    """An open file, which is closed when the last of its tensors is gone."""

    def __init__(self, path: Path) -> None:
        self._stream = path.open("rb")
        weakref.finalize(self, self._stream.close)

    def fill(self, block: Array, offset: int) -> Array:
        self._stream.seek(offset)
        if self._stream.readinto(block.view(BYTE).data) != block.nbytes:
            raise SnapshotError(f"{self._stream.name} was cut short while it was being read")
        return block


class _Tensor:
    """One tensor in its file. It is the source of a leaf."""

    def __init__(self, file: _File, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self.file, self.dtype, self.shape = file, dtype, shape
        self.length = math.prod(shape)
        self.nbytes = self.length * dtype.itemsize
        self.offset = 0
        self._convert = to_stored_form(dtype.name, dtype) or np.asarray

    def array(self) -> Array:
        return self._elements(0, self.length).reshape(self.shape)

    def read(self, start: int, stop: int) -> Array:
        return self._convert(self._elements(start, stop))

    def blocks(self) -> Iterator[Array]:
        return (self.read(start, min(start + BLOCK, self.length)) for start in range(0, self.length, BLOCK))

    def leaf(self, path: str) -> Leaf:
        digest = xxh3_128()
        for block in self.blocks():
            digest.update(block.view(BYTE).data)
        return Leaf(path, self.dtype.name, self.shape, self.length, digest.hexdigest(), self)

    def _elements(self, start: int, stop: int) -> Array:
        return self.file.fill(np.empty(stop - start, self.dtype), self.offset + start * self.dtype.itemsize)


def read_tensors(path: Path) -> dict[str, Array]:
    tensors = _layout(path)
    check_size(sum(tensor.nbytes for tensor in tensors.values()))
    return {name: tensor.array() for name, tensor in tensors.items()}


def value_on_disk(path: Path) -> Value:
    """Return what flattening `read_tensors` would give, without holding any tensor in memory."""
    tensors = _layout(path)
    root, *children = flatten(dict.fromkeys(tensors))[0].leaves
    by_path = {key_path("", name): tensor for name, tensor in tensors.items()}
    return value_of([root, *(by_path[child.path].leaf(child.path) for child in children)])


def _layout(path: Path) -> dict[str, _Tensor]:
    tensors, opened = {}, _File(path)
    with import_module("safetensors").safe_open(path, "numpy") as file:
        for name in file.offset_keys():
            found = file.get_slice(name)
            if found.get_dtype() not in _DTYPES:
                raise ValueError(f"its tensor {name!r} has the dtype {found.get_dtype()}; save it in a wider one")
            tensors[name] = _Tensor(opened, np.dtype(_DTYPES[found.get_dtype()]), tuple(found.get_shape()))
    offset = path.stat().st_size  # The library has checked that the tensors fill the end of the file without a gap.
    for tensor in reversed(tensors.values()):
        tensor.offset = offset = offset - tensor.nbytes
    return tensors
