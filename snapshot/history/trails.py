"""Follow each golden back through its commits and its renames, and measure how far it moved."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import NamedTuple

from snapshot.history.commits import Editions, LoggedCommit
from snapshot.node_ids import parameter_words
from snapshot.project import Project
from snapshot.review.change import Change, compared
from snapshot.store.model import Key, Place, Recorded, folder_of
from snapshot.store.spool import Spool

_CREEP = 3  # A golden has crept if it has moved this many times as far as in its largest step.
_LEAP = 0.1  # A failing step of this share of the golden is not small, however many more follow it.


class TrailEntry(NamedTuple):
    """What one commit did to a golden. Only the names and digests of `before` and `after` can still be read."""

    commit: LoggedCommit
    before: Recorded | None
    after: Recorded | None
    step: Change | None = None  # None if the value did not change.
    total: Change | None = None  # From before this commit to the latest value.


@dataclass
class Trail:
    latest: Recorded
    entries: list[TrailEntry] = field(default_factory=list)  # The newest comes first.

    @property
    def moves(self) -> list[TrailEntry]:
        return [entry for entry in self.entries if entry.step]

    def creep(self) -> list[TrailEntry]:
        """Return the longest run of latest steps that were each small, and are outside the tolerance together."""
        moves, length = self.moves, 0
        largest, all_passed = 0.0, True
        for count, entry in enumerate(moves, 1):
            assert entry.step and entry.step.weight and entry.total and entry.total.weight
            step, total = entry.step.weight, entry.total.weight
            if not step.max_error or not total.max_error:  # A new shape or text is no small step.
                break
            if not step.passed and (step.share or 0) >= _LEAP:
                break
            largest, all_passed = max(largest, step.max_error), all_passed and step.passed
            if count > 1 and not total.passed and (all_passed or total.max_error >= _CREEP * largest):
                length = count
        return moves[:length]


class Trails:
    """Takes commits from the newest to the oldest. `selects` says which goldens to follow."""

    def __init__(
        self, project: Project, may_hold: Callable[[PurePosixPath], bool], selects: Callable[[Recorded], bool]
    ) -> None:
        """`may_hold` says whether the store at a path may have selected goldens, so that no other is opened."""
        self.all: list[Trail] = []
        self._project = project
        self._may_hold = may_hold
        self._selects = selects
        self._spool = Spool()  # It keeps each latest value readable.
        self._followed: dict[tuple[Place, Key], Trail] = {}  # By the name that each had at the current commit.

    def add(self, commit: LoggedCommit, editions: Editions) -> None:
        followed = {folder_of(place.file) / f"{place.hardware}.h5" for place, _ in self._followed}
        added: list[Recorded] = []
        removed: list[Recorded] = []
        for before, after in editions.edits(commit, lambda path: path in followed or self._may_hold(path)):
            if before and after and (trail := self._trail(after)):
                trail.entries.append(self._measured(commit, before, after, trail))
            elif after and not before and self._trail(after):
                added.append(after)
            elif before and not after and self._selects(before):
                removed.append(before)
        origins = self._origins(commit, editions, added) if added else {}
        for after in added:
            trail, origin = self._followed[_name(after)], origins.get(_name(after))
            trail.entries.append(TrailEntry(commit, origin, after))
            if origin:
                self._followed[_name(origin)] = self._followed.pop(_name(after))
        renamed = set(map(_name, origins.values()))
        if removed := [before for before in removed if _name(before) not in renamed]:
            self._note_removed(commit, editions, set(map(_name, removed)))

    def close(self) -> None:
        self._spool.close()

    def _trail(self, found: Recorded) -> Trail | None:
        if _name(found) not in self._followed and self._selects(found):
            kept = replace(found.golden, value=self._spool.keep(found.golden.value))
            self.all.append(self._followed.setdefault(_name(found), Trail(Recorded(found.place, kept))))
        return self._followed.get(_name(found))

    def _measured(self, commit: LoggedCommit, before: Recorded, after: Recorded, trail: Trail) -> TrailEntry:
        def change(to: Recorded) -> Change:
            return compared(self._project.recorded_policy, "changed", to.place, before.golden, to.golden).change

        step = change(after)
        return TrailEntry(commit, before, after, step, change(trail.latest) if trail.moves else step)

    def _origins(
        self, commit: LoggedCommit, editions: Editions, added: list[Recorded]
    ) -> dict[tuple[Place, Key], Recorded]:
        """Find what each added golden was called before: a removed one with the same value, name and hardware."""
        hardware = {one.place.hardware for one in added}
        removed: dict[object, list[Recorded]] = {}
        for before, after in editions.edits(commit, lambda path: path.stem in hardware):
            if before and not after:
                removed.setdefault(_content(before), []).append(before)
        origins = {}
        for after in added:
            if alike := removed.get(_content(after)):
                origins[_name(after)] = nearest = _nearest(after, alike)
                alike[:] = [one for one in alike if one is not nearest]
        return origins

    def _note_removed(self, commit: LoggedCommit, editions: Editions, names: set[tuple[Place, Key]]) -> None:
        for before, _ in editions.edits(commit, self._may_hold):
            if before and _name(before) in names and (trail := self._trail(before)):
                trail.entries.append(TrailEntry(commit, before, None))


def _name(found: Recorded) -> tuple[Place, Key]:
    return found.place, found.golden.key


def _content(found: Recorded) -> object:
    return found.place.hardware, found.golden.key.name, found.golden.key.dtype, found.golden.value.digest


def _nearest(added: Recorded, removed: Iterable[Recorded]) -> Recorded:
    """Among goldens of one value, prefer the same test, and then the same parameters."""
    test = added.golden.key.test
    return max(
        removed,
        key=lambda one: (one.golden.key.test == test, parameter_words(one.golden.key.test) == parameter_words(test)),
    )
