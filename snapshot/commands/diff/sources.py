"""Find the changes between the goldens and a commit, the pending values, or another hardware's goldens.

A finding that is yielded here can be read only until the next is asked for, since its stores may be closed then.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import PurePosixPath

from snapshot.accept.settle import other_codes
from snapshot.accept.stale import left_behind
from snapshot.commands.diff.sides import PENDING
from snapshot.compare.explain import Terms
from snapshot.errors import OptionError, StoreError, unknown
from snapshot.git.repository import GitError, Revision, differing_keys
from snapshot.project.project import Project
from snapshot.project.selection import Selection
from snapshot.report.alike import grouped
from snapshot.report.change import Compared, compared
from snapshot.report.finding import kind_of
from snapshot.store.model import Golden, Key, Place, Recorded
from snapshot.store.pending import Code, Pending
from snapshot.store.reader import Store
from snapshot.text import some

_OUTDATED = "its golden has changed since it was recorded, so `snapshot accept` takes it only with --force"
_OTHER_CODE = "it was made from other code than is checked out, so `snapshot accept` takes it only with --force"
_ALSO_PENDING = "another value is pending for the same golden"


def revision_findings(project: Project, revision: Revision, selection: Selection, terms: Terms) -> Iterator[Compared]:
    others = _OtherHardware(project, revision.hardware, terms)
    for folder, changed in revision.changed.items():
        if any(map(selection.takes_hardware, changed)):
            with ExitStack() as stack:
                yield from _in_folder(project, revision, folder, selection, others, stack)


def pending_findings(project: Project, chosen: Iterable[Pending], among: list[Pending]) -> Iterator[Compared]:
    """Compare the chosen values with their goldens. `among` holds all values that wait, whether chosen or not."""
    waiting: dict[tuple[str, Key], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for value in among:
        waiting[value.place.file, value.golden.key][value.place.hardware].add(value.golden.value.digest)
    other_code: set[Code | None] = set()
    with suppress(GitError):  # It is for accepting to report that.
        other_code.update(other_codes(project, among))
    others = _OtherHardware(project, (path.stem for path in project.store_paths()), PENDING)
    for values in grouped(chosen, lambda value: value.place.file):
        with ExitStack() as stack:
            file, unreadable = values[0].place.file, list[str]()
            recorded = set(project.recorded_hardware(file))
            own = recorded.intersection(value.place.hardware for value in values)
            stores = {hardware: stack.enter_context(project.open(Place(file, hardware))) for hardware in sorted(own)}
            stores |= _opened(project, file, recorded - own, unreadable, stack)
            for value in values:
                new, hardware = value.golden, value.place.hardware
                before, pending = _digests(stores, new.key), waiting[file, new.key]
                after = before | {other: min(found) for other, found in pending.items()} | {hardware: new.value.digest}
                notes = _unreadable_notes(unreadable)
                notes += [_OUTDATED] if before.get(hardware) not in (value.replaces, new.value.digest) else []
                notes += [_OTHER_CODE] if value.code in other_code else []
                notes += [_ALSO_PENDING] if len(pending[hardware]) > 1 else []
                yield others.finding(value.place, new.key, new, stores, after, notes, value.node)


def across_findings(project: Project, terms: Terms, selection: Selection) -> Iterator[Compared]:
    """Compare only what each hardware recorded itself, since a borrowed golden says nothing about the borrower."""
    first, second = terms.old, terms.new
    folders: dict[PurePosixPath, dict[str, PurePosixPath]] = defaultdict(dict)
    for path in project.store_paths():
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
                stack.enter_context(project.open_path(paths[hardware])) if hardware in paths else None
                for hardware in (first, second)
            )
            for place, key, new in _selected_changes(before, after, selection):
                old = before.golden(key) if before and key in before else None
                yield compared(project.recorded_policy, place, old, new, owner=first, terms=terms)


def _in_folder(
    project: Project, revision: Revision, folder: str, selection: Selection, others: "_OtherHardware", stack: ExitStack
) -> Iterator[Compared]:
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
    file = f"{folder}.py"
    unchanged = set(project.recorded_hardware(file)).difference(revision.changed[folder])
    siblings = _opened(project, file, unchanged, unreadable, stack)
    before |= siblings
    after |= siblings
    notes = _unreadable_notes(unreadable)
    for hardware in filter(selection.takes_hardware, revision.changed[folder]):
        for place, key, new in _selected_changes(before.get(hardware), after.get(hardware), selection):
            yield others.finding(place, key, new, before, _digests(after, key), notes)


def _selected_changes(
    old: Store | None, new: Store | None, selection: Selection
) -> Iterator[tuple[Place, Key, Golden | None]]:
    """Yield the place and the key of each selected golden that differs, with its new state unless it is gone."""
    for key in differing_keys(old, new):
        store = new if new and key in new else old
        if store and selection.takes(store.place, golden := store.golden(key)):
            yield store.place, key, golden if store is new else None


def _opened(
    project: Project, file: str, hardware: set[str], unreadable: list[str], stack: ExitStack
) -> dict[str, Store]:
    """Open stores that are not under review. So one that cannot be read is no error, and is added to `unreadable`."""
    stores = {}
    for one in sorted(hardware):
        try:
            stores[one] = stack.enter_context(project.open(Place(file, one)))
        except StoreError:
            unreadable.append(one)
    return stores


def _unreadable_notes(hardware: list[str]) -> list[str]:
    return [f"unknown on {some(hardware)}, whose store cannot be read; run `snapshot verify`"] if hardware else []


def _digests(stores: Mapping[str, Store], key: Key) -> dict[str, str]:
    """Return the digest of a key for each hardware that has its own golden."""
    return {hardware: digest for hardware, store in stores.items() if (digest := store.digest(key))}


class _OtherHardware:
    """Works out how a golden's change affects the project's other hardware."""

    def __init__(self, project: Project, known: Iterable[str], terms: Terms) -> None:
        """`known` lists all hardware that the project has a store for, since any of it may run any test."""
        self._project, self._terms = project, terms
        self._known = sorted(set(known))
        self._lender = cache(self._find_lender)  # Thousands of goldens share a few sets of hardware.

    def finding(
        self,
        place: Place,
        key: Key,
        new: Golden | None,
        stores: Mapping[str, Store],
        after: Mapping[str, str],
        notes: Sequence[str],
        node: str | None = None,
    ) -> Compared:
        """Compare `new` with the golden that its hardware had or borrowed, and say what that means for the others.

        `stores` are those of its test file before the change, and `after` has the digests of the key after it.
        """
        before, hardware = _digests(stores, key), place.hardware
        had, has = frozenset(before), frozenset(after)
        owner = hardware if hardware in had else self._lender(hardware, had)
        old = stores[owner].golden(key) if owner else None
        behind = []
        if owner and old and new and old.value.digest != new.value.digest:
            behind = [other for other in sorted(has) if before.get(other) == after[other] != new.value.digest]
            with suppress(StoreError):  # A damaged golden of other hardware is not under review.
                stayed = [Recorded(stores[other].place, stores[other].golden(key)) for other in behind]
                left = left_behind(
                    self._project, Recorded(stores[owner].place, old), Recorded(place, new), stayed, node
                )
                behind = [other.place.hardware for other in left]
        policy_of = partial(self._project.recorded_policy, node=node)
        change, finding = compared(policy_of, place, old, new, owner=owner, terms=self._terms)
        notes = [*self._borrowing(hardware, had, has), *notes]
        kind = kind_of(before.get(hardware), new)
        return replace(change, kind=kind, notes=notes, not_updated=behind, node=node or ""), finding

    def _find_lender(self, hardware: str, holders: frozenset[str]) -> str | None:
        return next(iter(self._project.order(hardware, holders)), None)

    def _borrowing(self, hardware: str, had: frozenset[str], has: frozenset[str]) -> Iterator[str]:
        """Say who borrows what, given the hardware that had a golden before the change and that has one after it."""
        if hardware not in had and (lender := self._lender(hardware, had)):
            yield f"compared with the golden of {lender}, which {hardware} borrowed until now"
        if hardware not in has and (lender := self._lender(hardware, has)):
            yield f"{hardware} now borrows from {lender}"
        holders = has if hardware in has else had
        if borrowers := [one for one in self._known if one not in had | has and self._lender(one, holders) == hardware]:
            yield f"also borrowed by {some(borrowers)}"
