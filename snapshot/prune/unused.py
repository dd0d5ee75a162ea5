"""Find the goldens that a run shows to be unused. A test that did not run or did not pass proves nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Literal

from snapshot.errors import OptionError, StoreError
from snapshot.hardware.devices import Device, Machine
from snapshot.lookup import Lookup
from snapshot.node_ids import without_parameters
from snapshot.prune.collected import CollectedTest
from snapshot.prune.file_tests import FileTests, is_absent
from snapshot.runs.outcome import Outcome
from snapshot.store.model import Key, Place, all_stores

# What each passing test did with goldens. The list is empty if it no longer uses the fixture.
Passed = Mapping[str, Sequence[Outcome]]
# What is gone: the test file, the test, one of its parameters, or the check of that name.
Reason = Literal["file", "test", "parameter", "name"]


@dataclass
class Unused:
    goldens: dict[Place, dict[Key, Reason]] = field(default_factory=dict)
    errors: list[StoreError] = field(default_factory=list)  # One for each store that could not be judged.

    @property
    def count(self) -> int:
        return sum(map(len, self.goldens.values()))


def find_unused(
    lookup: Lookup, collected: Mapping[str, list[CollectedTest]], passed: Passed, in_scope: Callable[[str], bool]
) -> Unused:
    """Return the unused goldens.

    `collected` holds the files that were collected completely. `in_scope` says whether a missing file lies under the
    paths that pytest searched.
    """
    config = lookup.config
    machine = Machine(config.device)
    evidence_of = cache(lambda file: _FileEvidence(machine, FileTests(config.root / file, collected[file]), passed))
    unused = Unused()
    for path in all_stores(config.goldens):
        try:
            place, keys = lookup.keys_in(path)
        except StoreError as error:
            unused.errors.append(error)
            continue
        found: dict[Key, Reason] = {}
        if place.file in collected:
            found = evidence_of(place.file).unused(place, keys)
        elif in_scope(place.file) and is_absent(config.root / place.file):
            found = dict.fromkeys(keys, "file")
        if found:
            unused.goldens[place] = found
    return unused


class _FileEvidence:
    def __init__(self, machine: Machine, tests: FileTests, passed: Passed) -> None:
        self._machine = machine
        self._tests = tests
        self._passed = passed
        self._function_ran_on = cache(lambda function: self._ran_on(tests.by_function[function]))
        self._file_ran_on = cache(partial(self._ran_on, tests.cases))

    def unused(self, place: Place, keys: Iterable[Key]) -> dict[Key, Reason]:
        by_test: dict[str, list[Key]] = defaultdict(list)
        for key in keys:
            by_test[key.test].append(key)
        found: dict[Key, Reason] = {}
        for test, own in by_test.items():
            if test in self._tests.by_id:
                found |= dict.fromkeys(self._unchecked(self._tests.by_id[test], own, place.hardware), "name")
            elif reason := self._gone(without_parameters(test), place.hardware):
                found |= dict.fromkeys(own, reason)
        return found

    def _gone(self, function: str, hardware: str) -> Reason | None:
        tests = self._tests
        if function in tests.by_function:
            return "parameter" if hardware in self._function_ran_on(function) else None
        if tests.lacks(function) and (not tests.definitions.makes_names or hardware in self._file_ran_on()):
            return "test"
        return None

    def _unchecked(self, cases: list[CollectedTest], keys: list[Key], hardware: str) -> list[Key]:
        """Return the keys that these tests certainly no longer check.

        The tests share an id, so they differ only in device or dtype, and any of them may check any name.
        """
        used = {
            (use.name, use.dtype)
            for case in cases
            for outcome in self._passed.get(case.nodeid, ())
            for use in outcome.uses
            if hardware in (use.hardware, use.owner)
        }
        left = [key for key in keys if key[1:] not in used]
        if not left or hardware not in self._ran_on(cases):
            return []
        is_certain = all(case.nodeid in self._passed or _is_for_other_device(case, hardware) for case in cases)
        return left if is_certain else []

    def _ran_on(self, cases: Iterable[CollectedTest]) -> set[str]:
        """Return the hardware on which these tests passed."""
        found = set()
        for case in cases:
            if case.nodeid in self._passed:
                used = {use.hardware for outcome in self._passed[case.nodeid] for use in outcome.uses}
                found |= used or self._declared(case)
        return found

    def _declared(self, case: CollectedTest) -> set[str]:
        with suppress(OptionError):
            return {self._machine.hardware(self._machine.device(Device(case.device) if case.device else None)).id}
        return set()


def _is_for_other_device(case: CollectedTest, hardware: str) -> bool:
    """Return whether the test is for an accelerator while `hardware` is a CPU, or the other way round."""
    return bool(case.device) and (case.device == "cpu") != hardware.startswith("cpu")
