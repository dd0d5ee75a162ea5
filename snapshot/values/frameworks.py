"""Find the adapters of the frameworks that the tests have imported. This module never imports a framework itself."""

import ctypes
import mmap
import os
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from snapshot.values.stored_form import Array

# Each framework has a module of the same name in adapters/.
_FRAMEWORKS = ("torch", "jax", "tensorflow")

# It returns a plain array over some memory, or None once that is freed. It holds only borrowed memory alive.
FindMemory = Callable[[], object | None]


class Bits(NamedTuple):
    """Data of a dtype that plain numpy lacks, held as raw bits or in a wider type."""

    kind: str
    array: Array


class Unreadable(Exception):
    """Raised by an adapter that knows why a tensor cannot be stored."""


class Adapter(Protocol):
    """The functions of a framework's module in adapters/."""

    def owns(self, obj: object) -> bool: ...

    def nbytes(self, obj: Any) -> int:
        """Return the size that the object will have on the host, without copying anything."""

    def device(self, obj: Any) -> str | None:
        """Return the accelerator that holds the object, like cuda:0, or None for the CPU."""

    def to_host(self, obj: Any) -> object:
        """Return the object's data as Bits, or as anything else that can be stored."""

    def memory(self, obj: Any) -> FindMemory | None:
        """Return a way back to the memory that `with_numbers` would change, or None if it would change none."""

    def with_numbers(self, obj: Any, numbers: Array) -> object:
        """Write `numbers` into `obj` and return it. If it is immutable, return one that differs only in its numbers.

        Gradients flow as they did before.
        """

    def compiler(self, obj: Any) -> str | None:
        """Return what is compiling or transforming the code that made `obj`, if anything is."""

    def seeded(self, seed: int) -> AbstractContextManager[None]: ...


def adapter_for(obj: object) -> Adapter | None:
    if type(obj) in (list, tuple, dict, np.ndarray):
        return None
    return next((adapter for adapter in _loaded() if adapter.owns(obj)), None)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed every global generator, and afterwards restore those that can be restored."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed % 2**32)
        for adapter in _loaded():
            stack.enter_context(adapter.seeded(seed))
        stack.enter_context(_keras_seeded(seed))
        yield


@contextmanager
def _keras_seeded(seed: int) -> Iterator[None]:
    """Do for Keras 3 what `keras.utils.set_random_seed` does, which Keras offers no public way to undo."""
    with ExitStack() as stack:
        if state := sys.modules.get("keras.src.backend.common.global_state"):
            # Keras makes a new generator from `random` at its next draw. Making one here would start its back end.
            stack.callback(random.setstate, random.getstate())
            random.seed(seed)
            for name, setting in (("global_seed_generator", None), ("global_random_seed", seed)):
                stack.callback(state.set_global_attribute, name, state.get_global_attribute(name))
                state.set_global_attribute(name, setting)
        yield


def _loaded() -> Iterator[Adapter]:
    return (_adapter(name) for name in _FRAMEWORKS if sys.modules.get(name))


@cache
def _adapter(name: str) -> Adapter:
    return cast(Adapter, import_module(f"snapshot.values.adapters.{name}"))


def is_writable(start: int, size: int) -> bool:
    """Whether the bytes from an address on can be written. Trying it directly would end the process if they cannot.

    One byte of each page goes through a pipe and back to its place, since a system call only fails with an error.
    """
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb", 0) as reader, os.fdopen(writing, "wb", 0) as writer:
        try:
            for address in (*range(start, start + size, mmap.PAGESIZE), start + size - 1):
                byte = ctypes.c_char.from_address(address)
                writer.write(byte)
                reader.readinto(byte)
        except OSError:
            return False
    return True
