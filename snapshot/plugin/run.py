"""What the tests of one process share: open stores, the hardware, and the pending folder."""

import threading
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from snapshot.config import Config
from snapshot.errors import StoreError
from snapshot.hardware.devices import Device, Hardware, identify, named_device, named_hardware
from snapshot.lookup import Lookup
from snapshot.plugin.census import CENSUS, Census
from snapshot.plugin.mode import CONFIG, MODE, Mode
from snapshot.store.model import Key, Place, store_path
from snapshot.store.pending import Leftovers, Pending, write_pending
from snapshot.store.reader import Store, open_store

if TYPE_CHECKING:
    from snapshot.plugin.orphans import Orphans
    from snapshot.project import Project

_OPEN_FILES = 8  # test files whose stores stay open, for runs in a random order


class Shelf:
    """The stores of one test file, each opened when it is first needed."""

    def __init__(self, lookup: Lookup, file: str) -> None:
        self._lookup = lookup
        self._file = file
        self._recorded = lookup.recorded_hardware(file)
        self._orders: dict[str, list[str]] = {}
        self.opened: dict[str, Store] = {}

    def find(self, hardware: str, key: Key) -> Store | None:
        """The first store in the order of lookup that has the key. One that cannot be read stops the search."""
        if hardware not in self._orders:
            self._orders[hardware] = self._lookup.lookup_order(hardware, self._recorded)
        for owner in self._orders[hardware]:
            if key in (store := self._store(owner)):
                return store
        return None

    def owners(self, key: Key) -> list[str]:
        found = []
        for owner in self._recorded:
            try:
                found += [owner] if key in self._store(owner) else []
            except StoreError:  # it is not on the way of this hardware's lookup
                continue
        return found

    def _store(self, owner: str) -> Store:
        if owner not in self.opened:
            self.opened[owner] = self._lookup.open(Place(self._file, owner))
        return self.opened[owner]

    def close(self) -> None:
        for store in self.opened.values():
            store.close()


class Run:
    def __init__(self, config: Config, mode: Mode, census: Census) -> None:
        self.config = config
        self.mode = mode
        self.lock = threading.RLock()  # a test may check from several threads, and stores have one position
        self._census = census
        self._lookup = Lookup(config)
        self._cpu = identify(None, None)
        self._shelves: dict[str, Shelf] = {}
        self._leftovers: dict[str, list[Leftovers]] = {}

    # A run whose values are all identical needs neither of these, nor what they import.
    @cached_property
    def project(self) -> "Project":
        from snapshot.project import Project

        return Project(self.config)

    @cached_property
    def orphans(self) -> "Orphans":
        from snapshot.plugin.orphans import Orphans

        return Orphans(self._lookup, self._census)

    def device(self, given: Device | None) -> Device | None:
        return given or named_device() or self.config.device

    def hardware(self, device: Device | None) -> Hardware:
        named = named_hardware()
        if named is None and (device is None or device.kind == "cpu"):
            return self._cpu
        return identify(device, named)

    def shelf(self, file: str) -> Shelf:
        shelf = self._shelves.pop(file) if file in self._shelves else Shelf(self._lookup, file)
        self._shelves[file] = shelf  # last, as the most recently used
        if len(self._shelves) > _OPEN_FILES:
            self._shelves.pop(next(iter(self._shelves))).close()
        return shelf

    def index_of(self, path: Path) -> tuple[Place, list[Key]]:
        """The keys of any store. One that the tests have open is not read again."""
        goldens = self.config.goldens
        for shelf in self._shelves.values():
            if (store := shelf.opened.get(path.stem)) and store_path(goldens, store.place) == path:
                return store.place, store.keys()
        with open_store(goldens, path) as store:
            return store.place, store.keys()

    def has_leftovers(self, file: str, node: str) -> bool:
        return any(leftovers.has(node) for leftovers in self._earlier(file))

    def clear(self, file: str, node: str, hardware: Collection[str]) -> None:
        """Drop what earlier runs of a test left on this machine's hardware."""
        for leftovers in self._earlier(file):
            leftovers.clear(node, hardware)

    def leave(self, values: Sequence[Pending]) -> Path:
        """Write one test's values for one hardware."""
        path = write_pending(self.mode.destination, values)
        self._earlier(values[0].place.file)[0].add(path)
        return path

    def _earlier(self, file: str) -> list[Leftovers]:
        """Those in the run's destination come first."""
        if file not in self._leftovers:
            folders = [self.mode.destination, *([] if self.mode.observes else [self.config.pending])]
            self._leftovers[file] = [Leftovers(folder, file) for folder in dict.fromkeys(folders)]
        return self._leftovers[file]

    def close(self) -> None:
        while self._shelves:
            self._shelves.popitem()[1].close()


RUN = pytest.StashKey[Run]()


def run_of(config: pytest.Config) -> Run:
    if RUN not in config.stash:
        config.stash[RUN] = Run(config.stash[CONFIG], config.stash[MODE], config.stash[CENSUS])
        config.add_cleanup(config.stash[RUN].close)
    return config.stash[RUN]
