"""A project's configuration, stores and comparison, joined. The plugin and the commands share it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from snapshot.compare.options import Layer, parse_options
from snapshot.compare.suspicious import Suspicion, suspicions
from snapshot.compare.tolerance import Calibrated, Policy
from snapshot.compare.verdict import compare
from snapshot.config import Config
from snapshot.errors import OptionError, StoreError
from snapshot.lookup import Lookup
from snapshot.store.accept import Acceptance, accept
from snapshot.store.calibration import Entry
from snapshot.store.model import Golden, Key, Place
from snapshot.store.pending import Pending
from snapshot.store.tolerances import read_tolerances, tolerances_origin, tolerances_path
from snapshot.values.deviation import widest
from snapshot.values.tree import Leaf

# Of one test file: where its tolerances.toml lies, and the entries by key and path.
_Entries = tuple[str, dict[tuple[Key, str], list[Entry]]]


class Project(Lookup):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._entries: dict[str, _Entries | str] = {}  # or why the file cannot be read

    def policy(
        self, place: Place, key: Key, node: str, given: Sequence[Layer], same_setup: Callable[[], bool]
    ) -> Policy:
        """`place` has the running hardware, and `given` the options of the call and the markers."""
        rules = [
            rule.layer
            for rule in reversed(self.config.rules)
            if rule.selects(node, key.name, place.hardware, same_setup)
        ]
        return Policy(
            (*given, *rules), key.dtype, partial(self._calibrated, place, key, same_setup), self.config.preset
        )

    def _calibrated(
        self, place: Place, key: Key, same_setup: Callable[[], bool], golden: Leaf, *, any_golden: bool = False
    ) -> Calibrated | None:
        """An entry holds only for the very numbers that were measured, whichever store they come from."""
        origin, by_leaf = self._entries_of(place.file)
        if not (entries := {entry.hardware: entry for entry in by_leaf.get((key, golden.path), ())}):
            return None
        is_same = same_setup()
        order = [place.hardware] if is_same else [*self.lookup_order(place.hardware, entries), *sorted(entries)]
        for entry in (entries[hardware] for hardware in order if hardware in entries):
            if any_golden or entry.digest == golden.digest:
                noise = [noise for noise in entry.noise if noise.same_setup or not is_same]
                under = max(noise, key=lambda noise: noise.measured.largest).source if noise else ""
                measured = widest(noise.measured for noise in noise)
                return Calibrated(origin, entry.same if is_same else entry.other, is_same, measured, under)
        nearest = self.lookup_order(place.hardware, self.recorded_hardware(place.file))[:1]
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

    def recorded_policy(self, place: Place, golden: Golden, *, same_setup: bool, node: str | None = None) -> Policy:
        """For comparing outside a test run: today's rules, under the options that `golden` was recorded with."""
        node = node or f"{place.file}::{golden.key.test}"
        given = [_recorded_layer(options) for options in golden.options]
        return self.policy(place, golden.key, node, given, lambda: same_setup)

    def accept(self, values: Iterable[Pending], *, force: bool = False) -> Acceptance[Suspicion]:
        """The caller holds the lock."""
        return accept(self.config.goldens, values, self, force=force)

    def agree(self, first: Pending, second: Pending) -> bool:
        """Whether the test that left `second` would pass with `first` as its golden."""
        same_setup = first.golden.provenance == second.golden.provenance
        policy = self.recorded_policy(second.place, second.golden, same_setup=same_setup, node=second.node)
        # Neither value is the golden that was measured, but both come from the computation that was.
        calibration = partial(self._calibrated, second.place, second.golden.key, lambda: same_setup, any_golden=True)
        policy = replace(policy, calibration=calibration)
        return compare(first.golden.value, second.golden.value, policy).passed

    def flags(self, old: Golden | None, new: Pending) -> list[Suspicion]:
        with suppress(StoreError):  # a damaged golden is still worth replacing
            return suspicions(old.value if old else None, new.golden.value)
        return suspicions(None, new.golden.value)


def _recorded_layer(options: Mapping[str, Any]) -> Layer:
    try:
        return Layer(parse_options(options), "the test, when it was recorded")
    except OptionError as error:
        raise StoreError(f"a golden was recorded with options that cannot be used: {error}") from None
