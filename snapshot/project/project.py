"""`Project`: the one door to a project's configuration, its goldens and their tolerances."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple, Self

from snapshot.compare.options import OptionSet, recorded_set
from snapshot.compare.tolerance import Calibrated, Policy
from snapshot.errors import OptionError, StoreError
from snapshot.hardware.ids import ANY, backend_of, lookup_order
from snapshot.hardware.probes import cpu_id
from snapshot.project.config import Config
from snapshot.store.model import Key, Place, Recorded, all_stores, folder_of, hardware_in
from snapshot.store.reader import Store, open_store
from snapshot.store.tolerances import Entry, read_tolerances, tolerances_origin, tolerances_path
from snapshot.values.statistics import widest
from snapshot.values.tree import Leaf

_OPEN_FILES = 8  # The stores of this many test files stay open, for runs in a random order.


class _FileStores(NamedTuple):
    """What has been read of the stores of one test file. Each dictionary is keyed by hardware."""

    hardware: list[str]  # All hardware that has a store for this file.
    orders: dict[str, list[str]]
    opened: dict[str, Store]
    keys_by_test: dict[str, dict[str, list[Key]]]


class _FileCalibration(NamedTuple):
    """What the tolerances.toml of one test file holds."""

    origin: str
    entries: dict[tuple[Key, str], dict[str, Entry]]  # By key and leaf path, and then by hardware.
    error: str = ""  # Why the file cannot be read. It is kept, so that no check parses a damaged file again.


class Project:
    """Finds goldens and their tolerances. Stores stay open until `close`, so changes to them show only after that."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._files: dict[str, _FileStores] = {}  # The most recently used comes last.
        self._calibrations: dict[str, _FileCalibration] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._files:
            self._close_oldest()

    def release(self) -> None:
        """Leave nothing open in HDF5, where the user's own code would see it."""
        for stores in self._files.values():
            for store in stores.opened.values():
                store.release()

    # Goldens

    def find(self, place: Place, key: Key) -> Store | None:
        """Return the store with the golden that `place` uses: its own, or else one that it may borrow.

        A store that cannot be read raises StoreError instead of being passed over.
        """
        stores = self._stores_of(place.file)
        for owner in stores.orders.get(place.hardware) or self.order_for(place):
            if key in (store := self._kept_open(stores, place.file, owner)):
                return store
        return None

    def recorded(self, place: Place, key: Key) -> Recorded | None:
        """Return the golden that `find` leads to. It can still be read after its store is closed."""
        store = self.find(place, key)
        return Recorded(store.place, store.golden(key)) if store else None

    def owners(self, file: str, key: Key) -> list[str]:
        """Return all hardware that has a readable golden for the key, even if it may not be borrowed."""
        stores, found = self._stores_of(file), []
        for owner in stores.hardware:
            with suppress(StoreError):
                if key in self._kept_open(stores, file, owner):
                    found.append(owner)
        return found

    def keys_of(self, place: Place, test: str) -> list[Key]:
        """Return the keys of one test in a store that exists."""
        return self.tests_in(place).get(test, [])

    def tests_in(self, place: Place) -> Mapping[str, list[Key]]:
        stores = self._stores_of(place.file)
        if place.hardware not in stores.keys_by_test:
            by_test = defaultdict(list)
            for key in self._kept_open(stores, *place).keys():  # noqa: SIM118
                by_test[key.test].append(key)
            stores.keys_by_test[place.hardware] = by_test
        return stores.keys_by_test[place.hardware]

    def recorded_hardware(self, file: str) -> list[str]:
        """Return all hardware that has a store for a test file."""
        return self._stores_of(file).hardware

    def order(self, hardware: str, recorded: Iterable[str]) -> list[str]:
        """Return those of `recorded` whose goldens `hardware` may use, best first."""
        fallback = self.config.fallback.get(backend_of(hardware))
        return lookup_order(hardware, recorded, borrow=self.config.borrow, fallback=fallback, cpu=self._cpu)

    def order_for(self, place: Place) -> list[str]:
        """Return the hardware whose stores of this test file `find` tries, in that order."""
        stores = self._stores_of(place.file)
        if place.hardware not in stores.orders:
            stores.orders[place.hardware] = self.order(place.hardware, stores.hardware)
        return stores.orders[place.hardware]

    def open(self, place: Place) -> Store:
        """Open a store afresh. The caller closes it."""
        return self.open_path(folder_of(place.file) / f"{place.hardware}.h5")

    # These three read the working tree. A subclass overrides them to read the stores of a commit.

    def store_paths(self) -> list[PurePosixPath]:
        """Return the path of every store below the folder of goldens."""
        goldens = self.config.goldens
        return [PurePosixPath(path.relative_to(goldens).as_posix()) for path in all_stores(goldens)]

    def open_path(self, path: PurePosixPath) -> Store:
        return open_store(self.config.goldens, self.config.goldens / path)

    def _list_hardware(self, file: str) -> list[str]:
        return hardware_in(self.config.goldens, file)

    @cached_property
    def _cpu(self) -> str:
        return cpu_id()

    def _stores_of(self, file: str) -> _FileStores:
        stores = self._files.pop(file, None) or _FileStores(self._list_hardware(file), {}, {}, {})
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

    # Tolerances

    def policy(
        self, place: Place, key: Key, node: str, given: Sequence[OptionSet], same_setup: Callable[[], bool]
    ) -> Policy:
        """Return everything that decides the tolerances of one check.

        `place` names the hardware that is running, and `given` holds the options of the call and the markers.
        `same_setup` says whether the golden was recorded on this setup. That takes time, so it is asked only at need.
        """
        rules = [
            rule.option_set
            for rule in reversed(self.config.rules)
            if rule.selects(node, key.name, place.hardware, same_setup)
        ]
        calibration = partial(self._calibrated, place, key, same_setup)
        float32 = _Float32Golden(self, place, key, same_setup)
        return Policy((*given, *rules), key.dtype, calibration, self.config.preset, float32.leaf)

    def recorded_policy(
        self, new: Recorded, old: Recorded, node: str | None = None, *, any_golden: bool = False
    ) -> Policy:
        """Return the policy for comparing `new` with `old` outside a test run.

        The options that `new` was recorded with come first, then the current rules. `any_golden` applies the calibrated
        bounds even if `old` is not the golden that was measured. Use it to compare two new results of the same
        computation.
        """
        (place, golden), key = new, new.golden.key
        given = [_recorded_set(options) for options in golden.options]
        same_setup = partial(old.has_setup, place.hardware, golden.provenance)
        policy = self.policy(place, key, node or f"{place.file}::{key.test}", given, same_setup)
        return replace(policy, calibration=partial(self._calibrated, place, key, same_setup, any_golden=any_golden))

    def _calibrated(
        self, place: Place, key: Key, same_setup: Callable[[], bool], golden: Leaf, *, any_golden: bool = False
    ) -> Calibrated | None:
        """Return the calibrated bound for a leaf.

        An entry applies only to the exact numbers that were measured, whichever store they come from.
        """
        calibration = self._calibration_of(place.file)
        if not (entries := calibration.entries.get((key, golden.path))):
            return None
        is_same = same_setup()
        order = [place.hardware, ANY] if is_same else [*self.order(place.hardware, entries), *sorted(entries)]
        for entry in (entries[hardware] for hardware in order if hardware in entries):
            if any_golden or entry.digest == golden.digest:
                return _bound_of(entry, calibration.origin, same_setup=is_same)
        # The golden has changed since it was measured. A failure says so if the entry was for the store in use.
        nearest = self.order_for(place)
        return Calibrated(calibration.origin) if nearest and nearest[0] in entries else None

    def _calibration_of(self, file: str) -> _FileCalibration:
        if file not in self._calibrations:
            goldens = self.config.goldens
            path = tolerances_path(goldens, file)
            calibration = _FileCalibration(tolerances_origin(goldens, path), {})
            try:
                for entry in read_tolerances(goldens, path):
                    calibration.entries.setdefault((entry.key, entry.path), {})[entry.hardware] = entry
            except StoreError as error:
                calibration = calibration._replace(error=str(error))
            self._calibrations[file] = calibration
        if (calibration := self._calibrations[file]).error:
            raise StoreError(calibration.error)
        return calibration


