"""Rank many changes, gather those that are alike, and count them. Every format lays out what is said here."""

import re
from bisect import bisect, insort
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from snapshot.compare.explain import OF_A_CHECK, Terms
from snapshot.project.node_ids import without_parameters
from snapshot.project.renames import GoldenDigest, find_renames
from snapshot.report.alike import Likeness, alike
from snapshot.report.change import KINDS, Change, Compared, Rank
from snapshot.report.finding import Finding, Kind, Markup
from snapshot.report.leaves import range_text
from snapshot.text import command_line, counted, visible

STATES = {"suspicious": "suspicious", "outside": "outside tolerance", "within": "within tolerance"}

_RANK = attrgetter("rank")
_REMARKS = 4


class NextStep(NamedTuple):
    purpose: str  # For example "to accept them all".
    words: Sequence[str]

    @property
    def command(self) -> str:
        return command_line(*self.words)


FROM_ELSEWHERE = ("snapshot", "accept", "ARTIFACT.zip")


class Sides(NamedTuple):
    """What a report compares, what it calls the two sides, and what its reader can do next."""

    old: str
    new: str
    terms: Terms = OF_A_CHECK
    labels: Mapping[Kind, str] | None = None  # Words to use where "added", "removed" and "changed" would mislead.
    scope: str = ""  # Appended to the sentence that names the sides.
    title: str = "Goldens"
    for_all: Sequence[NextStep] = ()
    for_one: NextStep | None = None  # Its command lacks the selection.

    def text(self, code: Markup = visible) -> str:
        def named(side: str, term: str) -> str:
            return code(side) + ("" if side == term or side.startswith(f"the {term}") else f" ({term})")

        return f"{named(self.old, self.terms.old)} with {named(self.new, self.terms.new)}{self.scope}"

    def step_for(self, change: Change) -> NextStep | None:
        """Return what to run next for the test of one change."""
        if not self.for_one:
            return None
        test = change.node or f"{change.place.file}::{change.key.test}"
        return self.for_one._replace(words=[*self.for_one.words, *selection_words([test], change.hardware)])

    def next_steps(self, changes: Sequence[Change]) -> list[NextStep]:
        """Return what a report of at least one change ends in."""
        steps = list(self.for_all or filter(None, [self.step_for(changes[0])]))
        stale = "to update the other hardware, run the tests there and fetch the goldens-pending that they leave"
        return steps + [NextStep(stale, FROM_ELSEWHERE)] * bool(not_updated(changes))

    def label(self, kind: Kind) -> str:
        return self.labels[kind] if self.labels else kind

    def counts_text(self, changes: Iterable[Change]) -> str:
        """Return text like "3 changed, 1 added"."""
        counts = Counter(change.kind for change in changes)
        return ", ".join(f"{counts[kind]:,} {self.label(kind)}" for kind in KINDS if counts[kind])


def selection_words(keywords: Iterable[str], hardware: Iterable[str]) -> list[str]:
    options = [*(("-k", one) for one in keywords), *(("--hardware", one) for one in hardware)]
    return [word for option in options for word in option]


class Report:
    """The changes of one comparison, in the order of their rank."""

    def __init__(self, sides: Sides, found: Iterable[Compared], prepare: "Prepare") -> None:
        """A finding can be read only until the next is produced, so `prepare` is called at once."""
        self.sides = sides
        self.changes: list[Change] = []
        self._leading: dict[Hashable, Rank] = {}  # The best rank among changes that are sure to be alike.
        for bare, finding in found:
            change = prepare(self, bare, finding)
            insort(self.changes, change, key=_RANK)
            if self.would_lead(change):
                self._leading[_likeness(change).key] = change.rank
        self.changes = _with_renames(self.changes)

    def position(self, change: Change) -> int:
        """Return how many changes so far rank before a new one."""
        return bisect(self.changes, change.rank, key=_RANK)

    def would_lead(self, change: Change) -> bool:
        """Return whether a new change may come to be the first of its group."""
        return change.rank <= self._leading.get(_likeness(change).key, change.rank)


# Returns the change with all that a format may come to show of its finding, going by the report so far.
Prepare = Callable[[Report, Change, Finding], Change]


def leaders_in_full(report: Report, change: Change, finding: Finding) -> Change:
    """Prepare a change for a format that shows only the first of each group in full."""
    change = replace(change, likeness=finding.likeness)
    return change.with_details(finding) if report.would_lead(change) else change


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

    @property
    def lead(self) -> Change:
        """The first change, with the range of all their factors or offsets in the place of its own."""
        first, span = self[0], range_text(one.likeness.diagnosis for one in self)
        return replace(first, diagnosis=(span, first.diagnosis[1])) if span and first.diagnosis else first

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
    return list(map(Group, alike(list(changes), _likeness)))


def _likeness(change: Change) -> Likeness:
    check = change.place.file, without_parameters(change.key.test), re.sub(r"\d+", "0", change.key.name)
    flags = tuple((flag.sign, flag.side) for flag in change.flags)
    return change.likeness._replace(way=(check, change.kind, change.is_compared, flags, change.likeness.way))


def states_of(change: Change) -> list[str]:
    """Return what a change is counted and filtered under, besides its kind. The most pressing comes first."""
    verdict = ["within" if change.passed else "outside"] * change.is_compared
    return ["suspicious"] * bool(change.flags) + verdict + ["behind"] * bool(change.not_updated)


def states_text(changes: Iterable[Change]) -> str:
    """Return text like "1 suspicious, 2 outside tolerance, 5 within tolerance"."""
    counts = Counter(state for change in changes for state in states_of(change))
    return ", ".join(f"{counts[state]:,} {words}" for state, words in STATES.items() if counts[state])


def hardware_of(changes: Iterable[Change]) -> list[str]:
    return sorted({hardware for change in changes for hardware in change.hardware})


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
