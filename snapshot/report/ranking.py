"""Put the changes in order and in groups, with details for those that a report has room for."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from snapshot.report.change import Change, Comparison, Rank, rank
from snapshot.report.likeness import likeness_of
from snapshot.report.phrases import golden_title
from snapshot.report.weight import Kind

_DRAWN_BYTES = 32 << 20


@dataclass(frozen=True)
class Sides:
    """The names of the two sides of a diff. A report calls the old side "golden" and the new side "actual"."""

    old: str
    new: str
    labels: Mapping[Kind, str] | None = None  # Words to use where "added", "removed" and "changed" would mislead.
    scope: str = ""  # Appended to the sentence that names the sides.


@dataclass(frozen=True)
class Diff:
    sides: Sides
    changes: list[Change]  # Sorted by rank.


def groups_of(changes: Iterable[Change]) -> list[list[Change]]:
    """Gather alike changes. The groups, and the changes in each, keep the order in which they come."""
    groups: dict[Hashable, list[Change]] = defaultdict(list)
    for change in changes:
        groups[change.likeness].append(change)
    return list(groups.values())


class _Best:
    """Keeps the numbers of the best `room` changes seen so far, and at most one under each key."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._ranked: list[tuple[Rank, int, Hashable]] = []
        self._by_key: dict[Hashable, tuple[Rank, int, Hashable]] = {}
        self.numbers: set[int] = set()

    def offer(self, position: Rank, number: int, key: Hashable) -> int | None:
        """Return the number of the change that has to make way for this one, if any does."""
        rival = self._by_key.get(key) or (self._ranked[-1] if len(self._ranked) == self._room > 0 else None)
        if not self._room or (rival and rival[0] <= position):
            return None
        if rival:
            del self._ranked[bisect_left(self._ranked, rival)], self._by_key[rival[2]]
            self.numbers.remove(rival[1])
        self._by_key[key] = position, number, key
        insort(self._ranked, self._by_key[key])
        self.numbers.add(number)
        return rival[1] if rival else None


def collect(
    sides: Sides, found: Iterable[Comparison], detail: Callable[[Comparison], Change], room: int, *, groups: bool = True
) -> Diff:
    """Rank the changes. Give details to the first `room` of them, and to the first of each of the first `room` groups.

    Details are costly and need the stores open, so they are made as each change arrives, and only if it is among
    those so far. Finding a change's group takes a diagnosis, so a report that shows no groups passes `groups=False`.
    """
    changes: list[Change] = []
    first, leaders = _Best(room), _Best(room if groups else 0)
    drawn = 0
    for number, comparison in enumerate(found):
        if room and groups:
            comparison = replace(comparison, change=replace(comparison.change, likeness=likeness_of(comparison)))
        change, position = comparison.change, rank(comparison.change)
        for displaced in (first.offer(position, number, number), leaders.offer(position, number, change.likeness)):
            if displaced is not None and displaced not in first.numbers and displaced not in leaders.numbers:
                changes[displaced] = replace(changes[displaced], details=None)
        changes.append(detail(comparison) if number in first.numbers or number in leaders.numbers else change)
        if (drawn := drawn + _drawn_size(changes[-1])) > 2 * _DRAWN_BYTES:
            drawn = _drop_figures(changes, leaders.numbers)
    _drop_figures(changes, leaders.numbers)
    return Diff(sides, list(_with_rename_notes(sorted(changes, key=rank))))


def _drawn_size(change: Change) -> int:
    return len(change.details.drawn or "") if change.details else 0


def _drop_figures(changes: list[Change], leaders: set[int]) -> int:
    """Keep the figures that fit a page, those of each group's first change before any other. Return their size."""
    kept = 0
    illustrated = (number for number, change in enumerate(changes) if _drawn_size(change))
    for number in sorted(illustrated, key=lambda number: (number not in leaders, rank(changes[number]))):
        change = changes[number]
        if kept < _DRAWN_BYTES:
            kept += _drawn_size(change)
        elif change.details:
            changes[number] = replace(change, details=replace(change.details, drawn=None))
    return kept


def _with_rename_notes(changes: list[Change]) -> Iterator[Change]:
    """Add a note where a removed and an added golden have the same value, as they do after a test is renamed."""
    alike: dict[tuple[str, str], list[Change]] = defaultdict(list)
    for change in changes:
        if change.kind != "changed":
            alike[change.place.hardware, change.digest].append(change)
    for change in changes:
        pair = alike.get((change.place.hardware, change.digest), []) if change.kind != "changed" else []
        if len(pair) == 2 and pair[0].kind != pair[1].kind:
            other = pair[pair[0] is change]
            yield replace(change, notes=(*change.notes, f"the same value as the {other.kind} {golden_title(other)}"))
        else:
            yield change
