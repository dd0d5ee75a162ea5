"""Copy a test's values at the time of the check, so that the test can safely modify them afterwards."""

import io
import tempfile
import threading
from contextlib import suppress
from functools import partial

import numpy as np

from snapshot.errors import StoreError
from snapshot.store.long_double import element_dtype
from snapshot.store.reader import FileSource
from snapshot.values.stored_form import BYTE, Array
from snapshot.values.tree import CONTAINERS, Leaf, MemorySource, Source, Value

IN_MEMORY = 4 << 20

_TINY = 512  # In bytes. A Leaf object takes about this much memory anyway.
_PLAIN = frozenset({"float16", "float32", "float64", "int32", "int64"})  # These kinds are stored unconverted.


class Spool:
    """Holds copies in memory while they are small, then in an unnamed temporary file that cannot be left behind."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()  # The file has one position, and a test may check values in several threads.

    def keep(self, value: Value) -> Value:
        try:
            return value._replace(leaves=tuple(map(self._keep, value.leaves)))
        except OSError as error:
            raise StoreError(f"cannot write to {tempfile.gettempdir()}: {error.strerror}") from None

    def _keep(self, leaf: Leaf) -> Leaf:
        if leaf.kind in CONTAINERS:
            return leaf
        if leaf.kind in _PLAIN and leaf.nbytes <= _TINY:  # A copy is several times quicker than the file.
            source: Source = MemorySource(leaf.kind, leaf.source.read(0, leaf.length).copy())
            return Leaf(leaf.path, leaf.kind, leaf.shape, leaf.length, leaf.digest, source)
        with self._lock:
            offset = self._file.seek(0, io.SEEK_END)
        for block in leaf.source.blocks():
            with self._lock:
                self._file.seek(0, io.SEEK_END)  # The block may have been read from this very file.
                self._file.write(block.view(BYTE).data)
        self._file.flush()
        read = partial(self._read, offset, element_dtype(leaf.kind))
        source = FileSource(read, leaf.length, leaf.digest, partial(_changed, leaf.path or "it"))
        return Leaf(leaf.path, leaf.kind, leaf.shape, leaf.length, leaf.digest, source)

    def _read(self, offset: int, dtype: np.dtype[np.generic], start: int, stop: int) -> Array:
        block = np.empty(stop - start, dtype)
        try:
            with self._lock:
                self._file.seek(offset + start * dtype.itemsize)
                self._file.readinto(block)  # type: ignore[arg-type]
        except OSError as error:
            raise StoreError(f"cannot read from {tempfile.gettempdir()}: {error.strerror}") from None
        return block

    def close(self) -> None:
        with suppress(OSError):  # Flushing may fail on a full disk, but the data is no longer needed.
            self._file.close()


def _changed(what: str, cause: str) -> StoreError:
    return StoreError(f"a value changed while it was being checked (the data of {what} {cause}); check a copy of it")
