"""Put numbers into numpy's arrays, with the two functions that an `Adapter` has for that."""

import weakref
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from snapshot.values.frameworks import FindMemory, is_writable
from snapshot.values.stored_form import Array


class _Layout(NamedTuple):
    """Where an array's elements are. Unlike a view, it does not keep them alive."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, array: Array) -> "_Layout":
        return cls(array.ctypes.data, array.shape, array.strides, array.dtype)

    def span(self) -> tuple[int, int]:
        """Return the lowest address and the number of bytes from there on."""
        reaches = [stride * (size - 1) for size, stride in zip(self.shape, self.strides, strict=True)]
        return self.address + sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + self.dtype.itemsize

    def view(self, owner: object) -> Array:
        """Return a writable array, which keeps the owner of the memory alive."""
        interface = {
            "version": 3,
            "data": (self.address, False),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": f"|V{self.dtype.itemsize}",
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).view(self.dtype)


def memory(array: Array) -> FindMemory | None:
    base, owner = _base_and_owner(array)
    if not _can_change(base):
        return None
    layout = _Layout.of(array)
    if owner is base:
        find_base = weakref.ref(base)
        return lambda: None if (found := find_base()) is None else layout.view(found)
    # The memory is another library's, and may outlive the array. So its owner is kept, which may still unmap it.
    return lambda: layout.view(owner) if is_writable(*layout.span()) else None


def with_numbers(array: Array, numbers: Array) -> Array:
    if not _can_change(_base_and_owner(array)[0]):
        array = np.empty_like(array)
        array.flags.writeable = False
    _Layout.of(array).view(array)[...] = numbers
    return array


def _can_change(base: Array) -> bool:
    """An array that is only marked as read-only may still be changed under another name."""
    return bool(base.flags.owndata or base.flags.writeable)


def _base_and_owner(array: Array) -> tuple[Array, object]:
    """Return the array that this one is a view of, and what holds the memory of that."""
    base = array
    owner: Any = array
    while (inner := owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)) is not None:
        owner = inner
        base = owner if isinstance(owner, np.ndarray) else base
    return base, owner
