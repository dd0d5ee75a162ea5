"""Compare the goldens in the working tree with those of a commit."""

from collections.abc import Iterator
from contextlib import ExitStack

from snapshot.errors import StoreError
from snapshot.git.revision import Revision
from snapshot.project import Project
from snapshot.review.change import Comparison, compared
from snapshot.review.other_hardware import OtherHardware, open_siblings, unreadable_note
from snapshot.review.sources.stores import differing_keys, digests, golden_in
from snapshot.review.weight import kind_of_change
from snapshot.selection import Selection
from snapshot.store.model import Recorded
from snapshot.store.reader import Store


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
