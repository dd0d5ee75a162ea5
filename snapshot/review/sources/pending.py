"""Compare pending values with the goldens that they would replace."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial

from snapshot.accept.settle import other_codes
from snapshot.project import Project
from snapshot.review.change import Change, Comparison, compared
from snapshot.review.details import detailed
from snapshot.review.other_hardware import OtherHardware, open_siblings
from snapshot.review.sources.stores import digests, golden_in
from snapshot.runs.git import GitError
from snapshot.selection import Selection
from snapshot.store.code import Code
from snapshot.store.model import Key, Place, all_stores
from snapshot.store.pending import Pending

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
