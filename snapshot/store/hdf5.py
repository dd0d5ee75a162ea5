"""The HDF5 container: contiguous datasets in the root group, and a few attributes.

HDF5 only lays out and parses the file's structure. We read and write the datasets' bytes ourselves, at the offsets that
it reports. So the bytes are never converted, a flat range of any array takes one read, and a full disk is a plain
OSError. Nothing outside the file can be read either, since links and external datasets have no offset.
"""

import io
import math
from collections.abc import Iterable, Mapping
from functools import cache
from typing import IO, Any, NamedTuple

import h5py
import numpy as np
from h5py import h5d, h5f, h5l, h5p, h5s, h5t

from snapshot.values.stored_form import stored_dtype

MAX_RANK = 32
_PAGE = 4096


class Layout(NamedTuple):
    """The kind and shape of one dataset."""

    kind: str
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * stored_dtype(self.kind).itemsize

    @property
    def dimensions(self) -> tuple[int, ...]:
        return self.shape if len(self.shape) <= MAX_RANK else (math.prod(self.shape),)


@cache
def _type_of(kind: str) -> Any:
    """Return the HDF5 type for a kind.

    Where HDF5 has no standard type, one is built here, because h5py's choice is configurable and may change.
    """
    dtype = stored_dtype(kind)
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


def lay_out(out: IO[bytes], attributes: Mapping[str, Any], datasets: Mapping[str, Layout]) -> dict[str, int]:
    """Write everything in a file except its datasets' bytes, and return the offset of each dataset."""
    structure = _SparseFile()
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_fileobj_driver(h5py.h5fd.fileobj_driver, structure)
    access.set_libver_bounds(h5f.LIBVER_V18, h5f.LIBVER_V18)  # This is the oldest format with checksums.
    creation = h5p.create(h5p.FILE_CREATE)
    creation.set_obj_track_times(False)
    storage = h5p.create(h5p.DATASET_CREATE)
    storage.set_obj_track_times(False)
    storage.set_alloc_time(h5d.ALLOC_TIME_EARLY)
    storage.set_fill_time(h5d.FILL_TIME_NEVER)
    offsets = {}
    with h5py.File(h5f.create(b"store", h5f.ACC_TRUNC, fapl=access, fcpl=creation)) as file:
        file.attrs.update(attributes)
        for name, layout in datasets.items():
            space = h5s.create_simple(layout.dimensions)
            dataset = h5d.create(file.id, name.encode(), _type_of(layout.kind), space, dcpl=storage)
            offsets[name] = dataset.get_offset() if layout.nbytes else 0
    structure.copy_to(out)
    return offsets


class _SparseFile(io.RawIOBase):
    """A sparse file in memory."""

    def __init__(self) -> None:
        self._pages: dict[int, bytearray] = {}
        self._position = self._size = 0

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def truncate(self, size: int | None = None) -> int:
        self._size = self._position if size is None else size
        return self._size

    def _pieces(self, buffer: Any) -> Iterable[tuple[memoryview, memoryview]]:
        rest = memoryview(buffer).cast("B")
        while rest:
            number, start = divmod(self._position, _PAGE)
            piece = memoryview(self._pages.setdefault(number, bytearray(_PAGE)))[start : start + len(rest)]
            yield piece, rest[: len(piece)]
            rest = rest[len(piece) :]
            self._position += len(piece)

    def readinto(self, buffer: Any) -> int:
        for page, given in self._pieces(buffer):
            given[:] = page
        return len(buffer)

    def write(self, buffer: Any) -> int:
        for page, given in self._pieces(buffer):
            page[:] = given
        self._size = max(self._size, self._position)
        return len(buffer)

    def copy_to(self, out: IO[bytes]) -> None:
        for number, page in sorted(self._pages.items()):
            out.seek(number * _PAGE)
            out.write(page)
        out.truncate(self._size)


class Container:
    """An open HDF5 file. A damaged one raises OSError, KeyError, RuntimeError or ValueError."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._size = stream.seek(0, io.SEEK_END)
        self._file = h5py.File(stream, "r")

    def close(self) -> None:
        self._file.close()

    def attribute(self, name: str, kinds: str) -> Any:
        """Return a scalar attribute, or None if it is missing, not a scalar, or not of one of numpy's `kinds`."""
        attributes = self._file.attrs
        if name not in attributes:
            return None
        found = attributes.get_id(name)
        return np.asarray(attributes[name]).item() if found.shape == () and found.dtype.kind in kinds else None

    def locate(self, name: str, kind: str) -> tuple[int, tuple[int, ...]]:
        """Return the offset and the dimensions of a dataset."""
        if "/" in name or self._file.id.links.get_info(name.encode()).type != h5l.TYPE_HARD:
            raise ValueError(f"{name} is a link, and links are not followed")
        dataset = h5d.open(self._file.id, name.encode())
        storage = dataset.get_create_plist()
        if storage.get_layout() != h5d.CONTIGUOUS or storage.get_external_count():
            raise ValueError(f"{name} is chunked, virtual or stored outside the file")
        if dataset.get_type() != _type_of(kind):
            raise ValueError(f"{name} does not hold {kind}")
        shape = dataset.shape
        nbytes = Layout(kind, shape).nbytes
        offset = dataset.get_offset() if nbytes else 0
        if offset is None or offset + nbytes > self._size:
            raise ValueError(f"the data of {name} is not in the file")
        return offset, shape
