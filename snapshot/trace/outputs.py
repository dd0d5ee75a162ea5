"""Take a step's output apart for comparing."""

import dataclasses
from collections import OrderedDict
from collections.abc import Container, Iterator, Mapping
from typing import Any

import numpy as np

from snapshot.trace import ndarrays
from snapshot.values.frameworks import adapter_for
from snapshot.values.paths import key_path
from snapshot.values.records import is_named_tuple, tuple_fields

NUMBER = bool | int | float | complex | np.generic


def comparable(output: Any) -> object:
    """Return the arrays and numbers in a module's output. A cache or any other object becomes None."""
    if isinstance(output, np.ndarray | NUMBER) or adapter_for(output):
        return output
    if is_named_tuple(type(output)):
        return OrderedDict((name, comparable(field)) for name, field in tuple_fields(output).items())
    if isinstance(output, list | tuple):
        return [comparable(item) for item in output]
    items = _items(output)
    return None if items is None else {key: comparable(item) for key, item in items}


def compiler_of(value: Any) -> str | None:
    """Return what is compiling the code that made the value, if anything is."""
    if adapter := adapter_for(value):
        return adapter.compiler(value)
    # A list that begins with a number is most likely a long list of numbers.
    is_walked = isinstance(value, list | tuple) and value and not isinstance(value[0], NUMBER)
    parts = value if is_walked else (item for _, item in _items(value) or ())
    return next(filter(None, map(compiler_of, parts)), None)


def replaceable(obj: Any, leaves: Container[str], path: str = "") -> Iterator[str]:
    """Yield those of the paths `leaves` at which a golden can be handed on."""
    if path not in leaves:
        for _, inner, part in parts_of(obj, path):
            yield from replaceable(part, leaves, inner)
    elif ndarrays.owns(obj) or isinstance(obj, list | tuple | NUMBER) or adapter_for(obj):
        yield path


def parts_of(obj: Any, path: str) -> list[tuple[Any, str, Any]]:
    """Return the key, the path and the object of each part of a container that lies at `path`."""
    if is_named_tuple(type(obj)):  # A field's key is its position, or its name if it lies outside the tuple.
        fields = enumerate(tuple_fields(obj).items())
        return [(at if at < len(obj) else name, key_path(path, name), field) for at, (name, field) in fields]
    if isinstance(obj, list | tuple) or _is_nested(obj):
        return [(at, f"{path}[{at}]", item) for at, item in enumerate(obj.unbind() if _is_nested(obj) else obj)]
    return [(key, key_path(path, key), item) for key, item in _items(obj) or ()]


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
