"""Find the golden that `against` names: that of another test, or a file of dumped steps."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from snapshot.errors import BadReference, SnapshotError
from snapshot.files.dumps import read_trace
from snapshot.files.formats import read_value
from snapshot.hardware.ids import ANY, backend_of, nearest_first
from snapshot.hardware.probes import cpu_id
from snapshot.plugin.model import Check, Found
from snapshot.project.node_ids import filed_ids, parameter_words, split_node, without_parameters
from snapshot.project.project import Project
from snapshot.runs.collected import CollectedTests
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
    tests = collected.tests_of(file)
    # A marker may file a test under another id, and a method may name another of its class.
    sibling = "::".join([*without_parameters(split_node(check.node)[1]).split("::")[:-1], test])
    names = dict.fromkeys([sibling, test] if file == check.place.file else [test])
    places = [Place(file, hardware) for hardware in project.recorded_hardware(file)]
    recorded = sorted({one for place in places for one in project.tests_in(place)})
    for name in names:
        if "[" in name:
            ids = {reading.test: reading.dtype for reading in filed_ids(name) if reading.test in recorded}
        else:
            marked = {case.id for case in tests.cases if case.function == name}
            ids = {one: None for one in recorded if without_parameters(one) == name or one in marked}
        if ids:
            break
    else:
        functions = {case.function for case in tests.cases}  # There are none if this run did not collect the file.
        exists = functions & set(map(without_parameters, names)) if functions else (project.config.root / file).exists()
        advice = "record it with `snapshot update`; a test that has a reference itself records none"
        advice = advice if exists else f"{file} has no such test"
        others = f" (there are goldens of {some(recorded)})" if recorded else ""
        raise BadReference(f"its reference {check.settings.against} is missing: it has no golden{others}; {advice}")
    meant = next(iter(ids)) if "[" in name else _case_for(check, list(ids))
    keys = {key for place in places for key in project.keys_of(place, meant) if ids[meant] in (None, key.dtype)}
    if not (named := [key for key in keys if key.name == check.key.name]):
        has = f"it has {some(sorted({key.name for key in keys}))}" if keys else f"it has none in {ids[meant]}"
        raise BadReference(f"its reference is missing: {meant} has no golden named {check.key.name}; {has}")
    return named


def _case_for(check: Check, ids: Sequence[str]) -> str:
    """Of the cases of a parametrised test, return the one whose parameters this test has too."""
    own = parameter_words(check.key.test)
    alike = [one for one in ids if parameter_words(one) == own]
    alike = alike or [one for one in ids if set(parameter_words(one)) <= set(own)]
    if len(found := alike or ids) > 1:
        raise BadReference(f"its reference {check.settings.against} is ambiguous; name one of {some(found)}")
    return found[0]
