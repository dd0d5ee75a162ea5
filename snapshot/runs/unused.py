"""Find the goldens that a run shows to be unused. A test that did not run or did not pass proves nothing.

Another machine may generate other tests from the same file, so a run speaks only for the hardware that it has.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

from snapshot.errors import OptionError, StoreError
from snapshot.hardware.devices import Device, Machine
from snapshot.hardware.ids import ANY
from snapshot.project.lookup import Lookup
from snapshot.project.node_ids import without_parameters
from snapshot.runs.collected import CollectedTest, FileTests, is_absent
from snapshot.runs.outcome import Outcome
from snapshot.store.model import Key, Place, all_stores

# What each passing test did with goldens. The list is empty if it no longer uses the fixture.
Passed = Mapping[str, Sequence[Outcome]]
# What is gone: the test file, the test, one of its parameters, or the check of that name.
Reason = Literal["file", "test", "parameter", "name"]


Goldens = dict[Place, dict[Key, Reason]]


@dataclass
class Unused:
    goldens: Goldens = field(default_factory=dict)
    doubtful: Goldens = field(default_factory=dict)  # No test here uses these, but one elsewhere may.
    moves: dict[str, str] = field(default_factory=dict)  # For a file that is gone, the name that it may have now.
    errors: list[StoreError] = field(default_factory=list)  # One for each store that could not be judged.

    @property
    def count(self) -> int:
        return sum(map(len, self.goldens.values()))

    def named(self, takes_hardware: Callable[[str], bool]) -> "Unused":
        """Return only the goldens of the hardware that the user named, with the doubtful ones counted as unused."""
        places = [place for place in self.goldens | self.doubtful if takes_hardware(place.hardware)]
        goldens = {place: self.goldens.get(place, {}) | self.doubtful.get(place, {}) for place in places}
        return replace(self, goldens=goldens, doubtful={})


def find_unused(
    lookup: Lookup, collected: Mapping[str, list[CollectedTest] | None], passed: Passed, in_scope: Callable[[str], bool]
) -> Unused:
    """Return the unused goldens.

    `collected` has None for a file that was not collected completely. `in_scope` says whether a missing file lies under
    the paths that pytest searched.
    """
    config, unused = lookup.config, Unused()
    stores: dict[Place, list[Key]] = {}
    for path in all_stores(config.goldens):
        try:
            place, keys = lookup.keys_in(path)
            stores[place] = list(keys)
        except StoreError as error:
            unused.errors.append(error)
    machine = config.machine()
    tests = {file: FileTests(config.root / file, cases or []) for file, cases in collected.items()}
    evidence_of = cache(lambda file: _FileEvidence(machine, tests[file], passed))
    here = cache(lambda: _hardware_here(machine, passed))

    for place, keys in stores.items():
        if collected.get(place.file) is not None:
            for key, reason in evidence_of(place.file).unused(place, keys).items():
                may_exist = reason == "test" and tests[place.file].mentions(without_parameters(key.test))
                is_certain = place.hardware in here() and not may_exist
                (unused.goldens if is_certain else unused.doubtful).setdefault(place, {})[key] = reason
        elif in_scope(place.file) and is_absent(config.root / place.file):
            lacking = {file: one for file, one in tests.items() if Place(file, place.hardware) not in stores}
            if successor := _successor(keys, lacking):
                unused.moves[place.file] = successor
            # The rename of a file that never ran here may leave no sign here.
            is_certain = not successor and any(Place(place.file, hardware) in stores for hardware in here())
            (unused.goldens if is_certain else unused.doubtful)[place] = dict.fromkeys(keys, "file")
    return unused


def find_unused_by_name(lookup: Lookup, collected: Mapping[str, list[CollectedTest] | None], passed: Passed) -> Unused:
    """Return the unused goldens of the tests that passed, for a run that was given nothing but node ids.

    A check that they no longer make here is probably gone on other hardware too, so its goldens there are doubtful.
    """
    unused, machine = Unused(), lookup.config.machine()
    here = _hardware_here(machine, passed)
    for file, cases in collected.items():
        tests = FileTests(lookup.config.root / file, cases or [])
        evidence = _FileEvidence(machine, tests, passed)
        for place in [Place(file, hardware) for hardware in lookup.stores_of(file)]:
            try:
                for test in {case.id for case in tests.cases if case.nodeid in passed}:
                    ran = [case.device for case in tests.by_id[test] if case.nodeid in passed]
                    used = [one for device in ran for one in machine.in_use(Device(device) if device else None)]
                    keys = lookup.keys_of(place, test)
                    keys = [key for key in keys if not lookup.is_for_other_device(place, key, used)]
                    certain = evidence.unused(place, keys) if place.hardware in here else {}
                    for key in evidence.unchecked_here(test, keys, place.hardware):
                        (unused.goldens if key in certain else unused.doubtful).setdefault(place, {})[key] = "name"
            except StoreError as error:
                unused.errors.append(error)
    return unused


def _hardware_here(machine: Machine, passed: Passed) -> set[str]:
    """Return the hardware that this machine has shown itself to have. Goldens for "any" belong to all machines."""
    used = {use.hardware for outcomes in passed.values() for outcome in outcomes for use in outcome.uses}
    return (used | _hardware_of(machine, "")) - {ANY}


def _hardware_of(machine: Machine, device: str) -> set[str]:
    with suppress(OptionError):
        if hardware := machine.id_for(Device(device) if device else None):
            return {hardware}
    return set()


def _successor(keys: Iterable[Key], files: Mapping[str, FileTests]) -> str | None:
    """Return the file that has the most of these keys' tests, if it has at least half."""
    functions = {without_parameters(key.test) for key in keys}
    held = {file: count for file, tests in files.items() if (count := sum(map(tests.may_hold, functions)))}
    best = max(held, key=held.__getitem__, default=None)
    return best if best and 2 * held[best] >= len(functions) else None


