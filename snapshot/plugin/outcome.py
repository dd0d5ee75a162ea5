"""What one test did with goldens. It travels on the teardown report, so it also comes from xdist's workers."""

import json
from dataclasses import dataclass, field
from typing import Literal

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
    # As Latin-1, since names may hold lone surrogates, which xdist cannot send.
    setattr(report, _ATTRIBUTE, to_json(vars(outcome)).decode("latin-1"))


def outcome_of(report: pytest.TestReport) -> Outcome | None:
    attached = getattr(report, _ATTRIBUTE, None)
    return Outcome(**json.loads(attached.encode("latin-1"))) if attached else None
