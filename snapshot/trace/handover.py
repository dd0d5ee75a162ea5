"""Put the golden's numbers into a step's output, and take them out again when the run ends.

Whatever can be changed is changed in place, so that the program keeps its aliases, and with them the bugs that they
cause. An output may be one of the program's inputs or weights, and nothing tells those from new arrays, so every change
is undone in the end.
"""

import copy
import dataclasses
import sys
from collections.abc import Mapping, MutableMapping
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np

from snapshot.store.spool import Spool
from snapshot.trace import ndarrays
from snapshot.trace.outputs import NUMBER, parts_of
from snapshot.values.flatten import flatten
from snapshot.values.frameworks import FindMemory, adapter_for
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf

_BYTES_PER_LOOK = 100  # Handing on this many bytes takes about as long as seeing whether one container is still in use.


class _ChangedArray(NamedTuple):
    find: FindMemory
    own: Leaf
    golden_digest: str


class _ChangedContainer(NamedTuple):
    container: Any
    items: dict[Any, tuple[object, object]]  # For each key, the container's own item and the one that took its place.


class Handover:
    """The changes of one run."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._arrays: list[_ChangedArray] = []
        self._containers: dict[int, _ChangedContainer] = {}
        self._recent_bytes = 0

    def with_goldens(self, obj: Any, goldens: Mapping[str, Leaf]) -> Any:
        """Return `obj`, or a copy if it is immutable, with the numbers of `goldens`, which are keyed by path."""
        self._recent_bytes += sum(leaf.nbytes for leaf in goldens.values())
        if self._recent_bytes > _BYTES_PER_LOOK * len(self._containers):
            self._forget_unused_containers()
        return self._visit(obj, goldens, "")

    def undo(self) -> None:
        """Give everything its own numbers back, unless the program has since put others there."""
        for container, items in self._containers.values():
            for key, (own, golden) in items.items():
                with suppress(LookupError, AttributeError):  # The program has removed the item.
                    if _get(container, key) is golden:
                        _set(container, key, own)
        self._containers.clear()
        with closing(self._spool):
            while self._arrays:
                find, own, golden_digest = self._arrays.pop()
                if (memory := find()) is not None and flatten(memory)[0].digest == golden_digest:
                    (adapter_for(memory) or ndarrays).with_numbers(memory, _numbers_of(own))

    def _visit(self, obj: Any, goldens: Mapping[str, Leaf], path: str) -> Any:
        if leaf := goldens.get(path):
            return self._with_numbers(obj, _numbers_of(leaf))
        changed = {
            key: new
            for key, inner, part in parts_of(obj, path)
            if (new := self._visit(part, goldens, inner)) is not part
        }
        return self._with_items(obj, changed)

    def _with_numbers(self, obj: Any, numbers: Array) -> object:
        if isinstance(obj, list | tuple):  # A list of numbers is one leaf.
            items = {at: self._with_numbers(item, numbers[at, ...]) for at, item in enumerate(obj)}
            return self._with_items(obj, {at: new for at, new in items.items() if new is not obj[at]})
        if isinstance(obj, NUMBER):
            return type(obj)(numbers[()])
        adapter = ndarrays if ndarrays.owns(obj) else adapter_for(obj)
        if adapter is None:
            return obj
        if (find := adapter.memory(obj)) is None:
            return adapter.with_numbers(obj, numbers)
        memory = find()
        (own,) = self._spool.keep(flatten(memory)[0]).leaves
        result = adapter.with_numbers(obj, numbers)
        self._arrays.append(_ChangedArray(find, own, flatten(memory)[0].digest))
        return result

    def _with_items(self, obj: Any, changed: dict[Any, object]) -> object:
        if not changed:
            return obj
        if not _is_mutable(obj):
            return _copy_with(obj, changed)
        items = self._containers.setdefault(id(obj), _ChangedContainer(obj, {})).items
        for key, new in changed.items():
            own = _get(obj, key)
            items[key] = (items[key][0] if key in items and items[key][1] is own else own), new
            _set(obj, key, new)
        return obj

    def _forget_unused_containers(self) -> None:
        """Lists and dicts have no weak references. One that only we hold has two counts: ours and the call's."""
        self._containers = {key: one for key, one in self._containers.items() if sys.getrefcount(one.container) > 2}
        self._recent_bytes = 0


def _numbers_of(leaf: Leaf) -> Array:
    """Return a copy, since a framework may keep the memory, and the leaf may be of a trace that is being recorded."""
    return leaf.numbers_at(0, leaf.length).reshape(leaf.shape).copy()


def _is_mutable(obj: Any) -> bool:
    if isinstance(obj, list | MutableMapping):
        return True
    return dataclasses.is_dataclass(obj) and not obj.__dataclass_params__.frozen  # type: ignore[union-attr]


def _get(container: Any, key: Any) -> object:
    return container[key] if isinstance(container, list | Mapping) else getattr(container, key)


def _set(container: Any, key: Any, item: object) -> None:
    if isinstance(container, list | Mapping | np.ndarray):
        container[key] = item  # type: ignore[index]
    else:
        object.__setattr__(container, key, item)


def _copy_with(obj: Any, changed: dict[Any, object]) -> object:
    if isinstance(obj, tuple):
        return _tuple_with(obj, changed)
    if isinstance(obj, Mapping):
        return type(obj)({**obj, **changed})  # type: ignore[call-arg]
    result = copy.copy(obj)  # It is a frozen dataclass, or an array of records in read-only memory.
    for key, new in changed.items():
        _set(result, key, new)
    return result


def _tuple_with(obj: Any, changed: dict[Any, object]) -> object:
    """Copy a tuple without calling its class, whose constructor may take anything."""
    items = [changed.get(at, item) for at, item in enumerate(obj)]
    try:
        result = tuple.__new__(type(obj), items)
    except TypeError:  # The class is written in C, like that of torch.max's result, and takes its items.
        return type(obj)(items)
    if hasattr(obj, "__dict__"):
        vars(result).update({name: changed.get(name, field) for name, field in vars(obj).items()})
    return result
