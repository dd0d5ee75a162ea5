"""Work out how a golden's change affects the project's other hardware."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache

from snapshot.accept.aftermath import left_behind
from snapshot.errors import StoreError
from snapshot.project.project import Project
from snapshot.report.phrases import some
from snapshot.store.model import Place, Recorded
from snapshot.store.reader import Store

Digests = Mapping[str, str]  # The digests of one key, for each hardware that has its own golden.


@dataclass(frozen=True)
class Effects:
    owner: str | None  # The hardware whose golden was borrowed before the change, if any.
    stayed: tuple[str, ...]  # Other hardware whose golden did not change along, and is not the new value.
    notes: tuple[str, ...]


class OtherHardware:
    def __init__(self, project: Project, known: Iterable[str]) -> None:
        """`known` lists all hardware that the project has a store for, since any of it may run any test."""
        self._project = project
        self._known = sorted(set(known))
        # These are cached because thousands of goldens share a few sets of hardware.
        self._lender = cache(self._find_lender)
        self._borrowing = cache(self._find_borrowing)

    def effects(self, hardware: str, before: Digests, after: Digests) -> Effects:
        had, has = frozenset(before), frozenset(after)
        owner = None if hardware in had else self._lender(hardware, had)
        old, new = before.get(owner or hardware), after.get(hardware)
        changed = old and new and old != new
        stayed = [other for other in sorted(has) if before.get(other) == after[other] != new] if changed else []
        return Effects(owner, tuple(stayed), self._borrowing(hardware, had, has))

    def not_updated(
        self, effects: Effects, stores: Mapping[str, Store], new: Recorded, node: str | None = None
    ) -> tuple[str, ...]:
        """Return the hardware whose goldens stayed and have not followed `new`. `stores` are from before the change."""

        def recorded(hardware: str) -> Recorded:
            return Recorded(stores[hardware].place, stores[hardware].golden(new.golden.key))

        if not effects.stayed:
            return ()
        with suppress(StoreError):  # A damaged golden of other hardware is not under review.
            old, others = recorded(effects.owner or new.place.hardware), map(recorded, effects.stayed)
            return tuple(other.place.hardware for other in left_behind(self._project, old, new, others, node))
        return effects.stayed

    def _find_lender(self, hardware: str, holders: frozenset[str]) -> str | None:
        return next(iter(self._project.lookup.order(hardware, holders)), None)

    def _find_borrowing(self, hardware: str, had: frozenset[str], has: frozenset[str]) -> tuple[str, ...]:
        notes = []
        if hardware not in had and (lender := self._lender(hardware, had)):
            notes.append(f"compared with the golden of {lender}, which {hardware} borrowed until now")
        if hardware not in has and (lender := self._lender(hardware, has)):
            notes.append(f"{hardware} now borrows from {lender}")
        borrowers: dict[str, list[str]] = defaultdict(list)
        for other in self._known:
            was, now = self._lender(other, had), self._lender(other, has)
            if other in had or other in has or hardware not in (was, now):
                continue
            if was == now:
                borrowers["also borrowed by {}"].append(other)
            elif now == hardware:
                borrowers["now borrowed by {}" + (f", instead of the golden of {was}" if was else "")].append(other)
            else:
                borrowers[
                    "no longer borrowed by {}" + (f"; the golden of {now} takes its place" if now else "")
                ].append(other)
        return (*notes, *(words.format(some(others)) for words, others in borrowers.items()))


def open_siblings(
    project: Project, file: str, skipped: Iterable[str], stack: ExitStack
) -> tuple[dict[str, Store], tuple[str, ...]]:
    """Open a test file's other stores. Unreadable ones get a note, not an error, since they are not under review."""
    stores, unreadable = {}, []
    for hardware in sorted(set(project.lookup.recorded_hardware(file)).difference(skipped)):
        try:
            stores[hardware] = stack.enter_context(project.lookup.open(Place(file, hardware)))
        except StoreError:
            unreadable.append(hardware)
    return stores, unreadable_note(unreadable)


def unreadable_note(hardware: list[str]) -> tuple[str, ...]:
    return (f"unknown on {some(hardware)}, whose store cannot be read; run `snapshot verify`",) if hardware else ()
