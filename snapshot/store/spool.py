"""Copies of a test's values, taken at the call, so that changing a value later changes nothing."""

import io
import tempfile
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import IO

from snapshot.errors import StoreError
from snapshot.store.source import FileSource
from snapshot.values.stored_form import BYTE
from snapshot.values.tree import CONTAINERS, Leaf, MemorySource, Source, Value

IN_MEMORY = 4 << 20

_TINY = 512  # bytes; no more than a leaf takes anyway
_PLAIN = frozenset({"float16", "float32", "float64", "int32", "int64"})  # kinds that are stored as they are


class Spool:
    """In memory while it is small, then a temporary file that has no name and so cannot be left behind."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115

    def keep(self, value: Value) -> Value:
        try:
            kept = Value(tuple(map(self._keep, value.leaves)), value.digest)
            self._file.flush()
        except OSError as error:
            raise StoreError(f"cannot write to {tempfile.gettempdir()}: {error.strerror}") from None
        return kept

    def _keep(self, leaf: Leaf) -> Leaf:
        if leaf.kind in CONTAINERS:
            return leaf
        if leaf.nbytes <= _TINY and leaf.kind in _PLAIN:  # a copy is several times quicker than the file
            source: Source = MemorySource(leaf.kind, leaf.source.read(0, leaf.length).copy())
            return Leaf(leaf.path, leaf.kind, leaf.shape, leaf.length, leaf.digest, source)
        offset = self._file.seek(0, io.SEEK_END)
        for block in leaf.source.blocks():
            self._file.write(block.view(BYTE).data)
        source = FileSource(self, partial(int, offset), leaf.kind, leaf.length, leaf.digest, leaf.path or "it")
        return Leaf(leaf.path, leaf.kind, leaf.shape, leaf.length, leaf.digest, source)

    def stream(self) -> AbstractContextManager[IO[bytes]]:
        return nullcontext(self._file)

    def damaged(self, cause: str) -> StoreError:
        return StoreError(f"a value changed while it was being checked ({cause}); check a copy of it")

    def close(self) -> None:
        with suppress(OSError):  # what a full disk kept it from flushing is of no use now
            self._file.close()
