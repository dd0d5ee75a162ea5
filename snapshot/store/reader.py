"""Open a store and read its index. Stores arrive in pull requests, so nothing in one is trusted."""

import io
import json
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

from xxhash import xxh3_128_hexdigest

from snapshot.errors import StoreError
from snapshot.hardware.ids import is_id
from snapshot.store.directory import Structure, read_directory
from snapshot.store.model import (
    FORMAT_VERSION,
    MAX_INDEX,
    Golden,
    Key,
    Place,
    check_types,
    folder_of,
    local_name,
    store_path,
)
from snapshot.text import command_line, decode
from snapshot.values.stored_form import Array

if TYPE_CHECKING:
    from snapshot.store.details import Details

LFS_POINTER = b"version https://git-lfs"
RESTORE = "restore it from git, or delete it and run `snapshot update`"
# The errors that h5py, json and our own unpacking raise on a damaged store.
READ_ERRORS = (OSError, LookupError, RuntimeError, ValueError, TypeError, OverflowError, AttributeError, MemoryError)

_SIGNATURE = b"\x89HDF\r\n\x1a\n"


class Store:
    """An open store. Opening reads the keys and digests; everything else is read when it is asked for."""

    def __init__(self, stream: IO[bytes], origin: str, advice: str = RESTORE) -> None:
        """Read the index from `stream`, which the store now owns and will close.

        `origin` names the store in messages, and `advice` says what to do if it is damaged.
        """
        self.origin = origin
        self._advice = advice
        self._stream = stream
        self._lock = threading.Lock()  # The stream has one position, and large leaves are read in another thread.
        self._path: Path | None = None
        self._structure: Structure | None = None
        self.size = stream.seek(0, io.SEEK_END)
        try:
            self._read_index()
        except BaseException as error:
            self.close()
            if isinstance(error, READ_ERRORS):
                raise self.unreadable(error) from None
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
        with self._lock:
            if self._structure:
                self._structure.close()
                self._structure = None
            self._stream.close()

    def __contains__(self, key: Key) -> bool:
        return key in self._rows

    def keys(self) -> list[Key]:
        return list(map(Key._make, self._rows))

    def digest(self, key: Key) -> str | None:
        row = self._rows.get(key)
        return None if row is None else self._digests[row]

    def golden(self, key: Key) -> Golden:
        row = self._rows[key]
        try:
            return self._details.golden(key, row, self._digests[row])
        except READ_ERRORS as error:
            raise self.unreadable(error) from None

    def goldens(self) -> list[Golden]:
        """Return all goldens, including those that this machine can only copy."""
        return [self.golden(key) for key in self.keys()]

    def detached(self, key: Key) -> Golden:
        """Return a golden that can still be read after the store is closed, by opening its path for each read."""
        golden = self.golden(key)
        for leaf in golden.value.leaves:
            leaf.source.read(0, 0)  # This finds the leaf's offset, which needs the store to be open.
        return golden

    def check_structure(self) -> None:
        """Check that HDF5's own structure, which other programs read, says what the directory does."""
        from snapshot.store.hdf5 import check_directory

        try:
            with self._lock:
                check_directory(self._stream)
        except READ_ERRORS as error:
            raise self.unreadable(error) from None

    @contextmanager
    def structure(self) -> Iterator[Structure]:
        with self._lock:
            assert self._structure, f"{self.origin} has been closed"
            yield self._structure

    def read_into(self, block: Array, offset: int) -> int:
        with self._lock:
            if self._stream.closed and self._path:
                with self._path.open("rb") as stream:
                    stream.seek(offset)
                    return stream.readinto(block)  # type: ignore[arg-type]
            self._stream.seek(offset)
            return self._stream.readinto(block)  # type: ignore[attr-defined,no-any-return]

    def damaged(self, cause: str) -> StoreError:
        return StoreError(f"{self.origin} is damaged: {cause}; {self._advice}")

    def unreadable(self, error: Exception) -> StoreError:
        """Return the error for a store whose reading raised one of READ_ERRORS."""
        return self.damaged(_cause(error))

    def _read_index(self) -> None:
        self._stream.seek(0)
        head = self._stream.read(len(LFS_POINTER))
        if head == LFS_POINTER:
            raise StoreError(f"{self.origin} is a Git LFS pointer, not the store itself; run `git lfs pull`")
        if not head.startswith(_SIGNATURE):
            raise ValueError("it is empty" if not head else "it is not an HDF5 file, or is cut short")
        self._structure = read_directory(self._stream) or _parse_hdf5(self._stream)
        version = self._structure.attribute("format_version", "iu")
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
    def _details(self) -> "Details":
        from snapshot.store.details import Details

        return Details(self, decode(self._text("details")).split("\n"), self._setups)

    def _text(self, name: str) -> bytes:
        with self.structure() as structure:
            offset, (length,) = structure.locate(name, "bytes")
            if length > MAX_INDEX:
                raise ValueError(f"its {name} is larger than {MAX_INDEX >> 30} GiB")
            self._stream.seek(offset)
            text = self._stream.read(length)
            if xxh3_128_hexdigest(text).encode() != structure.attribute(f"{name}_digest", "S"):
                raise ValueError(f"its {name} does not match its digest")
        return text


def _parse_hdf5(stream: IO[bytes]) -> Structure:
    from snapshot.store.hdf5 import Container

    return Container(stream)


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
