"""The frameworks that the tests have imported. This package never imports one itself."""

import random
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from snapshot.values.stored_form import Array

# Each has a module of this name beside this one.
_FRAMEWORKS = ("torch", "jax", "tensorflow")


class Bits(NamedTuple):
    """Data of a dtype that plain numpy lacks: its bits, or a wider type that holds it."""

    kind: str
    array: Array


class Adapter(Protocol):
    def owns(self, obj: object) -> bool: ...

    def nbytes(self, obj: Any) -> int:
        """The size on the host, without copying anything."""

    def device(self, obj: Any) -> str | None:
        """The accelerator that holds it, like cuda:0."""

    def to_host(self, obj: Any) -> object:
        """Bits, or anything else that can be stored."""

    def seeded(self, seed: int) -> AbstractContextManager[None]: ...


def _loaded() -> Iterator[Adapter]:
    for name in _FRAMEWORKS:
        if sys.modules.get(name):
            yield cast(Adapter, import_module(f"snapshot.values.adapters.{name}"))


def adapter_for(obj: object) -> Adapter | None:
    if type(obj) in (list, tuple, dict):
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
        yield
