"""Put the golden's numbers into a step's output, and take them out again when the run ends.

Whatever can be changed is changed in place, so that the program keeps its aliases, and with them the bugs that they
cause. An output may be one of the program's inputs or weights, and nothing tells those from new arrays, so every change
is undone in the end.

Only the numbers change; types, devices, sharding and aliases stay. A run that is killed can leave goldens in a file
that is mapped for writing.
"""

import sys
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any, NamedTuple

from snapshot.store.spool import Spool
from snapshot.values.adapters import numpy as numpy_adapter
from snapshot.values.flatten import flatten
from snapshot.values.frameworks import FindMemory, adapter_for
from snapshot.values.origins import Origin, get_item, set_item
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
    """Makes the changes of one run, as the `Editor` of each step's output, and remembers how to undo them."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._arrays: list[_ChangedArray] = []
        self._containers: dict[int, _ChangedContainer] = {}
        self._recent_bytes = 0

    def with_goldens(self, output: Origin, goldens: Mapping[str, Leaf]) -> object:
        """Return the output, or a copy if it is immutable, with the numbers of `goldens`, which are keyed by path."""
        self._recent_bytes += sum(leaf.nbytes for leaf in goldens.values())
        if self._recent_bytes > _BYTES_PER_LOOK * len(self._containers):
            self._forget_unused_containers()
        return output.rebuild(lambda path: _numbers_of(goldens[path]) if path in goldens else None, self)

    def with_numbers(self, array: Any, numbers: Array) -> object:
        adapter = adapter_for(array) or numpy_adapter
        if (find := adapter.memory(array)) is None:
            return adapter.with_numbers(array, numbers)
        memory = find()
        (own,) = self._spool.keep(flatten(memory)[0]).leaves
        result = adapter.with_numbers(array, numbers)
        self._arrays.append(_ChangedArray(find, own, flatten(memory)[0].digest))
        return result

    def set_item(self, container: Any, key: Any, item: object) -> None:
        items = self._containers.setdefault(id(container), _ChangedContainer(container, {})).items
        own = get_item(container, key)
        if key in items and items[key][1] is own:  # It is the golden of an earlier step.
            own = items[key][0]
        items[key] = own, item
        set_item(container, key, item)

    def undo(self) -> None:
        """Give everything its own numbers back, unless the program has since put others there."""
        for container, items in self._containers.values():
            for key, (own, golden) in items.items():
                with suppress(LookupError, AttributeError):  # The program has removed the item.
                    if get_item(container, key) is golden:
                        set_item(container, key, own)
        self._containers.clear()
        with closing(self._spool):
            while self._arrays:
                find, own, golden_digest = self._arrays.pop()
                if (memory := find()) is not None and flatten(memory)[0].digest == golden_digest:
                    (adapter_for(memory) or numpy_adapter).with_numbers(memory, _numbers_of(own))

    def _forget_unused_containers(self) -> None:
        """Lists and dicts have no weak references. One that only we hold has two counts: ours and the call's."""
        self._containers = {key: one for key, one in self._containers.items() if sys.getrefcount(one.container) > 2}
        self._recent_bytes = 0


def _numbers_of(leaf: Leaf) -> Array:
    """Return a copy, since a framework may keep the memory, and the leaf may be of a trace that is being recorded."""
    return leaf.numbers_at(0, leaf.length).reshape(leaf.shape).copy()
