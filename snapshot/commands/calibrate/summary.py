"""What a calibration measured and what it refused to cover, as data and in words."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from snapshot.compare.differences import ArrayDifference, Difference, Divergence, StructureDifference
from snapshot.compare.tolerance import WHOLE
from snapshot.report.leaves import structure_text
from snapshot.report.tolerances import deviation_text, motion_text
from snapshot.store.listing import full_title
from snapshot.store.model import Key, Place
from snapshot.store.tolerances import Entry
from snapshot.text import counted, listed, visible
from snapshot.values.dtypes import FLOATS, INTEGERS
from snapshot.values.statistics import Deviation

# A bound above _WIDE can hide real bugs. It is reported unless the golden's own setup is about as noisy.
_WIDE, _WIDER_THAN_SAME = 1e-3, 2.0


class GoldenId(NamedTuple):
    file: str
    key: Key
    hardware: str

    def __str__(self) -> str:
        return full_title(Place(self.file, self.hardware), self.key)


class Exclusion(NamedTuple):
    subject: GoldenId
    cause: Literal["missing", "outdated", "free run", "changed", "refused"]
    source: str
    difference: Difference | None = None
    deviation: Deviation | None = None


@dataclass
class Calibration:
    measured: int = 0
    noisy: int = 0
    exclusions: list[Exclusion] = field(default_factory=list)
    wide: list[tuple[GoldenId, Entry]] = field(default_factory=list)
    unsteady: list[tuple[GoldenId, Entry]] = field(default_factory=list)  # These vary widely on their own setup.
    without_baseline: list[GoldenId] = field(default_factory=list)
    overruled: list[GoldenId] = field(default_factory=list)
    written: list[tuple[str, int]] = field(default_factory=list)  # Each file's name and its number of entries.

    def note(self, subject: GoldenId, entries: Sequence[Entry], *, has_baseline: bool, is_overruled: bool) -> None:
        self.measured += 1
        self.noisy += bool(entries)
        if wide := [one for one in entries if one.other.largest > max(_WIDE, _WIDER_THAN_SAME * one.same.largest)]:
            self.wide.append((subject, max(wide, key=lambda entry: entry.other.largest)))
        if unsteady := [one for one in entries if _is_unsteady(one)]:
            self.unsteady.append((subject, max(unsteady, key=lambda entry: entry.same.largest)))
        if entries and not has_baseline:
            self.without_baseline.append(subject)
        if is_overruled:
            self.overruled.append(subject)


def _is_unsteady(entry: Entry) -> bool:
    return any(noise.same_setup and noise.measured.largest > _WIDE for noise in entry.noise)


_LISTED = 50


def summary_lines(summary: Calibration, runs: Sequence[str]) -> Iterator[str]:
    yield visible(f"runs: {'; '.join(runs)}")
    yield f"measured {counted(summary.measured, 'golden')}: {summary.noisy:,} with noise"
    for origin, count in summary.written:
        yield visible(f"wrote {origin} ({counted(count, 'array')})" if count else f"removed {origin}: no noise is left")
    if not summary.written:
        yield "no tolerances.toml has changed"
    yield from _section(
        "better recorded per hardware (`snapshot update --all` there), since a bound this wide can hide a bug:",
        (
            f"{subject}{_at(entry.path)}: the bound is {entry.other.largest:.3g} on other setups "
            f"and {entry.same.largest:.3g} on its own"
            for subject, entry in sorted(summary.wide, key=lambda pair: -pair[1].other.largest)
        ),
    )
    yield from _section(
        "warning: these vary on their own setup, as they would with a race or an unseeded draw; "
        "rule those out before you commit the bounds:",
        (
            f"{subject}{_at(entry.path)}: the bound is {entry.same.largest:.3g} even there"
            for subject, entry in sorted(summary.unsteady, key=lambda pair: -pair[1].same.largest)
        ),
    )
    yield from _section(
        "warning: no run had the setup of these goldens, so a change of the code since then has counted as noise:",
        map(str, summary.without_baseline),
    )
    yield from _section(
        "a tolerance in the test or in pyproject.toml wins over calibration, and fails these in some run:",
        map(str, summary.overruled),
    )
    sources: dict[tuple[GoldenId, str], dict[str, None]] = {}
    for exclusion in summary.exclusions:
        sources.setdefault((exclusion.subject, _exclusion_text(exclusion)), {})[exclusion.source] = None
    yield from _section(
        "not calibrated:",
        (visible(f"{subject}, in {'; '.join(found)}: {text}") for (subject, text), found in sources.items()),
    )
    if any(exclusion.cause == "refused" for exclusion in summary.exclusions):
        yield "no bound may cover that: mend the code, or record it with `snapshot update` where it differs"


def _section(head: str, lines: Iterable[str]) -> Iterator[str]:
    if found := list(lines):
        yield head
        yield from listed([f"  {line}" for line in found], _LISTED)


def _at(path: str) -> str:
    return f" at {visible(path)}" if path else ""


def _exclusion_text(exclusion: Exclusion) -> str:
    amount = f" by {deviation_text(exclusion.deviation)}" if exclusion.deviation else ""
    if exclusion.cause == "missing":
        return "it has no golden to be compared with; record one with `snapshot update` or `snapshot accept`"
    if exclusion.cause == "outdated":
        return "its golden has changed since that run; give the artifact of a newer one"
    if exclusion.cause == "free run":
        return "a pending trace comes from a free run, where noise adds up; run `snapshot calibrate` on that hardware"
    if exclusion.cause == "changed":
        return (
            f"it has moved{amount}, more than runs differ from each other, so this is a change and not noise; "
            "mend the code, or record it with `snapshot update --all`"
        )
    assert exclusion.difference
    return _refusal_text(exclusion.difference, amount) + _at(exclusion.difference.path)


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
    if difference.motion:
        return motion_text(difference.motion, difference.tolerance)
    if not amount:
        return "a NaN or an infinity came or went"
    if difference.tolerance.source == WHOLE:
        return "a whole number differs"
    return f"it differs{amount}, an error as large as the values, as some of them, or as their variation"
