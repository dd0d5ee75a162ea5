"""Read the datasets and attributes of an HDF5 file that may be damaged or hostile.

HDF5 is given a Python stream and never a path. So it takes no file lock, which fails on some network file systems, it
passes over the mark that a killed writer leaves in the header, and it shares nothing with a test that opens the file.

Whatever does not fit raises ValueError, or one of h5py's many errors.

No layout is relied on, so a store may have been through `h5repack` or `h5copy`. A type of variable length, or a chunk
that does not unpack to exactly its size, could crash HDF5, so both are refused before it reads them.

HDF5 still parses the metadata in this process. Version 1.14 overflows its stack on a B-tree that contains itself, which
2.0 (h5py 3.16) refuses. Such trees have no checksums. They occur in the output of `h5repack` without -L, and in the
compressed leaves of format 2.
"""

import io
import math
import os
import threading
import weakref
import zlib
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

import numpy as np
from h5py import h5a, h5d, h5f, h5fd, h5g, h5l, h5p, h5t, h5z

from snapshot.store.layout import Layout, hdf5_type
from snapshot.values.stored_form import Array

MAX_RATIO = 1032  # No gzip stream unpacks to more than this many times its size.

_MAX_CHUNK = 32 << 20  # In bytes. h5repack chooses chunks of up to this size.
_RECENT_BYTES, _RECENT_COUNT = 8 << 20, 1024


class MendableError(ValueError):
    """The file cannot be read as it is, although its goldens may be whole. The message says what to do."""

    @classmethod
    def by_repacking(cls, cause: str) -> Self:
        return cls(f"{cause}; replace it with the copy that `h5repack -f NONE -l CONTI` makes, or restore it from git")


def file_access(stream: IO[bytes]) -> Any:
    """Return the properties with which HDF5 opens a stream."""
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_fileobj_driver(h5fd.fileobj_driver, stream)
    access.set_fclose_degree(h5f.CLOSE_STRONG)  # Closing the file closes its datasets too.
    return access


class Hdf5File:
    """An HDF5 file that any thread may read. If it has a path, that is opened again for each read after `close`."""

    def __init__(self, stream: IO[bytes], path: Path | None) -> None:
        self.size = stream.seek(0, io.SEEK_END)
        self._path = path
        self._stamp = _stamp(stream) if path else None
        self._stream = stream
        self._handle: _Handle | None = None
        self._lock = threading.RLock()
        self._datasets: dict[tuple[str, str], Dataset] = {}
        self._bytes_left = MAX_RATIO * self.size  # Datasets could otherwise share their chunks, at any cost in time.

    def release(self) -> None:
        """Close the file in HDF5 until the next read, since a test may count or close all files that HDF5 has open."""
        with self._lock:
            if self._handle:
                self._handle.close()
                self._handle = None

    def close(self) -> None:
        with self._lock:
            self.release()
            self._stream.close()

    def attribute(self, name: str) -> int | bytes | None:
        """Return an attribute of the store, or None unless it is one integer or one text of fixed length."""
        with self.opened() as handle:
            return handle.attribute(name)

    def dataset(self, name: str, kind: str) -> "Dataset":
        if (name, kind) not in self._datasets:
            with self.opened() as handle:
                dataset = handle.dataset(name, kind)
                if dataset.layout.nbytes > self._bytes_left:
                    raise ValueError(f"{name} describes more data than the file holds")
                _check_storage(dataset, self.size)
                self._bytes_left -= dataset.layout.nbytes
            self._datasets[name, kind] = Dataset(self, name, dataset.layout)
        return self._datasets[name, kind]

    @contextmanager
    def opened(self) -> Iterator["_Handle"]:
        with self._lock:
            if not self._stream.closed:
                if not (self._handle and self._handle.file.valid):
                    self._handle = _Handle(self._stream)
                yield self._handle
                return
        # Nothing may stay open here, since Windows could then neither replace nor delete the file.
        with self._open_again() as stream:
            handle = _Handle(stream)
            try:
                yield handle
            finally:
                handle.close()

    def _open_again(self) -> IO[bytes]:
        assert self._path, "a store without a path is read after it was closed"
        changed = MendableError("it was replaced or removed while it was in use; run this again")
        if not self._path.is_file():
            raise changed
        stream = self._path.open("rb", buffering=0)
        if _stamp(stream) != self._stamp:
            stream.close()
            raise changed
        return stream


