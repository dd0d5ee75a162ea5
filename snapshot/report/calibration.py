"""What `snapshot calibrate` measured, and what it would not cover."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from snapshot.compare.differences import ArrayDifference, Difference, Divergence, StructureDifference
from snapshot.report.differences import structure_text
from snapshot.report.tolerances import deviation_text
from snapshot.store.calibration import Entry
from snapshot.store.listing import title
from snapshot.store.model import Key
from snapshot.text import counted, visible
from snapshot.values.deviation import Deviation
from snapshot.values.dtypes import FLOATS, INTEGERS

_LISTED = 50
# A bound hides real bugs from about here on, unless the golden's own setup is as noisy.
_WIDE, _WIDER_THAN_SAME = 1e-3, 2.0


class Subject(NamedTuple):
    file: str
    key: Key
    hardware: str

    def __str__(self) -> str:
        return f"{visible(self.file)}::{title(self.key)} on {self.hardware}"


class Finding(NamedTuple):
    subject: Subject
    cause: Literal["missing", "outdated", "changed", "refused"]
    source: str
    difference: Difference | None = None
    deviation: Deviation | None = None


@dataclass
class Summary:
    measured: int = 0
    noisy: int = 0
    findings: list[Finding] = field(default_factory=list)
    wide: list[tuple[Subject, Entry]] = field(default_factory=list)
    restless: list[tuple[Subject, Entry]] = field(default_factory=list)  # wide on their own setup
    unanchored: list[Subject] = field(default_factory=list)
    overruled: list[Subject] = field(default_factory=list)
    written: list[tuple[str, int]] = field(default_factory=list)  # each file, and its entries

    def note(self, subject: Subject, entries: Sequence[Entry], *, is_anchored: bool, is_overruled: bool) -> None:
        self.measured += 1
        self.noisy += bool(entries)
        if wide := [one for one in entries if one.other.largest > max(_WIDE, _WIDER_THAN_SAME * one.same.largest)]:
            self.wide.append((subject, max(wide, key=lambda entry: entry.other.largest)))
        if restless := [one for one in entries if _is_restless(one)]:
            self.restless.append((subject, max(restless, key=lambda entry: entry.same.largest)))
        if entries and not is_anchored:
            self.unanchored.append(subject)
        if is_overruled:
            self.overruled.append(subject)


def _is_restless(entry: Entry) -> bool:
    return any(noise.same_setup and noise.measured.largest > _WIDE for noise in entry.noise)


def summary_lines(summary: Summary, runs: Sequence[str]) -> Iterator[str]:
    yield visible(f"runs: {'; '.join(runs)}")
    yield f"measured {counted(summary.measured, 'golden')}: {summary.noisy:,} with noise"
    for origin, count in summary.written:
        yield visible(f"wrote {origin} ({counted(count, 'array')})" if count else f"removed {origin}: no noise is left")
    if not summary.written:
        yield "no tolerances.toml has changed"
    yield from _listed(
        "better recorded per hardware (`snapshot update --all` there), since a bound this wide can hide a bug:",
        (
            f"{subject}{_at(entry.path)}: the bound is {entry.other.largest:.3g} on other setups "
            f"and {entry.same.largest:.3g} on its own"
            for subject, entry in sorted(summary.wide, key=lambda pair: -pair[1].other.largest)
        ),
    )
    yield from _listed(
        "warning: these vary on their own setup, as they would with a race or an unseeded draw; "
        "rule those out before you commit the bounds:",
        (
            f"{subject}{_at(entry.path)}: the bound is {entry.same.largest:.3g} even there"
            for subject, entry in sorted(summary.restless, key=lambda pair: -pair[1].same.largest)
        ),
    )
    yield from _listed(
        "warning: no run had the setup of these goldens, so a change of the code since then has counted as noise:",
        map(str, summary.unanchored),
    )
    yield from _listed(
        "a tolerance in the test or in pyproject.toml wins over calibration, and fails these in some run:",
        map(str, summary.overruled),
    )
    sources: dict[tuple[Subject, str], dict[str, None]] = {}
    for finding in summary.findings:
        sources.setdefault((finding.subject, _finding_text(finding)), {})[finding.source] = None
    yield from _listed(
        "not calibrated:",
        (visible(f"{subject}, in {'; '.join(found)}: {text}") for (subject, text), found in sources.items()),
    )
    if any(finding.cause == "refused" for finding in summary.findings):
        yield "no bound may cover that: mend the code, or record it with `snapshot update` where it differs"


def _listed(head: str, lines: Iterable[str]) -> Iterator[str]:
    if found := list(lines):
        yield head
        yield from (f"  {line}" for line in found[:_LISTED])
        if len(found) > _LISTED:
            yield f"  and {len(found) - _LISTED:,} more"


def _at(path: str) -> str:
    return f" at {visible(path)}" if path else ""


def _finding_text(finding: Finding) -> str:
    amount = f" by {deviation_text(finding.deviation)}" if finding.deviation else ""
    if finding.cause == "missing":
        return "it has no golden to be compared with; record one with `snapshot update` or `snapshot accept`"
    if finding.cause == "outdated":
        return "its golden has changed since that run; give the artifact of a newer one"
    if finding.cause == "changed":
        return (
            f"it has moved{amount}, more than runs differ from each other, so this is a change and not noise; "
            "mend the code, or record it with `snapshot update --all`"
        )
    assert finding.difference
    return _refusal_text(finding.difference, amount) + _at(finding.difference.path)


def _refusal_text(difference: Difference, amount: str) -> str:
    if isinstance(difference, StructureDifference):
        return structure_text(difference)
    if isinstance(difference, Divergence):
        return f"the text diverges at token {difference.step}" + (
            ", a near tie that `near_tie` can allow" if difference.is_near_tie else ""
        )
    if not isinstance(difference, ArrayDifference):
        return "the text differs"
    if difference.golden.kind not in FLOATS:
        is_integer = difference.golden.kind in INTEGERS or difference.golden.kind == "bigint"
        return "an integer differs" if is_integer else f"a value of dtype {difference.golden.kind} differs"
    return f"it differs{amount}, an error as large as the values" if amount else "a NaN or an infinity came or went"