class _Float32Golden:
    """The golden that has the same test and name as a half-precision one, and the dtype float32."""

    def __init__(self, project: Project, place: Place, key: Key, same_setup: Callable[[], bool]) -> None:
        self._project = project
        self._place = place
        self._key = key
        self._same_setup = same_setup

    def leaf(self, path: str) -> Leaf | None:
        return self._leaves.get(path)

    @cached_property
    def _leaves(self) -> dict[str, Leaf]:
        found = None if self._same_setup() else self._project.recorded(self._place, self._key._replace(dtype="float32"))
        return {leaf.path: leaf for leaf in found.golden.value.leaves} if found else {}


def _bound_of(entry: Entry, origin: str, *, same_setup: bool) -> Calibrated:
    noise = [noise for noise in entry.noise if noise.same_setup or not same_setup]
    noisiest_source = max(noise, key=lambda noise: noise.measured.largest).source if noise else ""
    measured = widest(noise.measured for noise in noise)
    if same_setup:
        return Calibrated(origin, entry.same, True, measured, noisiest_source)
    return Calibrated(origin, entry.other, False, measured, noisiest_source, _bound_of(entry, origin, same_setup=True))


def _recorded_set(options: Mapping[str, Any]) -> OptionSet:
    try:
        return recorded_set(options, "the test, when it was recorded")
    except OptionError as error:
        raise StoreError(f"a golden was recorded with options that cannot be used: {error}") from None
