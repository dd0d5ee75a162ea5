"""Open a store and read its goldens. Stores arrive in pull requests, so nothing in one is trusted."""

import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Self

from xxhash import xxh3_128, xxh3_128_hexdigest

from snapshot.errors import StoreError
from snapshot.hardware.ids import is_id
from snapshot.store.hdf5 import MAX_RATIO, Hdf5File, MendableError
from snapshot.store.layout import MAX_RANK
from snapshot.store.long_double import ForeignLeaf, is_foreign
from snapshot.store.model import (
    FORMAT_VERSION,
    MAX_COMPRESSED_TEXT,
    MAX_INDEX,
    Golden,
    Key,
    Place,
    folder_of,
    local_name,
    store_path,
)
from snapshot.store.schema import ContainerEntry, DataEntry, Details, Index, check_encoded, check_leaves, parse
from snapshot.text import command_line, decode
from snapshot.values.steps import is_trace
from snapshot.values.stored_form import ENCODED, Array
from snapshot.values.tree import BLOCK, Leaf, Statistics, Value, container, value_of

LFS_POINTER = b"version https://git-lfs"

_RESTORE = "restore it from git, or delete it and run `snapshot update`"
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# The errors that h5py, json and our own checks raise on a damaged store.
_READ_ERRORS = (OSError, LookupError, RuntimeError, ValueError, TypeError, OverflowError, AttributeError, MemoryError)


