"""Work out how a golden's change affects the project's other hardware."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

from snapshot.accept.stale import left_behind
from snapshot.errors import StoreError
from snapshot.project.project import Project
from snapshot.report.finding import Finding, compared, kind_of
from snapshot.store.model import Golden, Key, Place, Recorded
from snapshot.store.reader import Store
from snapshot.text import some


def digests(stores: Mapping[str, Store], key: Key) -> dict[str, str]:
    """Return the digest of a key for each hardware that has its own golden."""
    return {hardware: digest for hardware, store in stores.items() if (digest := store.digest(key))}


class OtherHardware:
    def __init__(self, project: Project, known: Iterable[str]) -> None:
        """`known` lists all hardware that the project has a store for, since any of it may run any test."""
        self._project = project
        self._known = sorted(set(known))
        # These are cached because thousands of goldens share a few sets of hardware.
        self._lender = cache(self._find_lender)
        self._borrowing = cache(self._find_borrowing)

    def finding(
        self,
        place: Place,
        key: Key,
        new: Golden | None,
        stores: Mapping[str, Store],
        after: Mapping[str, str],
        notes: Sequence[str],
        node: str | None = None,
    ) -> Finding:
        """Compare `new` with the golden that its hardware had or borrowed, and say what that means for the others.

        `stores` are those of its test file before the change, and `after` has the digests of the key after it.
        """
        before, hardware = digests(stores, key), place.hardware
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
        return compared(
            partial(self._project.recorded_policy, node=node),
            place,
            old,
            new,
            owner=owner,
            kind=kind_of(before.get(hardware), new),
            notes=[*self._borrowing(hardware, had, has), *notes],
            not_updated=behind,
        )

    def _find_lender(self, hardware: str, holders: frozenset[str]) -> str | None:
        return next(iter(self._project.order(hardware, holders)), None)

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
