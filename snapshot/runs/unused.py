"""Find unused goldens: those that a test passed without, and those whose parameter, test or file is gone.

Each test finds its own with `left_unused`, and `RunEvidence.unused` concludes from all tests. Strict mode fails for
those, and `find_unused` adds the ones that have no test. A test that did not run or did not pass proves nothing.
Another machine may generate other tests from the same file, so a run is certain only of the hardware that it has.

A golden for `any` counts as borrowed if another device recorded it, since only that device may make the check.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Literal, NamedTuple

import pytest

from snapshot.errors import OptionError, SnapshotError, StoreError
from snapshot.git.unseen import WorkingTree
from snapshot.hardware.devices import Device, Machine, started_accelerator
from snapshot.hardware.ids import ANY, backend_of
from snapshot.hardware.provenance import is_from_other_device
from snapshot.project.node_ids import without_parameters
from snapshot.project.project import Project
from snapshot.runs.collected import COLLECTED, CollectedTest, FileTests, is_absent
from snapshot.runs.evidence import RunEvidence, is_pruning, is_used, searched_paths
from snapshot.runs.items import Identity, declared_device, declared_dtype, function_of, identity_of, parameters_of
from snapshot.runs.outcome import UnusedGolden, Use
from snapshot.store.listing import full_title
from snapshot.store.model import Key, Place, all_stores
from snapshot.store.reader import open_store
from snapshot.text import counted

# What is gone: the test file, the test, one of its parameters, or the check of that name.
Reason = Literal["file", "test", "parameter", "name"]


class Unused(NamedTuple):
    place: Place
    key: Key
    reason: Reason
    is_certain: bool  # If not, no test here uses it, but one elsewhere may.


class UnusedInRun(NamedTuple):
    goldens: list[Unused]
    new_files: dict[str, str]  # For a file that is gone, the file that has its tests.
    errors: list[StoreError]  # One for each store that could not be judged.


def has_goldens(project: Project, test: Identity) -> bool:
    """Return whether any readable store has a golden of this test."""
    for owner in project.recorded_hardware(test.file):
        with suppress(StoreError):
            if project.keys_of(Place(test.file, owner), test.id):
                return True
    return False


def left_unused(item: pytest.Item, uses: Sequence[Use], project: Project, machine: Machine) -> list[UnusedGolden]:
    """Return the goldens that a test answers for, and that none of its checks asked for.

    Cases that differ only in their dtype or device share an id, so each answers for the goldens of its own. All of them
    answer together for a golden of a dtype that no case has, and so do tests that a marker gives one id.

    Those that answer together fail at the end of a run in which all of them passed. A name that has only one dtype is
    judged only if no case is deselected. A test that fails, or that skips itself or a subtest, is not judged.
    """
    if not (left := _not_asked_for(item, uses, project, machine)):
        return []
    dtype, names = declared_dtype(item), {use.name for use in uses}
    file = os.path.relpath(item.path, item.config.invocation_params.dir)
    dtype_counts = Counter((place, key.name) for place, key in left)
    found = []
    for (place, key), is_borrowed in sorted(left.items()):
        has_this_dtype = dtype in ("", key.dtype)
        if not has_this_dtype and key.name in names:
            continue  # It is this test's check in another dtype, for which there may be no case on this machine.
        cases = _on_this_device(item, item.config.stash[COLLECTED].tests_of(place.file).by_id.get(key.test, []), place)
        responsible = [case for case in cases if case.dtype in ("", key.dtype)] or cases
        if has_this_dtype or any(case.nodeid == item.nodeid for case in responsible):
            # With `dtype=`, any case may have filed it. That is likely if its name exists in this dtype alone.
            others = [case.nodeid for case in cases if case not in responsible and dtype_counts[place, key.name] == 1]
            functions = [f"{file}::{function}" for function in {function_of(item), *(case.function for case in cases)}]
            golden = full_title(place, key), place.hardware, key.name, key.dtype
            is_shared = len(cases) > 1 or item.config.stash[COLLECTED].may_be_reference(function_of(item))
            found.append(UnusedGolden(*golden, is_borrowed, is_shared, len(responsible), others, functions))
    return found


def _not_asked_for(
    item: pytest.Item, uses: Sequence[Use], project: Project, machine: Machine
) -> dict[tuple[Place, Key], bool]:
    """Return each golden under the test's id that it did not use, and whether it is borrowed.

    For `snapshot prune`, the goldens of all other hardware count as borrowed.
    """
    test = identity_of(item)
    found: dict[tuple[Place, Key], bool] = {}
    # It is for a check to report an absent device or an unreadable store.
    try:
        own = {ANY, *_hardware_of_test(item, uses, machine)}
        others = set(project.recorded_hardware(test.file)) - own if is_pruning(item.config) else set()
    except SnapshotError:
        return {}
    for other in others:
        with suppress(StoreError):
            place = Place(test.file, other)
            found |= {(place, key): True for key in project.keys_of(place, test.id)}
    for hardware in sorted(own):
        with suppress(SnapshotError):
            place, keys = _nearest_goldens(project, Place(test.file, hardware), test.id)
            used = {(use.name, use.dtype) for use in uses if hardware in (use.hardware, ANY) and not use.reference}
            for key in (key for key in keys if (key.name, key.dtype) not in used):
                found[place, key] = place.hardware != hardware
                # A golden for all hardware may come from a check that only one device makes.
                if hardware == ANY and (store := project.find(place, key)):
                    here = machine.in_use(declared_device(item))
                    found[place, key] = is_from_other_device(store.golden(key).provenance, here)
    return found


def _hardware_of_test(item: pytest.Item, uses: Sequence[Use], machine: Machine) -> set[str]:
    """Return the hardware that the test ran on. One that checked no value may have run on the accelerator in use."""
    ran_on = {use.hardware for use in uses} - {ANY}
    if ran_on and "device" not in parameters_of(item):
        return ran_on
    declared = machine.device(declared_device(item))
    return set(filter(None, map(machine.id_for, (declared, declared or started_accelerator()))))


def _nearest_goldens(project: Project, place: Place, test: str) -> tuple[Place, list[Key]]:
    """Return the first store of this backend that has goldens of the test. On another, it may check other things."""
    for owner in project.order_for(place):
        if backend_of(owner) == backend_of(place.hardware):
            store = Place(place.file, owner)
            if keys := project.keys_of(store, test):
                return store, keys
    return place, []


def _on_this_device(item: pytest.Item, cases: Sequence[CollectedTest], place: Place) -> list[CollectedTest]:
    """Leave out the cases for other devices. Another function may use a golden for all hardware from any device."""
    device = declared_device(item)
    return [
        case
        for case in cases
        if not device
        or case.device in ("", device.kind)
        or (place.hardware == ANY and case.function != function_of(item))
    ]


def count_unused(evidence: RunEvidence, project: Project) -> list[str]:
    """Return the line that ends a full run, if there is something to prune."""
    count = sum(golden.is_certain for golden in find_unused(evidence, project).goldens)
    return [f"{counted(count, 'unused golden')}: see `snapshot prune`"] if count else []


def find_unused(evidence: RunEvidence, project: Project) -> UnusedInRun:
    """Return the unused goldens of the files that a run searched, or, given node ids, only those of its tests."""
    config, root, found = evidence.config, project.config.root, UnusedInRun([], {}, [])
    stores: dict[Place, list[Key]] = {}
    has_only_node_ids = all("::" in argument for argument in config.args)
    folders = {project.config.goldens / file.removesuffix(".py") for file in evidence.collected()}
    for path in all_stores(project.config.goldens):
        try:
            if path.parent in folders or not has_only_node_ids:
                with open_store(project.config.goldens, path) as store:
                    stores[store.place] = store.keys()
        except StoreError as error:
            found.errors.append(error)
    run, tree = _FinishedRun(evidence, project), WorkingTree(root)
    searched = searched_paths(config) if config.args_source == pytest.Config.ArgsSource.ARGS else [config.rootpath]
    for place, keys in stores.items():
        if has_only_node_ids:
            found.goldens.extend(run.of_named_tests(place, keys))
        elif evidence.collected().get(place.file) is not None:
            found.goldens.extend(run.of_collected_file(place, keys))
        elif any((root / place.file).is_relative_to(path) for path in searched) and is_absent(root / place.file):
            if tree.leaves_out(root / place.file):
                continue
            lacking = [file for file in evidence.collected() if Place(file, place.hardware) not in stores]
            if new_file := run.file_with_tests(keys, lacking):
                found.new_files[place.file] = new_file
            # The rename of a file that never ran here may leave no sign here.
            is_certain = not new_file and any(Place(place.file, hardware) in stores for hardware in run.hardware)
            found.goldens.extend(Unused(place, key, "file", is_certain) for key in keys)
    return found


class _FinishedRun:
    """Says what a run that has ended shows about the goldens of one store."""

    def __init__(self, evidence: RunEvidence, project: Project) -> None:
        self._evidence = evidence
        self._machine = project.config.machine()
        self._passed = evidence.passed()
        self._used_on = evidence.used_on()
        self._tests = cache(lambda file: FileTests(project.config.root / file, evidence.collected().get(file) or []))
        self._ran_on = cache(self._hardware_of_function)
        self._is_borrowed: dict[tuple[Place, Key], bool] = {}  # For each golden that its tests left unused.
        for nodeid, goldens in evidence.unused().items():
            for outcome in self._passed.get(nodeid, ()):
                for one in goldens:
                    name = Place(outcome.file, one.hardware), Key(outcome.test, one.name, one.dtype)
                    self._is_borrowed[name] = one.is_borrowed and self._is_borrowed.get(name, True)

    @cached_property
    def hardware(self) -> set[str]:
        """The hardware that this machine has shown itself to have. Goldens for "any" belong to all machines."""
        used = {use.hardware for outcomes in self._passed.values() for outcome in outcomes for use in outcome.uses}
        return (used | self._hardware_of_device("")) - {ANY}

    def of_named_tests(self, place: Place, keys: Iterable[Key]) -> Iterator[Unused]:
        """A check that a test no longer makes here is probably gone on other hardware too, so list that as well."""
        for key in keys:
            is_borrowed = self._is_borrowed.get((place, key))
            if is_borrowed is None or (is_borrowed and place.hardware == ANY):
                continue
            is_certain = not is_borrowed and place.hardware != ANY and self._have_all_passed(place, key)
            yield Unused(place, key, "name", is_certain)

    def of_collected_file(self, place: Place, keys: Iterable[Key]) -> Iterator[Unused]:
        tests = self._tests(place.file)
        for key in keys:
            if place.hardware in self._used_on.get((place.file, *key), ()):
                continue
            if reason := self._what_is_gone(place, key):
                may_exist = reason == "test" and tests.mentions(without_parameters(key.test))
                yield Unused(place, key, reason, place.hardware in self.hardware and not may_exist)

    def file_with_tests(self, keys: Iterable[Key], files: Iterable[str]) -> str | None:
        """Return the file that has the most of these keys' tests, if it has at least half."""
        functions = {without_parameters(key.test) for key in keys}
        held = {file: count for file in files if (count := sum(map(self._tests(file).may_hold, functions)))}
        best = max(held, key=held.__getitem__, default=None)
        return best if best and 2 * held[best] >= len(functions) else None

    def _what_is_gone(self, place: Place, key: Key) -> Reason | None:
        tests, function = self._tests(place.file), without_parameters(key.test)
        if function not in tests.by_function:
            return "test"
        if key.test not in tests.by_id:
            return "parameter" if place.hardware in self._ran_on(place.file, function) else None
        if (place, key) in self._is_borrowed:
            is_ours = place.hardware == ANY or not self._is_borrowed[place, key]
            return "name" if is_ours and self._have_all_passed(place, key) else None
        cases = self._cases(place, key)
        is_dtype_gone = (
            all(case.dtype not in ("", key.dtype) for case in cases)
            and not is_used(place.hardware, self._used_on.get((place.file, *key), set()), is_borrowed=False)
            and self._have_all_passed(place, key)
            and place.hardware in self._hardware_of(cases)
        )
        return "parameter" if is_dtype_gone else None

    def _cases(self, place: Place, key: Key) -> list[CollectedTest]:
        """Return the tests with a golden's id, except those for an accelerator if it is a CPU's, and vice versa."""
        is_of_cpu = backend_of(place.hardware) == "cpu"
        cases = self._tests(place.file).by_id.get(key.test, [])
        return [one for one in cases if place.hardware == ANY or not one.device or (one.device == "cpu") == is_of_cpu]

    def _have_all_passed(self, place: Place, key: Key) -> bool:
        """Any case may check any name in any dtype, so a golden is deleted only if all of them passed without it."""
        cases = self._cases(place, key)
        return bool(cases) and all(case.nodeid in self._passed for case in cases)

    def _hardware_of_function(self, file: str, function: str) -> set[str]:
        return self._hardware_of(self._tests(file).by_function[function])

    def _hardware_of(self, cases: Iterable[CollectedTest]) -> set[str]:
        """Return the hardware on which these tests passed."""
        found = set()
        for case in cases:
            if case.nodeid in self._passed:
                used = {use.hardware for outcome in self._passed[case.nodeid] for use in outcome.uses}
                found |= {ANY, *(used - {ANY} or self._hardware_of_device(case.device))}
        return found

    def _hardware_of_device(self, kind: str) -> set[str]:
        with suppress(OptionError):
            if hardware := self._machine.id_for(Device(kind) if kind else None):
                return {hardware}
        return set()
