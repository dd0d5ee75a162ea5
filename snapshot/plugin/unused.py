"""Find the goldens that one test passed without using. Unlike `snapshot prune`, this needs no other test to run."""

from collections.abc import Sequence
from contextlib import suppress

import pytest

from snapshot.errors import SnapshotError
from snapshot.hardware.ids import ANY, backend_of
from snapshot.node_ids import axis_value
from snapshot.plugin.run import Run
from snapshot.runs.items import Identity, declared_device, function_of, parameters_of
from snapshot.runs.outcome import Use
from snapshot.store.model import Key, Place


def unused_goldens(run: Run, item: pytest.Item, test: Identity, uses: Sequence[Use]) -> list[tuple[Place, Key]]:
    """Return the test's goldens that none of `uses` asked for.

    Cases that differ only in their dtype or device share an id, so each answers for the goldens of its own.
    """
    parameters, found = parameters_of(item), set()
    with run.lock, suppress(SnapshotError):  # It is for a check to report an unreadable store or an absent device.
        ran_on = {use.hardware for use in uses} - {ANY}
        if "device" in parameters or not ran_on:
            ran_on = {run.machine.hardware(run.machine.device(declared_device(item))).id}
        for hardware in ran_on if "device" in parameters else [*ran_on, ANY]:
            owner, keys = _nearest_goldens(run, Place(test.file, hardware), test.id)
            used = {(use.name, use.dtype) for use in uses if hardware in (use.hardware, ANY)}
            found |= {(owner, key) for key in keys if key[1:] not in used}
    if found and parameters.get("dtype") is not None and (dtype := axis_value("dtype", parameters["dtype"])):
        found = {(place, key) for place, key in found if key.dtype == dtype}
    return sorted(found) if found and not _shares_its_id(run, item, test) else []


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


def _shares_its_id(run: Run, item: pytest.Item, test: Identity) -> bool:
    """Return whether, through a marker's `id`, another test may be the one that uses them."""
    is_marked = any("id" in marker.kwargs for marker in item.iter_markers("golden"))
    if (cases := run.cases(test.file)) is None:
        return is_marked
    sharing = [case for case in cases if case.id == test.id]
    return len(sharing) > 1 and (is_marked or any(case.function != function_of(item) for case in sharing))


def may_check_in_teardown(item: pytest.Item) -> bool:
    """Return whether a fixture or a finalizer of the test may still make a check after its call."""
    if not isinstance(item, pytest.Function):
        return True
    info = item._fixtureinfo
    asked = {name for found in info.name2fixturedefs.values() for fixture in found for name in fixture.argnames}
    return "request" in info.argnames or not asked.isdisjoint(("snapshot", "golden_snapshot"))