class Store:
    """An open store. Opening reads the keys and digests; everything else is read when it is asked for."""

    def __init__(self, stream: IO[bytes], origin: str, advice: str = _RESTORE, path: Path | None = None) -> None:
        """Read the index from `stream`, which the store now owns and will close.

        `origin` names the store in messages, and `advice` says what to do if it is damaged.
        """
        self.origin = origin
        self._advice = advice
        self._counted_rows: set[int] = set()
        self._counted_size = 0
        self._file = Hdf5File(stream, path)
        try:
            self._check_signature(stream)
            self._read_index()
            self.release()
        except BaseException as error:
            self.close()
            if isinstance(error, _READ_ERRORS):
                raise self._unreadable(error) from None
            raise

    @classmethod
    def open(cls, path: Path, origin: str | None = None, advice: str = _RESTORE) -> Self:
        """Open a file. Its goldens can be read even after the store is closed, for as long as the file is unchanged."""
        origin = origin or str(path)
        try:
            if not path.is_file():  # Opening a pipe would hang.
                raise StoreError(f"{origin} is missing or is not a file; {advice}")
            stream = path.open("rb", buffering=0)
        except OSError as error:
            raise StoreError(f"cannot read {origin}: {error.strerror}; check its permissions") from None
        return cls(stream, origin, advice, path.absolute())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def release(self) -> None:
        """Leave nothing open in HDF5. The store can still be read, and keeps its file if that is replaced."""
        self._file.release()

    def __contains__(self, key: Key) -> bool:
        return key in self._rows

    def keys(self) -> list[Key]:
        return list(map(Key._make, self._rows))

    def digest(self, key: Key) -> str | None:
        row = self._rows.get(key)
        return None if row is None else self._index.goldens[row][3]

    def digests(self) -> dict[Key, str]:
        return {Key._make(entry[:3]): entry[3] for entry in self._index.goldens}

    def golden(self, key: Key) -> Golden:
        """Return a golden, whose leaves read their data when they are asked for it."""
        row = self._rows[key]
        try:
            details = parse(self._details[row], Details)
            leaves = [self._leaf(key, entry) for entry in details.entries()]
            check_leaves(leaves)
            value = value_of(leaves)._replace(samples=details.samples)
            if value.digest != self.digest(key):
                raise ValueError(f"the leaves of {key.test} {key.name} do not match its digest")
            self._count_size(row, value)
            return Golden(key, value, self._index.setups[details.setup], details.options)
        except _READ_ERRORS as error:
            raise self._unreadable(error) from None

    def goldens(self) -> list[Golden]:
        """Return all goldens, including those that this machine can only copy."""
        return [self.golden(key) for key in self.keys()]

    def damaged(self, cause: str) -> StoreError:
        return StoreError(f"{self.origin} is damaged: {cause}; {self._advice}")

    def _check_signature(self, stream: IO[bytes]) -> None:
        stream.seek(0)
        head = stream.read(len(LFS_POINTER))
        if head == LFS_POINTER:
            raise StoreError(f"{self.origin} is a Git LFS pointer, not the store itself; run `git lfs pull`")
        if not head.startswith(_SIGNATURE):
            raise ValueError("it is empty" if not head else "it is not an HDF5 file, or is cut short")

    def _read_index(self) -> None:
        version = self._file.attribute("format_version")
        if not isinstance(version, int) or version < 1:
            raise ValueError("it has no format version, so golden-snapshot did not write it")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{self.origin} has format version {version}, which is newer than version {FORMAT_VERSION} "
                "that this release reads; upgrade golden-snapshot"
            )
        self._index = index = parse(self._text("index"), Index)
        self._rows = {entry[:3]: row for row, entry in enumerate(index.goldens)}
        if len(self._rows) != len(index.goldens) or not is_id(index.hardware):
            raise ValueError("its index has a key twice, or no hardware id")
        self.pending = index.pending
        try:
            self.place = Place(local_name(index.file), index.hardware)
            os.fsencode(folder_of(self.place.file))
        except (StoreError, UnicodeError):
            raise ValueError(f"it names the test file {index.file!r}, outside the project") from None

    @cached_property
    def _details(self) -> list[str]:
        return self._text("details").split("\n")

    def _text(self, name: str) -> str:
        dataset = self._file.dataset(name, "bytes")
        if dataset.layout.length > MAX_INDEX:
            raise ValueError(f"its {name} is larger than {MAX_INDEX >> 30} GiB")
        self._check_text_size(dataset.layout.length)
        text = dataset.read(0, dataset.layout.length).tobytes()
        if xxh3_128_hexdigest(text).encode() != self._file.attribute(f"{name}_digest"):
            raise ValueError(f"its {name} does not match its digest")
        return decode(text)

    def _check_text_size(self, size: int) -> None:
        """Text is decoded whole, so a long one may not come out of a small file."""
        if size > max(MAX_COMPRESSED_TEXT, self._file.size):
            raise MendableError.by_repacking(f"it holds a compressed text of more than {MAX_COMPRESSED_TEXT >> 20} MiB")

    def _count_size(self, row: int, value: Value) -> None:
        """Count a value's size against the most that the file could hold.

        Otherwise leaves could share their data, and a small file could cost any amount of time and disk space.
        """
        if row in self._counted_rows:
            return
        # The identical leaves of a trace do share their data.
        size = sum({leaf.content: leaf.nbytes for leaf in value.leaves}.values()) if is_trace(value) else value.nbytes
        if self._counted_size + size > MAX_RATIO * self._file.size:
            raise ValueError("its index describes more data than the file holds")
        self._counted_rows.add(row)
        self._counted_size += size

    def _leaf(self, key: Key, entry: ContainerEntry | DataEntry) -> Leaf:
        if isinstance(entry, ContainerEntry):
            return container(entry.path, entry.kind, entry.shape, entry.order)
        damaged = partial(self._damaged_leaf, key, entry.path)
        source = FileSource(partial(self._read, key, entry), entry.length, entry.digest, damaged)
        statistics = Statistics(*entry.statistics) if entry.statistics else None
        leaf_type = ForeignLeaf if is_foreign(entry.kind) else Leaf
        leaf = leaf_type(entry.path, entry.kind, entry.shape, entry.length, entry.digest, source, statistics)
        if entry.kind in ENCODED and entry.kind != "bytes":
            self._check_text_size(entry.length)
            return leaf._replace(source=_EncodedSource(leaf, damaged))
        return leaf

    def _read(self, key: Key, entry: DataEntry, start: int, stop: int) -> Array:
        shape = (entry.length,) if entry.kind in ENCODED or len(entry.shape) > MAX_RANK else entry.shape
        try:
            dataset = self._file.dataset(entry.dataset, entry.kind)
            found = dataset.layout.shape
            if not (found == shape if entry.row is None else found[1:] == shape and entry.row < found[0]):
                raise ValueError(f"{entry.dataset} does not have the shape that the index gives")
            first = (entry.row or 0) * entry.length
            return dataset.read(first + start, first + stop)
        except MendableError as error:
            raise self._unreadable(error) from None
        except _READ_ERRORS as error:
            raise self._damaged_leaf(key, entry.path, f"cannot be read, since {_cause(error)}") from None

    def _damaged_leaf(self, key: Key, path: str, cause: str) -> StoreError:
        what = f"{key.test} {key.name} {path}".rstrip()
        return self.damaged(f"the data of {what} {cause}")

    def _unreadable(self, error: Exception) -> StoreError:
        if isinstance(error, MendableError):
            return StoreError(f"cannot read {self.origin}: {error}")
        if isinstance(error, MemoryError):
            return self.damaged("its index does not fit in memory")
        return self.damaged(_cause(error))


