"""What all tests of one process share: the project with its open stores, the machine, and the pending folders."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path

import pytest

from snapshot.compare.paths import path_matches, selects
from snapshot.compare.sketches import with_sketches
from snapshot.compare.tolerance import Policy
from snapshot.errors import SnapshotError, StoreError
from snapshot.git.code import RunningCode
from snapshot.hardware.devices import started_accelerator
from snapshot.hardware.ids import ANY
from snapshot.plugin.mode import Mode
from snapshot.plugin.model import Check, Found
from snapshot.plugin.references import find_reference
from snapshot.project.config import Config, Rule
from snapshot.project.project import Project
from snapshot.runs.collected import CollectedTests
from snapshot.runs.items import declared_device, file_of_item, node_of
from snapshot.runs.moves import MoveFinder
from snapshot.store.model import Key
from snapshot.store.pending import Leftovers, Pending, write_pending
from snapshot.text import matches
from snapshot.values.dtypes import coarser
from snapshot.values.file_paths import file_paths_in, respelled
from snapshot.values.sketches import SAMPLED, Sketch, sketch_in, sketch_of
from snapshot.values.tree import Leaf, Value


class Run:
    def __init__(self, config: Config, mode: Mode, collected: CollectedTests) -> None:
        self.config = config
        self.mode = mode
        self.project = Project(config)
        self.machine = config.machine()
        self.moves = MoveFinder(self.project, collected)
        self.lock = threading.RLock()  # A test may check from several threads, and they share the open stores.
        self._collected = collected
        self._idle_rules = list(config.rules)  # Those that no check of this process has matched yet.
        self._leftovers: dict[str, list[Leftovers]] = {}

    def find(self, check: Check, *, for_trace: bool = False) -> Found | None:
        if check.settings.against:
            return find_reference(self.project, self._collected, check, for_trace=for_trace)
        if (store := self.project.find(check.home, check.key)) is None:
            return None
        return Found(check, store.place, store.digest(check.key), partial(store.golden, check.key))

    def judges(self, check: Check) -> bool:
        """An update leaves out the checks against a reference, since it may be about to change that."""
        return not check.settings.against or not self.mode.mismatch_passes or self.mode.observes

    def policy(self, check: Check, is_same_setup: Callable[[], bool] = lambda: True) -> Policy:
        """Without `is_same_setup`, this is the policy between two values of this run."""
        return self.project.policy(check.place, check.key, check.node, check.settings.option_sets, is_same_setup)

    def policy_for(self, found: Found) -> Policy:
        policy = self.policy(found.check, found.is_same_setup)
        if not found.reference:
            return policy
        dtype = coarser(policy.dtype, found.golden.key.dtype)
        return Policy(policy.option_sets, dtype, preset=policy.preset, is_reference=True)

    def to_store(self, check: Check, value: Value, find: Callable[[], Found | None] | None = None) -> Value:
        """Return a value or a step as its golden would hold it. What has a reference is not stored, and stays whole."""
        value = self._without_folders(check, value)
        may_be_large = not check.settings.against and any(leaf.length >= SAMPLED for leaf in value.leaves)
        if not may_be_large:
            return value
        # An update trusts no sums but its own, so that it can mend a golden.
        sketch = partial(self._sketch, cache(find)) if find and not self.mode.mismatch_passes else sketch_of
        return with_sketches(value, self.policy(check), sketch)

    def _sketch(self, find: Callable[[], Found | None], leaf: Leaf) -> Sketch:
        """An unchanged array takes its golden's sketch, which saves computing the sums."""
        with self.lock, suppress(StoreError):  # The comparison reports a store that cannot be read.
            if (found := find()) and (recorded := sketch_in(found.golden.value, leaf)):
                return recorded
        return sketch_of(leaf)

    def files_for_any(self, node: str, key: Key, value: Value) -> bool:
        """Return whether the configuration gives this check one golden for all hardware."""
        return any(rule.files_for_any(node, key.name, key.dtype or value.label) for rule in self.config.for_any)

    def note_matching_rules(self, check: Check, value: Value) -> None:
        """Note the rules that this check matches, whatever their hardware and setup."""
        if self._idle_rules:
            self._idle_rules = [rule for rule in self._idle_rules if not _matches(rule, check, value)]

    @property
    def matched_rules(self) -> list[str]:
        """The sources of the rules that the checks of this process have matched so far."""
        return [rule.option_set.source for rule in self.config.rules if rule not in self._idle_rules]

    def write_pending(self, values: Sequence[Pending]) -> Path:
        """Write one test's values for one hardware."""
        if not self.mode.observes:  # An update may leave them pending too, and only this process knows its imports.
            code = self._code.now()
            values = [replace(value, code=code) for value in values]
        path = write_pending(self.mode.destination, values)
        self._leftovers_of(values[0].place.file)[0].add(path)
        return path

    def clear_leftovers(self, item: pytest.Item, used: set[str]) -> None:
        """Drop what a test left earlier on any hardware that it uses here. Values from other machines stay."""
        node = node_of(item)
        folders = [leftovers for leftovers in self._leftovers_of(file_of_item(item)) if leftovers.has(node)]
        if not folders or item.config.getoption("setuponly", False):
            return
        hardware = {*used, ANY}
        with suppress(SnapshotError):  # The test may have been skipped because its device is absent.
            declared = self.machine.device(declared_device(item))
            hardware.add(self.machine.hardware(declared).id)
            hardware.add(self.machine.hardware(declared or started_accelerator()).id)
        for leftovers in folders:
            leftovers.clear(node, hardware)

    def _without_folders(self, check: Check, value: Value) -> Value:
        """A path that the golden holds as given stays so, since it may be the same on every machine."""
        if not (given := list(file_paths_in(value))):
            return value
        wanted = check.without_folders("\0".join(given)).split("\0")  # One call is far quicker than one for each.
        if wanted == given or len(wanted) != len(given):  # A path with a NUL in it names no file.
            return value
        spellings = dict(zip(given, wanted, strict=True))
        with self.lock, suppress(SnapshotError):  # The check itself reports a golden that it cannot use.
            found = self.find(check)
            for held in file_paths_in(found.golden.value) if found else ():
                spellings.pop(held, None)
        return respelled(value, spellings)

    @cached_property
    def _code(self) -> RunningCode:
        return RunningCode(self.config)

    def _leftovers_of(self, file: str) -> list[Leftovers]:
        """Return a test file's pending files in the run's destination, and then in the project's pending folder."""
        if file not in self._leftovers:
            folders = [self.mode.destination, *([] if self.mode.observes else [self.config.pending])]
            self._leftovers[file] = [Leftovers(folder, file) for folder in dict.fromkeys(folders)]
        return self._leftovers[file]


def _matches(rule: Rule, check: Check, value: Value) -> bool:
    if not matches(rule.test, check.node) or not matches(rule.name, check.key.name):
        return False
    ignored = rule.option_set.options.ignore
    return any(
        selects(rule.option_set, leaf.path, leaf.kind, check.key.dtype)
        and (not ignored or any(path_matches(pattern, leaf.path) for pattern in ignored))
        for leaf in value.leaves
    )
