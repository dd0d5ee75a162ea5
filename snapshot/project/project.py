"""Gather the tolerances that hold for a golden: from its test, the configuration and tolerances.toml."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from snapshot.compare.options import Layer, recorded_layer
from snapshot.compare.tolerance import Calibrated, Policy
from snapshot.errors import OptionError, StoreError
from snapshot.hardware.ids import ANY
from snapshot.project.config import Config
from snapshot.project.lookup import Lookup
from snapshot.store.model import Key, Place, Recorded
from snapshot.store.tolerances import Entry, read_tolerances, tolerances_origin, tolerances_path
from snapshot.values.statistics import widest
from snapshot.values.tree import Leaf

# The path of one test file's tolerances.toml, and its entries by key and leaf path.
_Entries = tuple[str, dict[tuple[Key, str], list[Entry]]]


class Project:
    """A project's configuration, its stores, and its tolerances. The plugin and the commands share it."""

    def __init__(self, config: Config, lookup: Lookup | None = None) -> None:
        self.config = config
        self.lookup = lookup or Lookup(config)
        self._entries: dict[str, _Entries | str] = {}  # A string says why the file cannot be read.

    def policy(
        self, place: Place, key: Key, node: str, given: Sequence[Layer], same_setup: Callable[[], bool]
    ) -> Policy:
        """Return the tolerance policy for one check.

        `place` names the hardware that is running, and `given` holds the options of the call and the markers.
        """
        rules = [
            rule.layer
            for rule in reversed(self.config.rules)
            if rule.selects(node, key.name, place.hardware, same_setup)
        ]
        calibration = partial(self._calibrated, place, key, same_setup)
        twin = _Float32Golden(self.lookup, place, key, same_setup)
        return Policy((*given, *rules), key.dtype, calibration, self.config.preset, twin.leaf)

    def _calibrated(
        self, place: Place, key: Key, same_setup: Callable[[], bool], golden: Leaf, *, any_golden: bool = False
    ) -> Calibrated | None:
        """Return the calibrated bound for a leaf.

        An entry applies only to the exact numbers that were measured, whichever store they come from.
        """
        origin, by_leaf = self._entries_of(place.file)
        if not (entries := {entry.hardware: entry for entry in by_leaf.get((key, golden.path), ())}):
            return None
        is_same = same_setup()
        order = [place.hardware, ANY] if is_same else [*self.lookup.order(place.hardware, entries), *sorted(entries)]
        for entry in (entries[hardware] for hardware in order if hardware in entries):
            if any_golden or entry.digest == golden.digest:
                return _from_entry(origin, entry, same_setup=is_same)
        nearest = self.lookup.order(place.hardware, self.lookup.recorded_hardware(place.file))[:1]
        return Calibrated(origin) if nearest and nearest[0] in entries else None

    def _entries_of(self, file: str) -> _Entries:
        if file not in self._entries:
            goldens, by_leaf = self.config.goldens, defaultdict(list)
            path = tolerances_path(goldens, file)
            try:
                for entry in read_tolerances(goldens, path):
                    by_leaf[entry.key, entry.path].append(entry)
                self._entries[file] = tolerances_origin(goldens, path), by_leaf
            except StoreError as error:
                self._entries[file] = str(error)
        if isinstance(found := self._entries[file], str):
            raise StoreError(found)
        return found

    def recorded_policy(
        self, new: Recorded, old: Recorded, node: str | None = None, *, any_golden: bool = False
    ) -> Policy:
        """Return the policy for comparing `new` with `old` outside a test run.

        The options that `new` was recorded with come first, then the current rules. `any_golden` applies the calibrated
        bounds even if `old` is not the golden that was measured. Use it to compare two new results of the same
        computation.
        """
        (place, golden), key = new, new.golden.key
        given = [_recorded_layer(options) for options in golden.options]
        same_setup = partial(old.has_setup, place.hardware, golden.provenance)
        policy = self.policy(place, key, node or f"{place.file}::{key.test}", given, same_setup)
        return replace(policy, calibration=partial(self._calibrated, place, key, same_setup, any_golden=any_golden))


class _Float32Golden:
    """The golden that has the same test and name as a half-precision one, and the dtype float32."""

    def __init__(self, lookup: Lookup, place: Place, key: Key, same_setup: Callable[[], bool]) -> None:
        self._lookup = lookup
        self._place = place
        self._key = key
        self._same_setup = same_setup

    def leaf(self, path: str) -> Leaf | None:
        return self._leaves.get(path)

    @cached_property
    def _leaves(self) -> dict[str, Leaf]:
        found = None if self._same_setup() else self._lookup.recorded(self._place, self._key._replace(dtype="float32"))
        return {leaf.path: leaf for leaf in found.golden.value.leaves} if found else {}


def _from_entry(origin: str, entry: Entry, *, same_setup: bool) -> Calibrated:
    noise = [noise for noise in entry.noise if noise.same_setup or not same_setup]
    noisiest_source = max(noise, key=lambda noise: noise.measured.largest).source if noise else ""
    measured = widest(noise.measured for noise in noise)
    if same_setup:
        return Calibrated(origin, entry.same, True, measured, noisiest_source)
    return Calibrated(
        origin, entry.other, False, measured, noisiest_source, _from_entry(origin, entry, same_setup=True)
    )


def _recorded_layer(options: Mapping[str, Any]) -> Layer:
    try:
        return recorded_layer(options, "the test, when it was recorded")
    except OptionError as error:
        raise StoreError(f"a golden was recorded with options that cannot be used: {error}") from None
