"""Rank many changes, gather those that are alike, and count them. Every format lays out what is said here."""

import re
from bisect import bisect, insort
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from snapshot.project.node_ids import without_parameters
from snapshot.project.renames import GoldenDigest, find_renames
from snapshot.report.alike import grouped
from snapshot.report.change import KINDS, Change, Compared, Rank
from snapshot.report.finding import Finding, Kind, Markup
from snapshot.text import counted, visible

STATES = {"suspicious": "suspicious", "outside": "outside tolerance", "within": "within tolerance"}

_RANK = attrgetter("rank")
_REMARKS = 4


class Sides(NamedTuple):
    """The terms of a comparison. A report calls the old side "golden" and the new side "actual"."""

    old: str
    new: str
    labels: Mapping[Kind, str] | None = None  # Words to use where "added", "removed" and "changed" would mislead.
    scope: str = ""  # Appended to the sentence that names the sides.

    def text(self, code: Markup = visible) -> str:
        return f"{code(self.old)} (golden) with {code(self.new)} (actual){self.scope}"

    def label(self, kind: Kind) -> str:
        return self.labels[kind] if self.labels else kind

    def counts_text(self, changes: Iterable[Change]) -> str:
        """Return text like "3 changed, 1 added"."""
        counts = Counter(change.kind for change in changes)
        return ", ".join(f"{counts[kind]:,} {self.label(kind)}" for kind in KINDS if counts[kind])


class Report:
    """The changes of one comparison, in the order of their rank."""

    def __init__(self, sides: Sides, found: Iterable[Compared], prepare: "Prepare") -> None:
        """A finding can be read only until the next is produced, so `prepare` is called at once."""
        self.sides = sides
        self.changes: list[Change] = []
        self._leading: dict[Hashable, Rank] = {}  # The best rank in each group.
        for bare, finding in found:
            change = prepare(self, bare, finding)
            insort(self.changes, change, key=_RANK)
            if self.would_lead(change):
                self._leading[_group_key(change)] = change.rank
        self.changes = _with_renames(self.changes)

    def position(self, change: Change) -> int:
        """Return how many changes so far rank before a new one."""
        return bisect(self.changes, change.rank, key=_RANK)

    def would_lead(self, change: Change) -> bool:
        """Return whether a new change ranks before all that are like it so far."""
        return change.rank <= self._leading.get(_group_key(change), change.rank)


# Returns the change with all that a format may come to show of its finding, going by the report so far.
Prepare = Callable[[Report, Change, Finding], Change]


def _with_renames(changes: Sequence[Change]) -> list[Change]:
    removed, added = (
        {GoldenDigest(one.place, one.key, one.digest): one for one in changes if one.kind == kind}
        for kind in ("removed", "added")
    )
    notes = defaultdict(list)
    for new, old in find_renames(removed, added).items():
        notes[added[new].rank].append(f"the same value as the removed {removed[old].title}")
        notes[removed[old].rank].append(f"the same value as the added {added[new].title}")
    return [replace(one, notes=[*one.notes, *notes[one.rank]]) if one.rank in notes else one for one in changes]


class Group(list[Change]):
    """Alike changes of one check, across parameters, dtypes, hardware and numbered names. The first is the largest."""

    @property
    def test(self) -> str:
        """The test that they share, with * where they differ."""
        test = self[0].key.test
        return test if all(one.key.test == test for one in self) else f"{without_parameters(test)}[*]"

    @property
    def name(self) -> str:
        name = self[0].key.name
        return name if all(one.key.name == name for one in self) else re.sub(r"\d+", "*", name)

    def least_text(self) -> str:
        """Return the size of the smallest, if it reads otherwise than that of the largest."""
        least = self[-1].size_text()
        return f"the smallest: {least}" if least != self[0].size_text() else ""

    def remarks(self, remarks_of: Callable[[Change], Iterable[str]] = Change.remarks) -> list[str]:
        """Return their distinct remarks, each with a count unless it holds for all."""
        counts = Counter(remark for one in self for remark in remarks_of(one))
        said = [text + (f" ({n:,} of {len(self):,})" if n < len(self) else "") for text, n in counts.items()]
        return said if len(said) <= _REMARKS + 1 else [*said[:_REMARKS], counted(len(said) - _REMARKS, "more remark")]


def groups_of(changes: Iterable[Change]) -> list[Group]:
    return list(map(Group, grouped(changes, _group_key)))


def _group_key(change: Change) -> Hashable:
    check = change.place.file, without_parameters(change.key.test), re.sub(r"\d+", "0", change.key.name)
    return check, change.kind, change.is_compared, *(flag.sign for flag in change.flags), change.likeness


def states_of(change: Change) -> list[str]:
    """Return what a change is counted and filtered under, besides its kind. The most pressing comes first."""
    verdict = ["within" if change.passed else "outside"] * change.is_compared
    return ["suspicious"] * bool(change.flags) + verdict + ["behind"] * bool(change.not_updated)


def states_text(changes: Iterable[Change]) -> str:
    """Return text like "1 suspicious, 2 outside tolerance, 5 within tolerance"."""
    counts = Counter(state for change in changes for state in states_of(change))
    return ", ".join(f"{counts[state]:,} {words}" for state, words in STATES.items() if counts[state])


def hardware_of(changes: Iterable[Change]) -> list[str]:
    """Files that are compared on their own have no hardware."""
    return sorted({change.place.hardware for change in changes} - {""})


def hardware_table(changes: Sequence[Change]) -> dict[str, dict[str, int]]:
    """Return the counts of each hardware under each heading that has any. Hardware that was not updated has a row."""
    headings = {**{str(kind): kind for kind in KINDS}, **STATES, "behind": "not updated"}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for change in changes:
        counts[change.place.hardware].update([change.kind, *(set(states_of(change)) - {"behind"})])
    for hardware, count in not_updated(changes).items():
        counts[hardware]["behind"] = count
    used = [name for name in headings if any(row[name] for row in counts.values())]
    return {hardware: {headings[name]: row[name] for name in used} for hardware, row in sorted(counts.items())}


def not_updated(changes: Iterable[Change]) -> dict[str, int]:
    """Return, for each hardware, how many of its goldens stayed the same while they changed on other hardware."""
    behind = {(hardware, one.place.file, one.key) for one in changes for hardware in one.not_updated}
    return dict(sorted(Counter(hardware for hardware, *_ in behind).items()))


def not_updated_texts(changes: Iterable[Change], code: Markup = visible) -> list[str]:
    return [f"{code(hardware)} ({counted(count, 'golden')})" for hardware, count in not_updated(changes).items()]
