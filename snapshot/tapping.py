"""The `tap` that a model's own code may import. It needs nothing but Python."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

_T = TypeVar("_T")

_tap_of_trace: Callable[[Any, str], Any] | None = None


def tap(value: _T, name: str) -> _T:
    """Make `value` a step of the running trace, like `snapshot.tap` in a test. Outside a trace, return it untouched."""
    return value if _tap_of_trace is None else _tap_of_trace(value, name)


@contextmanager
def taps_going_to(tap_of_trace: Callable[[Any, str], Any]) -> Iterator[None]:
    global _tap_of_trace
    before, _tap_of_trace = _tap_of_trace, tap_of_trace
    try:
        yield
    finally:
        _tap_of_trace = before
