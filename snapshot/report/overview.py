"""Rank many findings, gather those that are alike, and count them. Every format lays out what is said here."""

import re
from bisect import bisect, insort
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from snapshot.project.node_ids import without_parameters
from snapshot.project.renames import GoldenDigest, find_renames
from snapshot.report.alike import grouped
from snapshot.report.finding import KINDS, Finding, Kind, Markup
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

    def counts_text(self, findings: Iterable[Finding]) -> str:
        """Return text like "3 changed, 1 added"."""
        counts = Counter(finding.kind for finding in findings)
        return ", ".join(f"{counts[kind]:,} {self.label(kind)}" for kind in KINDS if counts[kind])


class Report:
    """The findings of one comparison, in the order of their rank."""

    def __init__(self, sides: Sides, findings: Iterable[Finding], prepare: "Callable[[Report, Finding], bool]") -> None:
        """A finding can be read only until the next is produced.

        So `prepare` is asked at once whether a format may come to show its details, going by those before it.
        """
        self.sides = sides
        self.findings: list[Finding] = []
        self._leaders: dict[Hashable, Finding] = {}
        for finding in findings:
            insort(self.findings, finding.detach(with_details=prepare(self, finding)), key=_RANK)
        self._note_renames()

    def position(self, finding: Finding) -> int:
        """Return how many findings so far rank before a new one."""
        return bisect(self.findings, finding.rank, key=_RANK)

    def join_group(self, finding: Finding) -> bool:
        """Return whether a new finding leads its group so far. A format that shows groups calls this for each one."""
        key = _group_key(finding)
        self._leaders[key] = min(self._leaders.get(key, finding), finding, key=_RANK)
        return self._leaders[key] is finding

    def _note_renames(self) -> None:
        removed, added = (
            {GoldenDigest(one.place, one.key, one.digest): one for one in self.findings if one.kind == kind}
            for kind in ("removed", "added")
        )
        for new, old in find_renames(removed, added).items():
            added[new].notes.append(f"the same value as the removed {removed[old].title}")
            removed[old].notes.append(f"the same value as the added {added[new].title}")


class Group(list[Finding]):
    """Alike findings of one check, across parameters, dtypes, hardware and numbered names. The first is the largest."""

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

    def remarks(self, remarks_of: Callable[[Finding], Iterable[str]] = Finding.remarks) -> list[str]:
        """Return their distinct remarks, each with a count unless it holds for all."""
        counts = Counter(remark for one in self for remark in remarks_of(one))
        said = [text + (f" ({n:,} of {len(self):,})" if n < len(self) else "") for text, n in counts.items()]
        return said if len(said) <= _REMARKS + 1 else [*said[:_REMARKS], counted(len(said) - _REMARKS, "more remark")]


def groups_of(findings: Iterable[Finding]) -> list[Group]:
    return list(map(Group, grouped(findings, _group_key)))


def _group_key(finding: Finding) -> Hashable:
    check = finding.place.file, without_parameters(finding.key.test), re.sub(r"\d+", "0", finding.key.name)
    return check, finding.kind, finding.is_compared, *(flag.sign for flag in finding.flags), finding.likeness


def states_of(finding: Finding) -> list[str]:
    """Return what a finding is counted and filtered under, besides its kind. The most pressing comes first."""
    verdict = ["within" if finding.passed else "outside"] * finding.is_compared
    return ["suspicious"] * bool(finding.flags) + verdict + ["behind"] * bool(finding.not_updated)


def states_text(findings: Iterable[Finding]) -> str:
    """Return text like "1 suspicious, 2 outside tolerance, 5 within tolerance"."""
    counts = Counter(state for finding in findings for state in states_of(finding))
    return ", ".join(f"{counts[state]:,} {words}" for state, words in STATES.items() if counts[state])


def hardware_of(findings: Iterable[Finding]) -> list[str]:
    """Files that are compared on their own have no hardware."""
    return sorted({finding.place.hardware for finding in findings} - {""})


def hardware_table(findings: Sequence[Finding]) -> dict[str, dict[str, int]]:
    """Return the counts of each hardware under each heading that has any. Hardware that was not updated has a row."""
    headings = {**{str(kind): kind for kind in KINDS}, **STATES, "behind": "not updated"}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for finding in findings:
        counts[finding.place.hardware].update([finding.kind, *(set(states_of(finding)) - {"behind"})])
    for hardware, count in not_updated(findings).items():
        counts[hardware]["behind"] = count
    used = [name for name in headings if any(row[name] for row in counts.values())]
    return {hardware: {headings[name]: row[name] for name in used} for hardware, row in sorted(counts.items())}


def not_updated(findings: Iterable[Finding]) -> dict[str, int]:
    """Return, for each hardware, how many of its goldens stayed the same while they changed on other hardware."""
    behind = {(hardware, one.place.file, one.key) for one in findings for hardware in one.not_updated}
    return dict(sorted(Counter(hardware for hardware, *_ in behind).items()))


def not_updated_texts(findings: Iterable[Finding], code: Markup = visible) -> list[str]:
    return [f"{code(hardware)} ({counted(count, 'golden')})" for hardware, count in not_updated(findings).items()]
