"""Hold a store's structure while HDF5 lays it out, without the room that it leaves for data."""

import io
from collections.abc import Iterable
from typing import IO, Any

_PAGE = 4096
_ZEROS = bytes(_PAGE)


class SparseFile(io.RawIOBase):
    """A file in memory that keeps no page of zeros."""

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
            page = self._pages.pop(number, None) or bytearray(_PAGE)
            piece = memoryview(page)[start : start + len(rest)]
            yield piece, rest[: len(piece)]
            if page != _ZEROS:
                self._pages[number] = page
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
        out.seek(self._size - 1)  # Not every stream grows when it is truncated.
        out.write(b"\0")
        for number, page in sorted(self._pages.items()):
            out.seek(number * _PAGE)
            out.write(page)
        out.truncate(self._size)
