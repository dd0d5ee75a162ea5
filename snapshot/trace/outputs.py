"""Take a step's output apart for comparing, and put it together again with the golden's numbers."""

import copy
import dataclasses
from collections.abc import Container, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from snapshot.values.adapters.registry import adapter_for
from snapshot.values.paths import key_path
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf

_NUMBER = bool | int | float | complex | np.generic


def comparable(output: Any) -> object:
    """Return the arrays and numbers in a module's output. A cache or any other object becomes None."""
    if isinstance(output, np.ndarray | _NUMBER) or adapter_for(output):
        return output
    if isinstance(output, list | tuple):
        return [comparable(item) for item in output]
    items = _items(output)
    return None if items is None else {key: comparable(item) for key, item in items}


def compiler_of(value: Any) -> str | None:
    """Return what is compiling the code that made the value, if anything is."""
    if adapter := adapter_for(value):
        return adapter.compiler(value)
    # A list that begins with a number is most likely a long list of numbers.
    is_walked = isinstance(value, list | tuple) and value and not isinstance(value[0], _NUMBER)
    parts = value if is_walked else (item for _, item in _items(value) or ())
    return next(filter(None, map(compiler_of, parts)), None)


def replaceable(obj: Any, leaves: Container[str], path: str = "") -> Iterator[str]:
    """Yield those of the paths `leaves` at which `with_goldens` can put other numbers."""
    if path in leaves:
        is_array = isinstance(obj, np.ndarray) and obj.dtype != object
        if is_array or isinstance(obj, list | tuple | _NUMBER) or adapter_for(obj):
            yield path
    elif isinstance(obj, list | tuple) or _is_nested(obj):
        for at, item in enumerate(obj.unbind() if _is_nested(obj) else obj):
            yield from replaceable(item, leaves, f"{path}[{at}]")
    else:
        for key, item in _items(obj) or ():
            yield from replaceable(item, leaves, key_path(path, key))


def with_goldens(obj: Any, goldens: Mapping[str, Leaf], path: str = "") -> Any:
    """Return `obj` with the numbers of `goldens`, which are keyed by path. `obj` itself is never changed."""
    if leaf := goldens.get(path):
        # The caller may change its tensor in place, so that must not share memory with a trace that is being recorded.
        return _like(obj, leaf.numbers_at(0, leaf.length).reshape(leaf.shape).copy())
    if isinstance(obj, list | tuple):
        return _refilled(obj, [with_goldens(item, goldens, f"{path}[{at}]") for at, item in enumerate(obj)])
    if _is_nested(obj):
        result = obj.clone()
        for at, row in enumerate(result.detach().unbind()):
            row.copy_(with_goldens(row, goldens, f"{path}[{at}]"))
        return result
    changed = {
        key: new
        for key, item in _items(obj) or ()
        if (new := with_goldens(item, goldens, key_path(path, key))) is not item
    }
    if not changed:
        return obj
    if isinstance(obj, Mapping) and not isinstance(obj, MutableMapping):
        return type(obj)({**obj, **changed})  # type: ignore[call-arg]
    result = obj.copy() if isinstance(obj, np.ndarray) else copy.copy(obj)  # It keeps a state_dict's metadata.
    for key, new in changed.items():
        if isinstance(obj, Mapping | np.ndarray):
            result[key] = new
        else:
            object.__setattr__(result, key, new)  # The dataclass may be frozen.
    return result


def _is_nested(obj: Any) -> bool:
    """Whether it is a tensor of torch with rows of several lengths, as TransformerEncoder makes of a padded batch."""
    return bool(adapter_for(obj) and getattr(obj, "is_nested", False))


def _items(obj: Any) -> Iterator[tuple[Any, Any]] | None:
    if isinstance(obj, Mapping):
        return iter(obj.items())
    if isinstance(obj, np.ndarray) and obj.dtype.names:
        return ((name, obj[name]) for name in obj.dtype.names)
    if dataclasses.is_dataclass(obj) and not isinstance(obj, type):
        return ((field.name, getattr(obj, field.name)) for field in dataclasses.fields(obj))
    return None


def _like(obj: Any, numbers: Array) -> object:
    if adapter := adapter_for(obj):
        return adapter.like(obj, numbers)
    if isinstance(obj, np.ndarray) and obj.dtype != object:
        result = np.empty_like(obj)
        result[...] = numbers
        return result
    if isinstance(obj, list | tuple):  # A list of numbers is one leaf.
        return _refilled(obj, [_like(item, numbers[at, ...]) for at, item in enumerate(obj)])
    return type(obj)(numbers[()]) if isinstance(obj, _NUMBER) else obj


def _refilled(sequence: Any, items: list[object]) -> Any:
    if all(new is old for new, old in zip(items, sequence, strict=True)):
        return sequence
    return sequence._make(items) if hasattr(sequence, "_make") else type(sequence)(items)
