"""Find the golden that `against` names: that of another test, or a file of dumped steps.

It comes from the hardware that this one would borrow from, or else from any, the CPU first. `prune` keeps a reference
that a test of its run uses.
"""

import posixpath
from collections.abc import Collection, Sequence
from pathlib import Path

from snapshot.errors import BadReference, SnapshotError
from snapshot.files.dumps import read_trace
from snapshot.files.formats import read_value
from snapshot.hardware.ids import ANY, backend_of, nearest_first
from snapshot.hardware.probes import cpu_id
from snapshot.plugin.model import Check, Found
from snapshot.project.node_ids import (
    FiledId,
    filed_ids,
    parameter_words,
    split_node,
    with_parameter_words,
    without_parameters,
)
from snapshot.project.project import Project
from snapshot.runs.collected import CollectedTests, FileTests
from snapshot.store.model import Golden, Key, Place
from snapshot.text import some
from snapshot.values.dtypes import FLOATS
from snapshot.values.steps import is_trace


def find_reference(project: Project, collected: CollectedTests, check: Check, *, for_trace: bool) -> Found:
    if isinstance(against := check.settings.against, Path):
        return _dump(check, against, for_trace)
    assert against
    file, test = _named(project, check)
    keys = _keys(project, collected, check, file, test)
    # Without a dtype in its key, a golden is most likely in float32.
    key = min(keys, key=lambda one: (FLOATS.get(one.dtype, FLOATS["float32"]).eps, one.dtype != check.key.dtype, one))
    owners = project.owners(file, key)
    place = Place(file, [*project.order(check.place.hardware, owners), *nearest_first(cpu_id(), owners), *owners][0])
    is_near = backend_of(place.hardware) in (backend_of(check.place.hardware), ANY)
    if (file, key) == (check.place.file, check.key) and is_near:
        raise BadReference(f"its reference {against} is its own golden, which is a cycle; name another test")
    store = project.find(place, key)
    assert store
    golden = store.golden(key)
    if for_trace and not is_trace(golden.value):
        raise BadReference(f"its reference in {against} is no trace; record it with trace, or use check here")
    title = key.test if file == check.place.file else f"{file}::{key.test}"
    return Found(check, store.place, None, lambda: golden, reference=f"{title} [{golden.dtype}]")


def reference_key(project: Project, check: Check, found: Found | None) -> tuple[str, str, str] | None:
    """Return the file, the test id and the dtype of a check's reference. One that was not found is taken as given."""
    if found and found.reference and found.place:
        return found.place.file, found.golden.key.test, found.golden.key.dtype
    if isinstance(check.settings.against, str):
        return *_named(project, check), check.key.dtype
    return (str(check.settings.against), "", "") if check.settings.against else None


def _named(project: Project, check: Check) -> tuple[str, str]:
    """Return the file and the test that `against` names. The file is given from the root, or from the test's own."""
    file, test = split_node(against := str(check.settings.against))
    if not file.endswith(".py"):
        return check.place.file, against
    file = file.replace("\\", "/")
    readings = [posixpath.normpath(posixpath.join(base, file)) for base in ("", posixpath.dirname(check.place.file))]
    return next((one for one in readings if (project.config.root / one).is_file()), readings[0]), test


def _dump(check: Check, path: Path, for_trace: bool) -> Found:
    try:
        value = read_trace(path) if for_trace else read_value(path)
    except SnapshotError as error:
        raise BadReference(f"its reference is unusable: {error}") from None
    golden = Golden(check.key._replace(dtype=""), value)
    return Found(check, None, None, lambda: golden, reference=path.name)


def _keys(project: Project, collected: CollectedTests, check: Check, file: str, test: str) -> list[Key]:
    """Return the keys of the one test that is meant, with the check's name. They differ only in their dtype."""
    stores = [project.tests_in(Place(file, hardware)) for hardware in project.recorded_hardware(file)]
    tests, against = collected.tests_of(file), check.settings.against
    sibling = "::".join([*without_parameters(split_node(check.node)[1]).split("::")[:-1], test])  # In the same class.
    names = [sibling, test] if file == check.place.file else [test]
    meant = next(filter(None, (_filed_under(name, check, stores, tests) for name in names)), None)
    if not meant and (tests.cases or not (project.config.root / file).exists()):
        recorded = sorted({one for store in stores for one in store})
        others = f"; there are goldens of {some(recorded)}" if recorded else ""
        raise BadReference(f"its reference {against} is missing: {file} has no such test{others}")
    if not meant or not (keys := {key for store in stores for key in store.get(meant.test, ())}):
        raise BadReference(
            f"its reference {meant.test if meant else against} is missing: it has no golden; "
            "record it with `snapshot update`, unless it has a reference itself"
        )
    if not (named := [key for key in keys if key.name == check.key.name]):
        has = some(sorted({key.name for key in keys}))
        raise BadReference(f"its reference is missing: {meant.test} has no golden named {check.key.name}; it has {has}")
    if not (named := [key for key in named if meant.dtype in (None, key.dtype)]):
        raise BadReference(f"its reference {against} is missing: it has none in {meant.dtype}")
    return named


def _filed_under(name: str, check: Check, stores: Sequence[Collection[str]], tests: FileTests) -> FiledId | None:
    """Return the id of a test that has goldens or was collected. Of its cases, take the one with these parameters."""
    own = parameter_words(check.key.test)
    for reading in filed_ids(name) if "[" in name else [FiledId(with_parameter_words(name, own), None, frozenset())]:
        if reading.test in tests.by_id or any(reading.test in store for store in stores):
            return reading
    ids = {one for store in stores for one in store if without_parameters(one) == name}
    ids |= {case.id for case in tests.cases if case.function == name}  # A marker may give it another id.
    if len(found := sorted({one for one in ids if set(parameter_words(one)) <= set(own)} or ids)) > 1:
        raise BadReference(f"its reference {check.settings.against} is ambiguous; name one of {some(found)}")
    return FiledId(found[0], None, frozenset()) if found else None
