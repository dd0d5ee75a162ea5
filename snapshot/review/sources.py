"""Find the changes between the goldens and a commit, the pending values, or another hardware's goldens."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from snapshot.accept.settle import other_codes
from snapshot.errors import OptionError, StoreError, unknown
from snapshot.git.repository import Revision
from snapshot.git.run import GitError
from snapshot.project.project import Project
from snapshot.project.selection import Selection
from snapshot.report.change import Change, Comparison, compared
from snapshot.report.old_details import detailed
from snapshot.report.ranking import Sides
from snapshot.report.weight import kind_of_change
from snapshot.review.other_hardware import OtherHardware, open_siblings, unreadable_note
from snapshot.store.code import Code
from snapshot.store.model import Golden, Key, Place, Recorded, all_stores
from snapshot.store.pending import Pending
from snapshot.store.reader import Store, open_store


def digests(stores: Mapping[str, Store], key: Key) -> dict[str, str]:
    return {hardware: digest for hardware, store in stores.items() if (digest := store.digest(key))}


def golden_in(store: Store | None, key: Key) -> Golden | None:
    return store.golden(key) if store and key in store else None


def differing_keys(old: Store | None, new: Store | None) -> list[Key]:
    """Return the keys that were changed, added or removed. Only digests are read."""
    if not old or not new:
        return only.keys() if (only := old or new) else []
    before, after = old.keys(), new.keys()
    return [*(key for key in after if old.digest(key) != new.digest(key)), *(key for key in before if key not in new)]


def revision_comparisons(project: Project, revision: Revision, selection: Selection) -> Iterator[Comparison]:
    other_hardware = OtherHardware(project, revision.hardware)
    for folder, changed in revision.changed.items():
        if any(map(selection.takes_hardware, changed)):
            with ExitStack() as stack:
                yield from _in_folder(project, revision, folder, selection, other_hardware, stack)


def _in_folder(
    project: Project,
    revision: Revision,
    folder: str,
    selection: Selection,
    other_hardware: OtherHardware,
    stack: ExitStack,
) -> Iterator[Comparison]:
    before: dict[str, Store] = {}
    after: dict[str, Store] = {}
    unreadable = []
    for hardware in revision.changed[folder]:
        try:
            for stores, opener in ((before, revision.open_old), (after, revision.open_new)):
                if store := opener(folder, hardware):
                    stores[hardware] = stack.enter_context(store)
        except StoreError:
            if selection.takes_hardware(hardware):
                raise
            before.pop(hardware, None)
            unreadable.append(hardware)
    changes = [
        ((after.get(hardware) or before[hardware]).place, key, hardware)
        for hardware in filter(selection.takes_hardware, revision.changed[folder])
        for key in differing_keys(before.get(hardware), after.get(hardware))
    ]
    if not changes:
        return
    siblings, unknown = open_siblings(project, f"{folder}.py", revision.changed[folder], stack)
    unknown += unreadable_note(unreadable)
    before |= siblings
    after |= siblings
    for place, key, hardware in changes:
        old, new = golden_in(before.get(hardware), key), golden_in(after.get(hardware), key)
        if (golden := new or old) and selection.takes(place, golden):
            kind = kind_of_change(old, new)
            effects = other_hardware.effects(hardware, digests(before, key), digests(after, key))
            owner, notes = effects.owner, effects.notes + unknown
            old = before[owner].golden(key) if owner else old
            behind = other_hardware.not_updated(effects, before, Recorded(place, golden))
            yield compared(project.recorded_policy, kind, place, old, new, owner=owner, not_updated=behind, notes=notes)


_OUTDATED = "its golden has changed since it was recorded, so `snapshot accept` takes it only with --force"
_OTHER_CODE = "it was made from other code than is checked out, so `snapshot accept` takes it only with --force"
_ALSO_PENDING = "another value is pending for the same golden"


def pending_changes(project: Project, values: Iterable[Pending]) -> Iterator[tuple[Pending, Change]]:
    """Yield every value with its detailed change, grouped by test file."""
    values = list(values)
    return ((value, detailed(comparison)) for value, comparison in _comparisons(project, values, values))


def pending_comparisons(project: Project, values: list[Pending], selection: Selection) -> Iterator[Comparison]:
    """Yield a comparison for each selected value. Duplicates and values that equal their own golden are skipped."""
    chosen = {
        (value.place, value.golden.key, value.golden.value.digest): value
        for value in values
        if selection.takes(value.place, value.golden, value.node)
    }
    for value, comparison in _comparisons(project, chosen.values(), values):
        old = comparison.old
        if comparison.change.kind == "added" or (old and old.value.digest != value.golden.value.digest):
            yield comparison


def _comparisons(
    project: Project, chosen: Iterable[Pending], among: list[Pending]
) -> Iterator[tuple[Pending, Comparison]]:
    waiting: dict[tuple[str, Key], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for value in among:
        waiting[value.place.file, value.golden.key][value.place.hardware].add(value.golden.value.digest)
    by_file: dict[str, list[Pending]] = defaultdict(list)
    for value in chosen:
        by_file[value.place.file].append(value)
    other_code: set[Code | None] = set()
    with suppress(GitError):  # It is for accepting to report that.
        other_code.update(other_codes(project, among))
    other_hardware = OtherHardware(project, (path.stem for path in all_stores(project.config.goldens)))
    for file, values in sorted(by_file.items()):
        with ExitStack() as stack:
            own = {value.place.hardware for value in values}.intersection(project.lookup.recorded_hardware(file))
            stores = {
                hardware: stack.enter_context(project.lookup.open(Place(file, hardware))) for hardware in sorted(own)
            }
            siblings, unknown = open_siblings(project, file, own, stack)
            stores |= siblings
            for value in values:
                place, new, hardware = value.place, value.golden, value.place.hardware
                before, others = digests(stores, new.key), waiting[file, new.key]
                after = before | {other: min(found) for other, found in others.items()} | {hardware: new.value.digest}
                effects = other_hardware.effects(hardware, before, after)
                notes = effects.notes + unknown
                notes += (_OUTDATED,) if before.get(hardware) not in (value.replaces, new.value.digest) else ()
                notes += (_OTHER_CODE,) if value.code in other_code else ()
                notes += (_ALSO_PENDING,) if len(others[hardware]) > 1 else ()
                comparison = compared(
                    partial(project.recorded_policy, node=value.node),
                    "changed" if hardware in before else "added",
                    place,
                    golden_in(stores.get(effects.owner or hardware), new.key),
                    new,
                    owner=effects.owner,
                    not_updated=other_hardware.not_updated(effects, stores, value.recorded, value.node),
                    notes=notes,
                )
                yield value, comparison


def across_sides(first: str, second: str) -> Sides:
    return Sides(first, second, {"changed": "different", "removed": f"only on {first}", "added": f"only on {second}"})


def across_comparisons(project: Project, first: str, second: str, selection: Selection) -> Iterator[Comparison]:
    """Compare only what each hardware recorded itself, since a borrowed golden says nothing about the borrower."""
    goldens = project.config.goldens
    folders: dict[Path, dict[str, Path]] = defaultdict(dict)
    for path in all_stores(goldens):
        folders[path.parent][path.stem] = path
    known = {hardware for paths in folders.values() for hardware in paths}
    if not known:
        raise OptionError("there are no goldens yet; run `snapshot update`")
    for hardware in (first, second):
        if hardware not in known:
            raise unknown("hardware", hardware, known)
    for paths in folders.values():
        with ExitStack() as stack:
            before, after = (
                stack.enter_context(open_store(goldens, paths[hardware])) if hardware in paths else None
                for hardware in (first, second)
            )
            for key in differing_keys(before, after):
                old, new = golden_in(before, key), golden_in(after, key)
                store, golden = (after, new) if new else (before, old)
                if store and golden and selection.takes(store.place, golden):
                    kind = kind_of_change(old, new)
                    yield compared(project.recorded_policy, kind, store.place, old, new, owner=first)
