"""Put the changes in order, with details for those that a report has room for."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from snapshot.review.change import Change, Comparison, Kind, Rank, rank
from snapshot.review.phrases import golden_title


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
    changes: list[Change]  # Sorted by rank. Those with details come first.


def collect(sides: Sides, found: Iterable[Comparison], detail: Callable[[Comparison], Change], room: int) -> Diff:
    """Rank the changes, and give details to the first `room` of them.

    Details are costly and need the stores open, so they are made as each change arrives, and only if it ranks among the
    first `room` seen so far.
    """
    first: list[tuple[Rank, int, Change]] = []
    rest: list[Change] = []
    for number, comparison in enumerate(found):
        position = rank(comparison.change)
        if len(first) < room or (first and position < first[-1][0]):
            insort(first, (position, number, detail(comparison)))
            if len(first) > room:
                rest.append(replace(first.pop()[2], details=None))
        else:
            rest.append(comparison.change)
    return Diff(sides, list(_with_rename_notes([*(change for *_, change in first), *sorted(rest, key=rank)])))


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