def _stamp(stream: IO[bytes]) -> tuple[int, int]:
    status = os.fstat(stream.fileno())
    return status.st_size, status.st_mtime_ns


class Dataset:
    """A dataset whose type and storage have been checked."""

    def __init__(self, file: Hdf5File, name: str, layout: Layout) -> None:
        self._file = file
        self._name = name
        self.layout = layout

    def read(self, start: int, stop: int) -> Array:
        """Return a range of the flattened elements. If it lies in one piece, it is a view of that piece."""
        if start < stop:
            first, end = self.layout.piece_around(start)
            if stop <= end:
                return _RECENT.piece(self, first, end)[start - first : stop - first]
        block, at = np.empty(stop - start, self.layout.dtype), start
        while at < stop:
            first, end = self.layout.piece_around(at)
            block[at - start : end - start] = _RECENT.piece(self, first, end)[at - first : stop - first]
            at = end
        return block

    def read_piece(self, start: int, stop: int) -> Array:
        piece, kind = np.empty(stop - start, self.layout.dtype), self.layout.kind
        with self._file.opened() as handle:
            dataset = handle.dataset(self._name, kind)
            if dataset.layout != self.layout:  # HDF5 would write beyond the piece.
                raise ValueError(f"{self._name} has changed its shape")
            # With the same type in memory as in the file, HDF5 converts nothing, so every bit is kept.
            dataset.id.read(*self.layout.spaces(start), piece, hdf5_type(kind))
        piece.flags.writeable = False
        return piece


class _RecentPieces:
    """A call of HDF5 costs more than comparing a small array, and one piece holds many rows of a stack."""

    def __init__(self) -> None:
        self._pieces: OrderedDict[tuple[Dataset, int], Array] = OrderedDict()  # The most recently used comes last.
        self._nbytes = 0
        self._lock = threading.Lock()

    def piece(self, dataset: Dataset, start: int, stop: int) -> Array:
        with self._lock:
            if (key := (dataset, start)) in self._pieces:
                self._pieces.move_to_end(key)
                return self._pieces[key]
            piece = self._pieces[key] = dataset.read_piece(start, stop)
            self._nbytes += piece.nbytes
            while self._nbytes > _RECENT_BYTES or len(self._pieces) > _RECENT_COUNT:
                self._nbytes -= self._pieces.popitem(last=False)[1].nbytes
            return piece


_RECENT = _RecentPieces()  # All files share it, so that it stays small however many there are.


class _OpenDataset(NamedTuple):
    name: str
    layout: Layout
    id: Any
    storage: Any  # The properties that it was created with.


