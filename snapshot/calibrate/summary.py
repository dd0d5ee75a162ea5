"""What a calibration measured, and what it refused to cover."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from snapshot.compare.differences import Difference
from snapshot.store.listing import full_title
from snapshot.store.model import Key, Place
from snapshot.store.tolerances_format import Entry
from snapshot.values.deviation import Deviation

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
