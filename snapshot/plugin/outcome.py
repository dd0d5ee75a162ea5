"""What one test did with goldens. It travels on the teardown report, so it also comes from xdist's workers."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

import pytest

from snapshot.text import to_json

Status = Literal["passed", "differs", "missing", "known", "unusable"]
# hardware, name, dtype, status, and the hardware whose golden was used
Use = tuple[str, str, str, Status, str | None]

_ATTRIBUTE = "golden_snapshot"


@dataclass
class Outcome:
    node: str
    file: str
    test: str
    complete: bool = False  # it ran to its end, with no skipped part and no failure but mismatches
    uses: list[Use] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # that hold the values which it left
    left: int = 0
    stale: list[str] = field(default_factory=list)  # known divergences that it no longer shows
    moves: list[tuple[str, str]] = field(default_factory=list)  # renames that an update passed over
    problems: list[str] = field(default_factory=list)  # why values were not left


def attach(report: pytest.TestReport, outcome: Outcome) -> None:
    setattr(report, _ATTRIBUTE, packed(vars(outcome)))


def outcome_of(report: pytest.TestReport) -> Outcome | None:
    attached = getattr(report, _ATTRIBUTE, None)
    return Outcome(**unpacked(attached)) if attached else None


def packed(data: object) -> str:
    """JSON as Latin-1, since names may hold lone surrogates, which xdist cannot send."""
    return to_json(data).decode("latin-1")


def unpacked(text: str) -> Any:
    return json.loads(text.encode("latin-1"))