class _Handle:
    """A file while HDF5 has it open."""

    def __init__(self, stream: IO[bytes]) -> None:
        access = file_access(stream)
        access.set_cache(0, 1, _MAX_CHUNK, 0)  # A dataset keeps one unpacked chunk, since it may hold many pieces.
        self.file = file = h5f.open(b"store", h5f.ACC_RDONLY, access)
        # HDF5 would crash if it had to close a Python stream after Python has ended.
        self.close = weakref.finalize(self, lambda: file.valid and file.close())
        self._group = h5g.open(file, b"/")
        if not h5a.exists(self._group, b"format_version") and self._group.get_num_objs() == 1:
            # `h5copy -s /` puts the whole store into a group.
            name = self._group.get_objname_by_idx(0)
            if self._group.get_objtype_by_idx(0) == h5g.GROUP:
                self._group = h5g.open(self._group, self._own_name(name))
        self._last_dataset: _OpenDataset | None = None

    def attribute(self, name: str) -> int | bytes | None:
        holder = self._group
        if not h5a.exists(holder, b"format_version") and holder.links.exists(b"index"):
            holder = self.dataset("index", "bytes").id  # `h5copy` of each dataset leaves the root's attributes behind.
        if not h5a.exists(holder, name.encode()):
            return None
        attribute = h5a.open(holder, name.encode())
        for dtype in map(np.dtype, ("<i8", "S32")):
            if attribute.get_type() == (stored := h5t.py_create(dtype)) and attribute.shape == ():
                attribute.read(found := np.empty((), dtype), stored)
                return found.item()  # type: ignore[no-any-return]
        return None

    def dataset(self, name: str, kind: str) -> _OpenDataset:
        """Open a dataset that lies in this file. The last one stays open, with its unpacked chunk."""
        last = self._last_dataset
        if not last or (last.name, last.layout.kind) != (name, kind):
            dataset = h5d.open(self._group, self._own_name(name.encode()))
            if dataset.get_type() != hdf5_type(kind):
                raise ValueError(f"{name} does not hold {kind}")
            storage = dataset.get_create_plist()
            if storage.get_layout() == h5d.VIRTUAL or storage.get_external_count():
                raise ValueError(f"{name} is virtual or stored outside the file")
            last = self._last_dataset = _OpenDataset(name, Layout(kind, dataset.shape), dataset, storage)
        return last

    def _own_name(self, name: bytes) -> bytes:
        if b"/" in name or self._group.links.get_info(name).type != h5l.TYPE_HARD:
            raise ValueError(f"{name.decode(errors='replace')} is a link, and links are not followed")
        return name


def _check_storage(opened: _OpenDataset, file_size: int) -> None:
    """Check that the file holds all of a dataset, in a form that is safe for HDF5 to read."""
    name, layout, dataset, storage = opened
    itemsize, nbytes = layout.dtype.itemsize, layout.nbytes
    if not nbytes:
        return
    if storage.get_layout() != h5d.CHUNKED:
        if dataset.get_storage_size() != nbytes or nbytes > file_size:
            raise ValueError(f"the data of {name} is not in the file")
        return
    filters = [storage.get_filter(number) for number in range(storage.get_nfilters())]
    codes = [code for code, *_ in filters]
    # HDF5 would look for a plugin to run any other filter.
    if codes != [code for code in (h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE) if code in codes]:
        raise MendableError.by_repacking(f"{name} has other filters than shuffle and gzip")
    if h5z.FILTER_SHUFFLE in codes and filters[0][2] != (itemsize,):
        raise ValueError(f"{name} is shuffled by another size than that of its elements")
    chunk = storage.get_chunk()
    if (chunk_bytes := math.prod(chunk) * itemsize) > _MAX_CHUNK:
        raise MendableError.by_repacking(f"{name} has chunks of more than {_MAX_CHUNK >> 20} MiB")
    corners = [range(0, size, step) for size, step in zip(layout.shape, chunk, strict=True)]
    if math.prod(map(len, corners)) > file_size:
        raise ValueError(f"{name} has more chunks than the file holds")
    # HDF5 takes a chunk's size on trust. It reads beyond the end of a short one, and unpacks a long one without limit.
    for corner in product(*corners):
        skipped_filters, stored = dataset.read_direct_chunk(corner)
        size = _unpacked_size(stored, chunk_bytes + 1) if h5z.FILTER_DEFLATE in codes else len(stored)
        if skipped_filters or size != chunk_bytes:
            raise ValueError(f"a chunk of {name} does not unpack to its stated size")


def _unpacked_size(packed: bytes, limit: int) -> int | None:
    """Return the size of what a gzip stream holds, or None if it is broken or goes on beyond `limit`."""
    unpacker = zlib.decompressobj()
    try:
        size = len(unpacker.decompress(packed, limit))
    except zlib.error:
        return None
    return size if unpacker.eof and not unpacker.unused_data else None
