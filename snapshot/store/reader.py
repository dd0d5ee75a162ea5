"""Read a store. Stores arrive in pull requests, so nothing in one is trusted."""

import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from xxhash import xxh3_128_hexdigest

from snapshot.errors import StoreError
from snapshot.hardware.ids import is_id
from snapshot.store.compressed import Chunks, CompressedSource, check_packed
from snapshot.store.file_names import local_name
from snapshot.store.hdf5 import Container, Layout, table_of
from snapshot.store.long_double import ForeignLeaf, is_foreign
from snapshot.store.model import FORMAT_VERSION, Golden, Key, Place, folder_of, store_path
from snapshot.store.schema import MAX_INDEX, check_leaves, check_options, check_types
from snapshot.store.source import EncodedSource, FileSource
from snapshot.text import command_line, decode
from snapshot.values.steps import is_trace
from snapshot.values.stored_form import ENCODED
from snapshot.values.tree import CONTAINERS, MAX_BYTES, Leaf, Statistics, Value, container, value_of

LFS_POINTER = b"version https://git-lfs"
RESTORE = "restore it from git, or delete it and run `snapshot update`"

_PACKED = 8  # Where the entry of a compressed leaf has its packed size.
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# The errors that h5py, json and our own unpacking raise on a damaged store.
_READ_ERRORS = (OSError, LookupError, RuntimeError, ValueError, TypeError, OverflowError, AttributeError, MemoryError)


