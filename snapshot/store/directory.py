"""The directory that follows a store's HDF5 data. It says again where each dataset lies.

With it a store is read without h5py, whose import takes longer than checking a thousand identical values. Other
programs pass over it, and HDF5 cuts it off when it changes the file. A store that has none is read through hdf5.py.
"""

import io
import json
from collections.abc import Mapping
from typing import IO, TYPE_CHECKING, Any, Protocol

from xxhash import xxh3_128_hexdigest

from snapshot.store.model import MAX_INDEX, check_types
from snapshot.text import to_json

if TYPE_CHECKING:
    from snapshot.store.layout import Layout, Packing

SUPERBLOCK = 48  # The size of HDF5's header.
# Where that header holds its own version and, in version 2, the address at which HDF5's data ends.
_VERSION, _END_OF_HDF5 = slice(8, 9), slice(28, 36)
_DIGEST = 32


class Structure(Protocol):
    """Says what a store holds, and where. If it is damaged, its methods raise one of the reader's READ_ERRORS."""

    def attribute(self, name: str, kinds: str) -> Any:
        """Return a scalar attribute, or None if it is missing, not a scalar, or not of one of numpy's `kinds`."""

    def locate(self, name: str, kind: str) -> tuple[int, tuple[int, ...]]:
        """Return the offset and the dimensions of a dataset that is not compressed."""

    def is_shuffled(self, name: str, layout: "Layout") -> bool:
        """Check that a dataset is compressed in the way that we write it, and return whether it is shuffled."""

    def close(self) -> None: ...


class Directory:
    def __init__(self, text: bytes) -> None:
        found = json.loads(text)
        self.attributes: dict[str, Any] = found["attributes"]
        # Each has its kind and dimensions, and then its offset or, if it is compressed, whether it is shuffled.
        self.contiguous: dict[str, list[Any]] = found["contiguous"]
        self.compressed: dict[str, list[Any]] = found["compressed"]

    def attribute(self, name: str, kinds: str) -> Any:
        found = self.attributes.get(name)
        if "S" in kinds:
            return found.encode() if type(found) is str else None
        return found if type(found) is int else None

    def locate(self, name: str, kind: str) -> tuple[int, tuple[int, ...]]:
        dimensions, offset = _entry(self.contiguous, name, kind)
        check_types(int, [dimensions, [offset]])
        if min([offset, *dimensions]) < 0:
            raise ValueError(f"the data of {name} is not in the file")
        return offset, dimensions

    def is_shuffled(self, name: str, layout: "Layout") -> bool:
        dimensions, shuffle = _entry(self.compressed, name, layout.kind)
        if dimensions != layout.dimensions:
            raise ValueError(f"{name} does not have the shape that the index gives")
        return bool(shuffle)

    def close(self) -> None:
        pass


def _entry(datasets: Mapping[str, list[Any]], name: str, kind: str) -> tuple[tuple[int, ...], Any]:
    if name not in datasets or datasets[name][0] != kind:
        raise ValueError(f"its directory has no such dataset of {kind} as {name}")
    _, dimensions, last = datasets[name]
    return tuple(dimensions), last


def read_directory(stream: IO[bytes]) -> Directory | None:
    """Return the directory, or None if the file has none."""
    stream.seek(0)
    header = stream.read(SUPERBLOCK)
    start, size = int.from_bytes(header[_END_OF_HDF5], "little"), stream.seek(0, io.SEEK_END)
    if header[_VERSION] != b"\2" or start >= size:
        return None
    stream.seek(start)
    digest, text = stream.read(_DIGEST), stream.read(min(size - start, MAX_INDEX))
    if not digest[:1].isalnum():  # It is only padding, which HDF5 allows.
        return None
    if digest != xxh3_128_hexdigest(header + text).encode():
        raise ValueError("it is cut short, or its directory does not match its digest")
    return Directory(text)


def directory_bytes(
    header: bytes,
    attributes: Mapping[str, int | str],
    datasets: Mapping[str, "Layout"],
    packings: Mapping[str, "Packing"],
    offsets: Mapping[str, list[int]],
) -> bytes:
    """Return the directory of the HDF5 file that starts with `header`."""
    contiguous, compressed = {}, {}
    for name, layout in datasets.items():
        if name in packings:
            compressed[name] = layout.kind, layout.dimensions, packings[name].shuffle
        else:
            contiguous[name] = layout.kind, layout.dimensions, offsets[name][0]
    text = to_json({"attributes": attributes, "contiguous": contiguous, "compressed": compressed})
    return xxh3_128_hexdigest(header + text).encode() + text
