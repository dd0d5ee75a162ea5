"""The HDF5 container: datasets in the root group, and a few attributes.

HDF5 only lays out and parses the file's structure. We read and write the datasets' bytes ourselves, at the offsets that
it reports. So the bytes are never converted, a flat range of any array takes one read, and a full disk is a plain
OSError. Nothing outside the file can be read either, since links and external datasets have no offset.

HDF5's own index of a compressed dataset's chunks is written for other programs, and never read here: it is a tree
without checksums, which a damaged file could turn into a loop. We read a plain table of the chunks instead.
"""

import io
from collections.abc import Mapping
from contextlib import closing
from functools import cache
from itertools import product
from typing import IO, Any

import h5py
import numpy as np
from h5py import h5d, h5f, h5l, h5p, h5s, h5t, h5z

from snapshot.store.chunks import LEVEL
from snapshot.store.directory import SUPERBLOCK, directory_bytes, read_directory
from snapshot.store.layout import Layout, Packing
from snapshot.store.long_double import bit_fields, element_dtype, is_foreign
from snapshot.store.sparse_file import SparseFile


@cache
def _type_of(kind: str) -> Any:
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


def lay_out(
    out: IO[bytes], attributes: Mapping[str, int | str], datasets: Mapping[str, Layout], packings: Mapping[str, Packing]
) -> dict[str, list[int]]:
    """Write everything in a file except its datasets' bytes. Return the offset of each dataset, or of its chunks."""
    structure = SparseFile()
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
        for name, attribute in attributes.items():
            file.attrs[name] = np.bytes_(attribute) if isinstance(attribute, str) else np.int64(attribute)
        for name, layout in datasets.items():
            if name in packings:
                offsets[name] = _lay_out_chunks(file, name, layout, packings[name])
            else:
                dataset = _create(file, name, layout, storage)
                offsets[name] = [dataset.get_offset() if layout.nbytes else 0]
    structure.seek(0)
    directory = directory_bytes(structure.read(SUPERBLOCK), attributes, datasets, packings, offsets)
    structure.seek(0, io.SEEK_END)
    structure.write(directory)
    structure.copy_to(out)
    return offsets


def _create(file: h5py.File, name: str, layout: Layout, storage: Any) -> Any:
    return h5d.create(file.id, name.encode(), _type_of(layout.kind), h5s.create_simple(layout.dimensions), dcpl=storage)


def _lay_out_chunks(file: h5py.File, name: str, layout: Layout, packing: Packing) -> list[int]:
    """Reserve room for each chunk by writing zeros, which the sparse file does not keep."""
    storage = h5p.create(h5p.DATASET_CREATE)
    storage.set_obj_track_times(False)
    storage.set_chunk(layout.grid.shape)
    if packing.shuffle:
        storage.set_shuffle()
    storage.set_deflate(LEVEL)
    dataset = _create(file, name, layout, storage)
    corners = product(*(range(0, size, step) for size, step in zip(layout.dimensions, layout.grid.shape, strict=True)))
    for corner, size in zip(corners, packing.sizes, strict=True):
        dataset.write_direct_chunk(corner, bytes(size))
    offsets: list[int] = []
    dataset.chunk_iter(lambda chunk: offsets.append(chunk.byte_offset))
    return offsets


class Container:
    """The Structure of a store, as HDF5 parses it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._file = h5py.File(stream, "r")

    def close(self) -> None:
        self._file.close()

    def attribute(self, name: str, kinds: str) -> Any:
        attributes = self._file.attrs
        if name not in attributes:
            return None
        found = attributes.get_id(name)
        return np.asarray(attributes[name]).item() if found.shape == () and found.dtype.kind in kinds else None

    def locate(self, name: str, kind: str) -> tuple[int, tuple[int, ...]]:
        dataset = self._open(name, kind, h5d.CONTIGUOUS)
        offset = dataset.get_offset() if all(dataset.shape) else 0
        if offset is None:
            raise ValueError(f"the data of {name} is not in the file")
        return offset, dataset.shape

    def is_shuffled(self, name: str, layout: Layout) -> bool:
        dataset = self._open(name, layout.kind, h5d.CHUNKED)
        storage = dataset.get_create_plist()
        if dataset.shape != layout.dimensions or storage.get_chunk() != layout.grid.shape:
            raise ValueError(f"{name} does not have the shape that the index gives")
        filters = [storage.get_filter(number)[0] for number in range(storage.get_nfilters())]
        if filters not in ([h5z.FILTER_DEFLATE], [h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE]):
            raise ValueError(f"{name} has other filters than shuffle and gzip")
        return h5z.FILTER_SHUFFLE in filters

    def _open(self, name: str, kind: str, expected: int) -> Any:
        if "/" in name or self._file.id.links.get_info(name.encode()).type != h5l.TYPE_HARD:
            raise ValueError(f"{name} is a link, and links are not followed")
        dataset = h5d.open(self._file.id, name.encode())
        storage = dataset.get_create_plist()
        if storage.get_layout() != expected or storage.get_external_count():
            other = "chunked" if expected == h5d.CONTIGUOUS else "not compressed"
            raise ValueError(f"{name} is {other}, virtual or stored outside the file")
        if dataset.get_type() != _type_of(kind):
            raise ValueError(f"{name} does not hold {kind}")
        return dataset


def check_directory(stream: IO[bytes]) -> None:
    """Check that a store's directory, if it has one, says what HDF5's own structure does."""
    if not (directory := read_directory(stream)):
        return
    with closing(Container(stream)) as container:
        pairs = [
            (name, *(one.attribute(name, "iu" if name == "format_version" else "S") for one in (directory, container)))
            for name in directory.attributes
        ]
        for name, (kind, _, _) in directory.contiguous.items():
            pairs.append((name, directory.locate(name, kind), container.locate(name, kind)))
        for name, (kind, dimensions, shuffle) in directory.compressed.items():
            pairs.append((name, shuffle, container.is_shuffled(name, Layout(kind, tuple(dimensions)))))
    for name, listed, found in pairs:
        if listed != found:
            raise ValueError(f"its directory and its HDF5 structure disagree about {name}")
