"""Which goldens a run shows to be unused. Whatever did not run, or did not pass, shows nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

from snapshot.errors import OptionError, StoreError
from snapshot.hardware.devices import Device
from snapshot.plugin.census import Case
from snapshot.plugin.outcome import Outcome
from snapshot.plugin.roster import Roster, is_absent, without_parameters
from snapshot.plugin.run import Run
from snapshot.store.model import Key, Place, all_stores
from snapshot.store.prune import Reason, Unused

# For each test that passed, what it did with goldens: nothing, if it has stopped using the fixture.
Passed = Mapping[str, Sequence[Outcome]]


def find_unused(
    run: Run, collected: Mapping[str, list[Case]], passed: Passed, in_scope: Callable[[str], bool]
) -> Unused:
    """`collected` has the files that were collected whole; `in_scope` tells which absent files count."""
    config = run.config
    judge_of = cache(lambda file: _Judge(run, Roster(config.root / file, collected[file]), passed))
    unused = Unused()
    for path in all_stores(config.goldens):
        try:
            place, keys = run.index_of(path)
        except StoreError as error:
            unused.errors.append(error)
            continue
        found: dict[Key, Reason] = {}
        if place.file in collected:
            found = judge_of(place.file).unused(place, keys)
        elif in_scope(place.file) and is_absent(config.root / place.file):
            found = dict.fromkeys(keys, "file")
        if found:
            unused.goldens[place] = found
    return unused


class _Judge:
    def __init__(self, run: Run, roster: Roster, passed: Passed) -> None:
        self._run = run
        self._roster = roster
        self._passed = passed
        self._function_ran_on = cache(lambda function: self._ran_on(roster.by_function[function]))
        self._file_ran_on = cache(partial(self._ran_on, roster.cases))

    def unused(self, place: Place, keys: Iterable[Key]) -> dict[Key, Reason]:
        by_test: dict[str, list[Key]] = defaultdict(list)
        for key in keys:
            by_test[key.test].append(key)
        found: dict[Key, Reason] = {}
        for test, own in by_test.items():
            if test in self._roster.by_id:
                found |= dict.fromkeys(self._unchecked(self._roster.by_id[test], own, place.hardware), "name")
            elif reason := self._gone(without_parameters(test), place.hardware):
                found |= dict.fromkeys(own, reason)
        return found

    def _gone(self, function: str, hardware: str) -> Reason | None:
        roster = self._roster
        if function in roster.by_function:
            return "parameter" if hardware in self._function_ran_on(function) else None
        if roster.lacks(function) and (not roster.definitions.makes_names or hardware in self._file_ran_on()):
            return "test"
        return None

    def _unchecked(self, cases: list[Case], keys: list[Key], hardware: str) -> list[Key]:
        """`cases` share an id, so they differ in device or dtype, and any of them may check any name."""
        used = {
            (name, dtype)
            for case in cases
            for outcome in self._passed.get(case.nodeid, ())
            for running, name, dtype, _, owner in outcome.uses
            if hardware in (running, owner)
        }
        left = [key for key in keys if key[1:] not in used]
        if not left or hardware not in self._ran_on(cases):
            return []
        is_certain = all(case.nodeid in self._passed or _is_elsewhere(case, hardware) for case in cases)
        return left if is_certain else []

    def _ran_on(self, cases: Iterable[Case]) -> set[str]:
        """The hardware on which these tests passed."""
        found = set()
        for case in cases:
            if case.nodeid in self._passed:
                used = {use[0] for outcome in self._passed[case.nodeid] for use in outcome.uses}
                found |= used or self._declared(case)
        return found

    def _declared(self, case: Case) -> set[str]:
        with suppress(OptionError):
            return {self._run.hardware(self._run.device(Device(case.device) if case.device else None)).id}
        return set()


def _is_elsewhere(case: Case, hardware: str) -> bool:
    """Whether a test is for the other side of the line between the CPU and accelerators."""
    return bool(case.device) and (case.device == "cpu") != hardware.startswith("cpu")