class _FileEvidence:
    def __init__(self, machine: Machine, tests: FileTests, passed: Passed) -> None:
        self._machine = machine
        self._tests = tests
        self._passed = passed
        self._function_ran_on = cache(lambda function: self._ran_on(tests.by_function[function]))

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
        if function not in self._tests.by_function:
            return "test"
        return "parameter" if hardware in self._function_ran_on(function) else None

    def _unchecked(self, cases: list[CollectedTest], keys: list[Key], hardware: str) -> list[Key]:
        """Return the keys that these tests certainly no longer check.

        The tests share an id, so they differ only in device or dtype, and any of them may check any name.
        """
        used = {
            (use.name, use.dtype)
            for case in cases
            for outcome in self._passed.get(case.nodeid, ())
            for use in outcome.uses
            if hardware in (use.hardware, use.owner, ANY)
        }
        left = [key for key in keys if key[1:] not in used]
        if not left or hardware not in self._ran_on(cases):
            return []
        is_certain = all(case.nodeid in self._passed or _is_for_other_device(case, hardware) for case in cases)
        return left if is_certain else []

    def unchecked_here(self, test: str, keys: list[Key], hardware: str) -> list[Key]:
        """Return the keys that the cases of their dtype passed without, on that hardware or else on this one."""
        cases = self._tests.by_id[test]
        uses = [use for case in cases for outcome in self._passed.get(case.nodeid, ()) for use in outcome.uses]
        if hardware != ANY:
            own = [use for use in uses if hardware in (use.hardware, use.owner)]
            uses = own if hardware in self._ran_on(cases) else [use for use in uses if use.hardware != ANY]
        used, names = {(use.name, use.dtype) for use in uses}, {use.name for use in uses}

        def has_passed_without(key: Key) -> bool:
            answering = [case for case in cases if case.dtype in ("", key.dtype)] or (
                [] if key.name in names else cases
            )
            devices = {case.device for case in answering}
            return bool(devices - {case.device for case in answering if case.nodeid not in self._passed})

        return [key for key in keys if key[1:] not in used and has_passed_without(key)]

    def _ran_on(self, cases: Iterable[CollectedTest]) -> set[str]:
        """Return the hardware on which these tests passed."""
        found = set()
        for case in cases:
            if case.nodeid in self._passed:
                used = {use.hardware for outcome in self._passed[case.nodeid] for use in outcome.uses}
                found |= {ANY, *(used - {ANY} or _hardware_of(self._machine, case.device))}
        return found


def _is_for_other_device(case: CollectedTest, hardware: str) -> bool:
    """Return whether the test is for an accelerator while `hardware` is a CPU, or the other way round."""
    return hardware != ANY and bool(case.device) and (case.device == "cpu") != hardware.startswith("cpu")
