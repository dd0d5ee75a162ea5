"""Find the goldens that one test passed without using. Unlike `snapshot prune`, this needs no other test to run."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pytest

from snapshot.errors import SnapshotError
from snapshot.hardware.devices import started_accelerator
from snapshot.hardware.ids import ANY, backend_of
from snapshot.plugin.check import Checks
from snapshot.plugin.run import Run
from snapshot.runs.collected import CollectedTest
from snapshot.runs.items import Identity, declared_device, declared_dtype, function_of, parameters_of
from snapshot.runs.outcome import UnusedGolden
from snapshot.store.model import Key, Place


def unused_goldens(checks: Checks) -> Iterator[UnusedGolden]:
    """Yield the goldens that the test answers for, and that none of its checks asked for.

    Cases that differ only in their dtype or device share an id, so each answers for the goldens of its own. All of them
    answer together for a golden of a dtype that no case has, and so do tests that a marker gives one id.
    """
    item, dtype = checks.item, declared_dtype(checks.item)
    file = os.path.relpath(item.path, item.config.invocation_params.dir)
    names = {use.name for use in checks.uses}
    left = sorted(_not_asked_for(checks))
    dtype_counts = Counter((place, key.name) for place, key, _ in left)
    for place, key, is_borrowed in left:
        if dtype not in ("", key.dtype) and key.name in names:
            continue  # It is this test's check in another dtype, for which there may be no case on this machine.
        cases = _on_this_device(item, checks.run.tests_of(checks.test.file).by_id.get(key.test, []), place)
        answering = [case for case in cases if case.dtype in ("", key.dtype)] or cases
        if dtype in ("", key.dtype) or any(case.nodeid == item.nodeid for case in answering):
            from snapshot.store.listing import full_title

            # With `dtype=`, any case may have filed it. That is likely if its name exists in this dtype alone.
            others = [case.nodeid for case in cases if case not in answering]
            awaited, is_shared = others if dtype_counts[place, key.name] == 1 else [], len(cases) > 1
            functions = [f"{file}::{function}" for function in {function_of(item), *(case.function for case in cases)}]
            golden = full_title(place, key), place.hardware, key.name, key.dtype
            yield UnusedGolden(*golden, is_borrowed, is_shared, len(answering), awaited, functions)


def _not_asked_for(checks: Checks) -> set[tuple[Place, Key, bool]]:
    """Return each golden under the test's id that it did not use, and whether it is borrowed."""
    run, test, found = checks.run, checks.test, set()
    with run.lock, suppress(SnapshotError):  # It is for a check to report an unreadable store or an absent device.
        for hardware in (ANY, *_hardware_of(checks)):
            place, keys = _nearest_goldens(run, Place(test.file, hardware), test.id)
            used = {(use.name, use.dtype) for use in checks.uses if hardware in (use.hardware, ANY)}
            for key in (key for key in keys if key[1:] not in used):
                here = run.machine.in_use(declared_device(checks.item))
                found.add((place, key, place.hardware != hardware or run.lookup.is_for_other_device(place, key, here)))
    return found


def _hardware_of(checks: Checks) -> set[str]:
    """Return the hardware that the test ran on. One that checked no value may have run on the accelerator in use."""
    machine, ran_on = checks.run.machine, {use.hardware for use in checks.uses} - {ANY}
    if ran_on and "device" not in parameters_of(checks.item):
        return ran_on
    declared = machine.device(declared_device(checks.item))
    return set(filter(None, map(machine.id_for, (declared, declared or started_accelerator()))))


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


def has_goldens(run: Run, test: Identity) -> bool:
    """Return whether any hardware has a golden of this test."""
    with run.lock:
        return any(run.lookup.keys_of(Place(test.file, owner), test.id) for owner in run.lookup.stores_of(test.file))


def _nearest_goldens(run: Run, place: Place, test: str) -> tuple[Place, list[Key]]:
    """Return the first store of this backend that has goldens of the test. On another, it may check other things."""
    for owner in run.lookup.order_for(place):
        if backend_of(owner) == backend_of(place.hardware):
            store = Place(place.file, owner)
            if keys := run.lookup.keys_of(store, test):
                return store, keys
    return place, []


def may_check_in_teardown(item: pytest.Item) -> bool:
    """Return whether a fixture or a finalizer of the test may still make a check after its call."""
    if not isinstance(item, pytest.Function):
        return True
    info = item._fixtureinfo
    asked = {name for found in info.name2fixturedefs.values() for fixture in found for name in fixture.argnames}
    return "request" in info.argnames or not asked.isdisjoint(("snapshot", "golden_snapshot"))
