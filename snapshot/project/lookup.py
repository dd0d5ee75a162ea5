"""Find the golden for a key: in this hardware's store, or else in one that it may borrow from.

A value that is identical to its golden needs nothing more than this module, so it imports no comparison.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from snapshot.errors import StoreError
from snapshot.hardware.cpu import cpu_id
from snapshot.hardware.devices import Hardware
from snapshot.hardware.ids import ANY, backend_of, lookup_order
from snapshot.hardware.provenance import is_from_other_device
from snapshot.project.config import Config
from snapshot.store.model import Key, Place, Recorded, hardware_in, store_path
from snapshot.store.reader import Store, open_store

_OPEN_FILES = 8  # The stores of this many test files stay open, for runs in a random order.


class _FileStores(NamedTuple):
    """The stores of one test file."""

    recorded: list[str]  # All hardware that has a store for this file.
    orders: dict[str, list[str]]  # The order of lookup for each hardware that has asked.
    opened: dict[str, Store]
    by_test: dict[str, dict[str, list[Key]]]  # The keys of each hardware's store, by test id.


class Lookup:
    """Finds goldens. `find`, `recorded` and `owners` keep stores open until `close`, so they miss later changes."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._files: dict[str, _FileStores] = {}  # The most recently used comes last.

    def find(self, place: Place, key: Key) -> Store | None:
        """Return the first store in the order of lookup that has the key. An unreadable one raises StoreError."""
        stores = self._stores_of(place.file)
        for owner in stores.orders.get(place.hardware) or self.order_for(place):
            if key in (store := stores.opened.get(owner) or self._kept_open(stores, place.file, owner)):
                return store
        return None

    def order_for(self, place: Place) -> list[str]:
        """Return the hardware whose stores of this test file `find` tries, in that order."""
        stores = self._stores_of(place.file)
        if place.hardware not in stores.orders:
            stores.orders[place.hardware] = self.order(place.hardware, stores.recorded)
        return stores.orders[place.hardware]

    def stores_of(self, file: str) -> list[str]:
        """Return `recorded_hardware` as it was when the file's stores were first asked for."""
        return self._stores_of(file).recorded

    def keys_of(self, place: Place, test: str) -> list[Key]:
        """Return the keys of one test in a store that exists."""
        stores = self._stores_of(place.file)
        if place.hardware not in stores.by_test:
            by_test: dict[str, list[Key]] = {}
            for key in self._kept_open(stores, *place).keys():  # noqa: SIM118
                by_test.setdefault(key.test, []).append(key)
            stores.by_test[place.hardware] = by_test
        return stores.by_test[place.hardware].get(test, [])

    def recorded(self, place: Place, key: Key) -> Recorded | None:
        """Return the golden that `find` leads to. It can still be read after its store is closed."""
        store = self.find(place, key)
        return Recorded(store.place, store.detached(key)) if store else None

    def is_for_other_device(self, place: Place, key: Key, here: Iterable[Hardware]) -> bool:
        """Whether it is a golden for all hardware that another device recorded, which alone may make that check."""
        store = self.find(place, key) if place.hardware == ANY else None
        return store is not None and is_from_other_device(store.golden(key).provenance, here)

    def owners(self, file: str, key: Key) -> list[str]:
        """Return all hardware that has a readable golden for the key, even if it may not be borrowed."""
        stores, found = self._stores_of(file), []
        for owner in stores.recorded:
            with suppress(StoreError):
                if key in self._kept_open(stores, file, owner):
                    found.append(owner)
        return found

    def order(self, hardware: str, recorded: Iterable[str]) -> list[str]:
        """Return those of `recorded` whose goldens `hardware` may use, best first."""
        fallback = self.config.fallback.get(backend_of(hardware))
        return lookup_order(hardware, recorded, borrow=self.config.borrow, fallback=fallback, cpu=self._cpu)

    def recorded_hardware(self, file: str) -> list[str]:
        return hardware_in(self.config.goldens, file)

    def open(self, place: Place) -> Store:
        """Open a store, bypassing the cache. The caller closes it."""
        return open_store(self.config.goldens, store_path(self.config.goldens, place))

    def keys_in(self, path: Path) -> tuple[Place, list[Key]]:
        """Return the place and the keys of any store. One that is open already is not read again."""
        for stores in self._files.values():
            if (store := stores.opened.get(path.stem)) and store_path(self.config.goldens, store.place) == path:
                return store.place, store.keys()
        with open_store(self.config.goldens, path) as store:
            return store.place, store.keys()

    def close(self) -> None:
        while self._files:
            self._close_oldest()

    @cached_property
    def _cpu(self) -> str:
        return cpu_id()

    def _stores_of(self, file: str) -> _FileStores:
        stores = self._files.pop(file, None) or _FileStores(self.recorded_hardware(file), {}, {}, {})
        self._files[file] = stores
        if len(self._files) > _OPEN_FILES:
            self._close_oldest()
        return stores

    def _kept_open(self, stores: _FileStores, file: str, hardware: str) -> Store:
        if hardware not in stores.opened:
            stores.opened[hardware] = self.open(Place(file, hardware))
        return stores.opened[hardware]

    def _close_oldest(self) -> None:
        for store in self._files.pop(next(iter(self._files))).opened.values():
            store.close()