class Store:
    """An open store. Opening reads the keys and digests; everything else is read when it is asked for."""

    def __init__(self, stream: IO[bytes], origin: str, advice: str = RESTORE) -> None:
        """Read the index from `stream`, which the store now owns and will close.

        `origin` names the store in messages, and `advice` says what to do if it is damaged.
        """
        self.origin = origin
        self._advice = advice
        self._stream = stream
        self._path: Path | None = None
        self._container: Container | None = None
        self._located: dict[tuple[str, str], tuple[int, tuple[int, ...]]] = {}
        self._chunked: dict[tuple[str, Layout, int], Chunks] = {}
        self._rows_read: set[int] = set()
        self._bytes_left = stream.seek(0, io.SEEK_END)
        try:
            with self._reporting_damage():
                self._read_index()
        except BaseException:
            self.close()
            raise

    @classmethod
    def open(cls, path: Path, origin: str | None = None, advice: str = RESTORE) -> Self:
        origin = origin or str(path)
        try:
            if not path.is_file():  # Opening a pipe would hang.
                raise StoreError(f"{origin} is missing or is not a file; {advice}")
            stream = path.open("rb")
        except OSError as error:
            raise StoreError(f"cannot read {origin}: {error.strerror}; check its permissions") from None
        store = cls(stream, origin, advice)
        store._path = path
        return store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._container:
            self._container.close()
            self._container = None
        self._stream.close()

    def __contains__(self, key: Key) -> bool:
        return key in self._rows

    def keys(self) -> list[Key]:
        return [Key(*key) for key in self._rows]

    def digest(self, key: Key) -> str | None:
        row = self._rows.get(key)
        return None if row is None else self._digests[row]

    def golden(self, key: Key) -> Golden:
        row = self._rows[key]
        try:
            details = json.loads(self._details[row])
            leaves = [self._leaf(key, entry) for entry in details["leaves"]]
            check_leaves(leaves)
            value = value_of(leaves, is_of_format_1="format" not in details)
            if value.digest != self._digests[row]:
                raise ValueError(f"the leaves of {key.test} {key.name} do not match its digest")
            self._count_bytes(row, value, details["leaves"])
            options = tuple(map(dict, details["options"]))
            if options:
                check_options(options)
            return Golden(key, value, self._setups[details["setup"]], options)
        except _READ_ERRORS as error:
            raise self.damaged(_cause(error)) from None

    def goldens(self) -> list[Golden]:
        """Return all goldens, including those that this machine can only copy."""
        return [self.golden(key) for key in self.keys()]

    def detached(self, key: Key) -> Golden:
        """Return a golden that can still be read after the store is closed, by opening its path for each read."""
        golden = self.golden(key)
        for leaf in golden.value.leaves:
            leaf.source.read(0, 0)  # This finds the leaf's offset, which needs the store to be open.
        return golden

    def stream(self) -> AbstractContextManager[IO[bytes]]:
        return self._path.open("rb") if self._stream.closed and self._path else nullcontext(self._stream)

    def damaged(self, cause: str) -> StoreError:
        return StoreError(f"{self.origin} is damaged: {cause}; {self._advice}")

    def _count_bytes(self, row: int, value: Value, entries: list[list[Any]]) -> None:
        """Count a value's size against the size of the file.

        Otherwise leaves could share their data, and a small file could cost any amount of time and disk space.
        """
        if row in self._rows_read:
            return
        unpacked, sizes = 0, []
        for leaf, entry in zip(value.leaves, entries, strict=True):
            unpacked += (nbytes := leaf.nbytes)
            sizes.append(entry[_PACKED] if len(entry) > _PACKED else nbytes)
        if unpacked > MAX_BYTES:
            raise ValueError(f"a value in it is larger than {MAX_BYTES >> 30} GiB")
        if is_trace(value):  # Its identical leaves share their data.
            sizes = [size for _, size in {(leaf.content, size) for leaf, size in zip(value.leaves, sizes, strict=True)}]
        if (nbytes := sum(sizes)) > self._bytes_left:
            raise ValueError("its index describes more data than the file holds")
        self._bytes_left -= nbytes
        self._rows_read.add(row)

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except _READ_ERRORS as error:
            raise self.damaged(_cause(error)) from None

    def _read_index(self) -> None:
        self._stream.seek(0)
        head = self._stream.read(len(LFS_POINTER))
        if head == LFS_POINTER:
            raise StoreError(f"{self.origin} is a Git LFS pointer, not the store itself; run `git lfs pull`")
        if not head.startswith(_SIGNATURE):
            raise ValueError("it is empty" if not head else "it is not an HDF5 file, or is cut short")
        self._container = Container(self._stream)
        version = self._container.attribute("format_version", "iu")
        if not version or version < 0:
            raise ValueError("it has no format version, so golden-snapshot did not write it")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{self.origin} has format version {version}, which is newer than version {FORMAT_VERSION} "
                "that this release reads; upgrade golden-snapshot"
            )
        index = json.loads(self._text("index"))
        self.place = Place(index["file"], index["hardware"])
        self.pending: Any = index.get("pending")
        self._setups: list[dict[str, str]] = index["setups"]
        entries = index["goldens"]
        check_types(str, [self.place, *entries, *(setup.values() for setup in self._setups)])
        self._rows = {(test, name, dtype): row for row, (test, name, dtype, _) in enumerate(entries)}
        self._digests: list[str] = [entry[3] for entry in entries]
        if len(self._rows) != len(entries) or not is_id(self.place.hardware):
            raise ValueError("its index has a key twice, or no hardware id")
        try:
            self.place = self.place._replace(file=local_name(self.place.file))
            os.fsencode(folder_of(self.place.file))
        except (StoreError, UnicodeError):
            raise ValueError(f"it names the test file {self.place.file!r}, outside the project") from None

    @cached_property
    def _details(self) -> list[str]:
        return decode(self._text("details")).split("\n")

    def _text(self, name: str) -> bytes:
        offset, (length,) = self._locate(name, "bytes")
        if length > MAX_INDEX:
            raise ValueError(f"its {name} is larger than {MAX_INDEX >> 30} GiB")
        self._stream.seek(offset)
        text = self._stream.read(length)
        if xxh3_128_hexdigest(text).encode() != self._open_container().attribute(f"{name}_digest", "S"):
            raise ValueError(f"its {name} does not match its digest")
        return text

    def _open_container(self) -> Container:
        assert self._container, f"{self.origin} has been closed"
        return self._container

    def _locate(self, name: str, kind: str) -> tuple[int, tuple[int, ...]]:
        if (name, kind) not in self._located:
            self._located[name, kind] = self._open_container().locate(name, kind)
        return self._located[name, kind]

    def _leaf(self, key: Key, entry: list[Any]) -> Leaf:
        path, kind, shape, *data = entry
        if kind in CONTAINERS:
            return container(path, kind, tuple(shape), *map(tuple, data))
        length, digest, dataset, row, statistics, *packed = data
        shape = tuple(shape)
        layout = Layout(kind, (length,) if kind in ENCODED else shape)
        what = f"{key.test} {key.name} {path}".rstrip()
        if packed:
            check_packed(layout, row, *packed)
            chunks = partial(self._chunks, dataset, layout, *packed)
            source: FileSource = CompressedSource(self, chunks, kind, length, digest, what)
        else:
            source = FileSource(self, partial(self._offset, dataset, row, layout), kind, length, digest, what)
        statistics = None if statistics is None else Statistics(*statistics)
        leaf = (ForeignLeaf if is_foreign(kind) else Leaf)(path, kind, shape, length, digest, source, statistics)
        return leaf._replace(source=EncodedSource(self, leaf, what)) if kind in ENCODED and kind != "bytes" else leaf

    def _offset(self, dataset: str, row: int | None, layout: Layout) -> int:
        try:
            offset, found = self._locate(dataset, layout.kind)
            if row is None and found == layout.dimensions:
                return offset
            if type(row) is int and 0 <= row < found[0] and found[1:] == layout.shape:
                return offset + row * layout.nbytes
            raise ValueError(f"{dataset} does not have the shape that the index gives")
        except _READ_ERRORS as error:
            raise self.damaged(_cause(error)) from None

    def _chunks(self, dataset: str, layout: Layout, packed: int) -> Chunks:
        if (dataset, layout, packed) not in self._chunked:
            with self._reporting_damage():
                shuffle = self._open_container().is_shuffled(dataset, layout)
                name, table_layout = table_of(dataset, layout)
                self._stream.seek(self._offset(name, None, table_layout))
                table = np.frombuffer(self._stream.read(table_layout.nbytes), "<i8").reshape(table_layout.shape)
                chunks = Chunks(layout.grid, shuffle, table)
                chunks.check(dataset, packed, self._stream.seek(0, io.SEEK_END))
            self._chunked[dataset, layout, packed] = chunks
        return self._chunked[dataset, layout, packed]


def _cause(error: Exception) -> str:
    if "truncated file" in str(error):
        return "it is cut short"
    if isinstance(error, MemoryError):
        return "its index does not fit in memory"
    if type(error) is ValueError:
        return str(error)
    found = re.search(r"\((.+)\)", str(error))  # HDF5 puts its reason in brackets.
    return f"its structure cannot be read ({found[1] if found else error})"


def open_store(goldens: Path, path: Path) -> Store:
    """Open one of the project's stores. Refuse it if its contents do not belong at this path."""
    origin = path.relative_to(goldens.parent).as_posix()
    store = Store.open(path, origin)
    if store_path(goldens, store.place) != path or store.pending is not None:
        store.close()
        held = "pending values" if store.pending else "the goldens"
        advice = RESTORE
        if store.pending is None and store.place.hardware == path.stem:
            renamed = f"{path.parent.relative_to(goldens).as_posix()}.py"
            command = command_line("snapshot", "move", store.place.file, renamed)
            advice = f"if the test file was renamed, run `{command}`; else {RESTORE}"
        raise StoreError(
            f"{origin} holds {held} of {store.place.file} on {store.place.hardware}, which belong elsewhere; {advice}"
        )
    return store
