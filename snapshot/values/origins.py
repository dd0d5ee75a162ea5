"""The way back from a value's leaves to the user's objects, by which these can be rebuilt with other numbers."""

import copy
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from snapshot.values.frameworks import adapter_for
from snapshot.values.records import dataclass_fields, is_named_tuple, tuple_fields
from snapshot.values.stored_form import Array

NUMBER = bool | int | float | complex | np.generic


class Editor(Protocol):
    """Makes the changes that `rebuild` needs in the user's arrays and mutable containers."""

    def with_numbers(self, array: Any, numbers: Array) -> object:
        """Write the numbers into an array or a tensor and return it, or return a new one if it is immutable."""

    def set_item(self, container: Any, key: Any, item: object) -> None: ...


class Origin(NamedTuple):
    """The user's object at one path of a value."""

    obj: Any
    path: str
    children: dict[object, "Origin"]  # By their keys in `items_of(obj)`.

    @property
    def takes_numbers(self) -> bool:
        """Whether `rebuild` can give it other numbers, if it is a leaf."""
        return isinstance(self.obj, list | tuple | NUMBER) or _is_array(self.obj)

    def rebuild(self, numbers_at: Callable[[str], Array | None], editor: Editor) -> object:
        """Return the object with other numbers in each leaf for whose path `numbers_at` has some."""
        if self.takes_numbers and (numbers := numbers_at(self.path)) is not None:
            # A converter may have reshaped them. A random key or a packed tensor has more numbers than its shape says.
            shape = tuple(np.shape(self.obj))
            fitting = numbers.reshape(shape) if math.prod(shape) == numbers.size else numbers
            return _with_numbers(self.obj, fitting, editor)
        items = [(key, child.obj, child.rebuild(numbers_at, editor)) for key, child in self.children.items()]
        return _with_items(self.obj, items, editor)


def items_of(obj: Any) -> dict[Any, object] | None:
    """Return the items of a container by key, field or position, or None if it is none that can be rebuilt."""
    if is_named_tuple(type(obj)):
        return tuple_fields(obj)
    if isinstance(obj, list | tuple):
        return dict(enumerate(obj))
    if isinstance(obj, Mapping):
        return dict(obj.items())
    if isinstance(obj, np.ndarray):
        return {name: obj[name] for name in obj.dtype.names} if obj.dtype.names else None
    if adapter_for(obj):  # torch's TransformerEncoder makes a nested tensor of a padded batch.
        return dict(enumerate(obj.unbind())) if getattr(obj, "is_nested", False) else None
    return dataclass_fields(obj) if dataclasses.is_dataclass(obj) and not isinstance(obj, type) else None


def nested_in(obj: object) -> Iterator[object]:
    """Yield an object and its items at any depth, each once, so that it may even hold itself."""
    waiting, seen = [obj], {}
    while waiting:
        if id(one := waiting.pop()) not in seen:
            seen[id(one)] = one  # Holding it keeps its id from being given to another.
            yield one
            waiting += (items_of(one) or {}).values()


def get_item(container: Any, key: Any) -> object:
    return container[key] if isinstance(container, list | Mapping) else getattr(container, key)


def set_item(container: Any, key: Any, item: object) -> None:
    if isinstance(container, list | MutableMapping | np.ndarray):
        container[key] = item
    else:
        object.__setattr__(container, key, item)


def _with_numbers(obj: Any, numbers: Array, editor: Editor) -> object:
    if isinstance(obj, list | tuple):  # A list of numbers is one leaf.
        items = [(at, item, _with_numbers(item, numbers[at, ...], editor)) for at, item in enumerate(obj)]
        return _with_items(obj, items, editor)
    if isinstance(obj, NUMBER):
        return type(obj)(numbers[()])
    return editor.with_numbers(obj, numbers) if _is_array(obj) else obj


def _with_items(container: Any, items: Iterable[tuple[object, object, object]], editor: Editor) -> object:
    """Each of `items` is a key, the old item and the new one."""
    if not (changed := {key: new for key, old, new in items if new is not old}):
        return container
    if not _is_mutable(container):
        return _copy_with(container, changed)
    for key, new in changed.items():
        editor.set_item(container, key, new)
    return container


def _is_array(obj: object) -> bool:
    return obj.dtype != object if isinstance(obj, np.ndarray) else adapter_for(obj) is not None


def _is_mutable(container: Any) -> bool:
    if isinstance(container, list | MutableMapping):
        return True
    return dataclasses.is_dataclass(container) and not container.__dataclass_params__.frozen  # type: ignore[union-attr]


def _copy_with(container: Any, changed: dict[Any, object]) -> object:
    """Return a copy of an immutable container, of the same class, with some other items."""
    if isinstance(container, tuple):
        return _tuple_with(container, changed)
    if isinstance(container, Mapping):
        return type(container)({**container, **changed})  # type: ignore[call-arg]
    result = copy.copy(container)  # It is a frozen dataclass, or an array of records in read-only memory.
    for key, new in changed.items():
        set_item(result, key, new)
    return result


def _tuple_with(obj: Any, changed: dict[Any, object]) -> object:
    """Copy a tuple without calling its class, whose constructor may take anything."""
    keys = tuple_fields(obj) if is_named_tuple(type(obj)) else range(len(obj))
    items = [changed.get(key, item) for key, item in zip(keys, obj, strict=False)]  # Later fields lie outside it.
    try:
        result = tuple.__new__(type(obj), items)
    except TypeError:  # The class is written in C, like that of torch.max's result, and takes its items.
        return type(obj)(items)
    if hasattr(obj, "__dict__"):
        vars(result).update({name: changed.get(name, field) for name, field in vars(obj).items()})
    return result