def _cause(error: Exception) -> str:
    if "truncated file" in str(error):
        return "it is cut short"
    if type(error) is ValueError:
        return str(error)
    found = re.search(r"\((.+)\)", str(error))  # HDF5 puts its reason in brackets.
    return f"its structure is broken ({found[1] if found else str(error) or type(error).__name__})"


def open_store(goldens: Path, path: Path) -> Store:
    """Open one of the project's stores. Refuse it if its contents do not belong at this path."""
    origin = path.relative_to(goldens.parent).as_posix()
    store = Store.open(path, origin)
    if store_path(goldens, store.place) != path or store.pending is not None:
        store.close()
        held = "pending values" if store.pending else "the goldens"
        advice = _RESTORE
        if store.pending is None and store.place.hardware == path.stem:
            renamed = f"{path.parent.relative_to(goldens).as_posix()}.py"
            command = command_line("snapshot", "move", store.place.file, renamed)
            advice = f"if the test file was renamed, run `{command}`; else {_RESTORE}"
        raise StoreError(
            f"{origin} holds {held} of {store.place.file} on {store.place.hardware}, which belong elsewhere; {advice}"
        )
    return store


class FileSource:
    """The data of a leaf that lies in a file, where it may have been damaged."""

    __slots__ = ("_damaged", "_digest", "_length", "_read")

    def __init__(
        self, read: Callable[[int, int], Array], length: int, digest: str, damaged: Callable[[str], StoreError]
    ) -> None:
        self._read = read
        self._length = length
        self._digest = digest
        self._damaged = damaged

    def read(self, start: int, stop: int) -> Array:
        block = self._read(start, stop)
        return block if block.flags.owndata else block.copy()  # A view would keep all that it views in memory.

    def blocks(self) -> Iterator[Array]:
        hasher = xxh3_128()
        for start in range(0, self._length or 1, BLOCK):  # Even an empty leaf must have its dataset and its digest.
            stop = min(start + BLOCK, self._length)
            block = self._read(start, stop)
            hasher.update(block)  # type: ignore[arg-type]
            if stop == self._length and hasher.hexdigest() != self._digest:
                raise self._damaged("does not match its digest")
            if block.size:
                yield block


class _EncodedSource:
    """The data of text or large integers. It is decoded once before use, since a digest cannot show it to be valid."""

    __slots__ = ("_damaged", "_is_checked", "_leaf")

    def __init__(self, leaf: Leaf, damaged: Callable[[str], StoreError]) -> None:
        self._leaf = leaf
        self._damaged = damaged
        self._is_checked = False

    def read(self, start: int, stop: int) -> Array:
        return self._leaf.source.read(start, stop)

    def blocks(self) -> Iterator[Array]:
        if not self._is_checked:
            try:
                check_encoded(self._leaf)
            except (ValueError, TypeError, RecursionError):
                raise self._damaged("cannot be decoded") from None
            self._is_checked = True
        return self._leaf.source.blocks()
