"""Read a leaf's data from a file."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from xxhash import xxh3_128

from snapshot.errors import StoreError
from snapshot.store.long_double import element_dtype
from snapshot.store.schema import check_encoded
from snapshot.values.stored_form import Array
from snapshot.values.tree import BLOCK, Leaf, Source

_SLAB = 2 << 20  # In bytes. It is a whole number of blocks of any dtype.
_READ_AHEAD_FROM = 4 * _SLAB


class Holder(Protocol):
    """The file that holds the data."""

    def read_into(self, block: Array, offset: int) -> int:
        """Fill a block from the file, and return the number of bytes that were there. Any thread may call it."""

    def damaged(self, cause: str) -> StoreError: ...


class FileSource:
    __slots__ = ("_digest", "_dtype", "_holder", "_length", "_offset", "_what")

    def __init__(
        self, holder: Holder, offset: Callable[[], int], kind: str, length: int, digest: str, what: str
    ) -> None:
        """`offset` is not called until the first read, since finding it can cost more than the verdict."""
        self._holder = holder
        self._offset = offset
        self._dtype = element_dtype(kind)
        self._length = length
        self._digest = digest
        self._what = what

    def read(self, start: int, stop: int) -> Array:
        return self._fill(np.empty(stop - start, self._dtype), start)

    def blocks(self) -> Iterator[Array]:
        is_large = self._length * self._dtype.itemsize >= _READ_AHEAD_FROM
        return self._blocks_read_ahead() if is_large else self._slabs(BLOCK, buffers=1)

    def _blocks_read_ahead(self) -> Iterator[Array]:
        """Read and hash the next slab in another thread, while the caller works on the blocks of this one."""
        from concurrent.futures import ThreadPoolExecutor

        slabs = self._slabs(_SLAB // self._dtype.itemsize, buffers=2)
        thread = ThreadPoolExecutor(1, "golden-snapshot")
        coming = thread.submit(next, slabs, None)
        try:
            # A read that the thread has not begun is done here, since a test may have replaced threads with mocks.
            while (slab := next(slabs, None) if coming.cancel() else coming.result()) is not None:
                coming = thread.submit(next, slabs, None)
                for start in range(0, slab.size, BLOCK):
                    yield slab[start : start + BLOCK]
        finally:
            # The garbage collector may run this while the file is locked, so it must not wait for a read.
            thread.shutdown(wait=coming.done())

    def _slabs(self, size: int, buffers: int) -> Iterator[Array]:
        """Yield all elements, `size` at a time, in buffers that take turns. The digest is checked before the last."""
        memory = np.empty((buffers, min(self._length, size)), self._dtype)
        hasher = xxh3_128()
        for number, start in enumerate(range(0, self._length, size)):
            slab = self._fill(memory[number % buffers, : self._length - start], start)
            hasher.update(slab)  # type: ignore[arg-type]
            if start + size >= self._length:
                self._check(hasher)
            yield slab
        if not self._length:
            self._fill(memory[0], 0)  # Even an empty leaf must have its dataset.
            self._check(hasher)

    def _check(self, hasher: xxh3_128) -> None:
        if hasher.hexdigest() != self._digest:
            raise self._holder.damaged(f"the data of {self._what} does not match its digest")

    def _fill(self, block: Array, start: int) -> Array:
        return self._read_into(block, self._offset() + start * self._dtype.itemsize)

    def _read_into(self, block: Array, offset: int) -> Array:
        try:
            found = self._holder.read_into(block, offset)
        except OSError as error:
            raise self._holder.damaged(f"the data of {self._what} cannot be read ({error.strerror})") from None
        if found != block.nbytes:
            raise self._holder.damaged(f"the data of {self._what} is cut short")
        return block


class EncodedSource:
    """The data of text or large integers.

    It is decoded once before use, since a digest cannot show that it is valid.
    """

    __slots__ = ("_holder", "_is_checked", "_leaf", "_what")

    def __init__(self, holder: Holder, leaf: Leaf, what: str) -> None:
        self._holder = holder
        self._leaf = leaf
        self._what = what
        self._is_checked = False

    def checked(self) -> Source:
        """Return the source of the bytes, once they are known to decode."""
        if not self._is_checked:
            try:
                check_encoded(self._leaf)
            except (ValueError, TypeError, RecursionError):
                raise self._holder.damaged(f"the data of {self._what} cannot be decoded") from None
            self._is_checked = True
        return self._leaf.source

    def read(self, start: int, stop: int) -> Array:
        return self._leaf.source.read(start, stop)

    def blocks(self) -> Iterator[Array]:
        return self.checked().blocks()
