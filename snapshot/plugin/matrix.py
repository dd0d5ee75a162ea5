"""Parametrise a test by device and dtype."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import pytest

from snapshot.errors import OptionError
from snapshot.values.dtypes import dtype_name

_Test = TypeVar("_Test", bound=Callable[..., Any])

_IDS: dict[str, Callable[[Any], str]] = {"device": str, "dtype": dtype_name}


def matrix(**axes: Iterable[Any]) -> Callable[[_Test], _Test]:
    """Run a test, or a class of tests, for every combination of the values, and skip absent devices.

    @matrix(device=["cpu", "cuda"], dtype=["float32", "bfloat16"])
    def test_add(snapshot, device, dtype): ...
    """
    if not axes:
        raise OptionError('matrix needs an axis, like matrix(dtype=["float32", "bfloat16"])')
    marks = [pytest.mark.usefixtures("_golden_device_present")] if "device" in axes else []
    for name, values in axes.items():
        if isinstance(values, str) or not isinstance(values, Iterable) or not (values := list(values)):
            raise OptionError(f"matrix needs a list of one value or more for {name}, not {values!r}")
        marks.append(pytest.mark.parametrize(name, values, ids=_id_function(name)))

    def decorate(test: _Test) -> _Test:
        for mark in marks:
            test = mark(test)
        return test

    return decorate


def _id_function(name: str) -> Callable[[Any], str | None]:
    def id_of(value: object) -> str | None:
        try:
            return _IDS[name](value) if name in _IDS and not isinstance(value, str) else None
        except OptionError:  # the check will say so, with less noise than a failure of collection
            return None

    return id_of
