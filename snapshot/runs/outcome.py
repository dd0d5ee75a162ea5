"""What one test did with goldens. It travels on the teardown report, so it also arrives from xdist's workers."""

import json
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import pytest

from snapshot.text import to_json

Status = Literal["passed", "differs", "missing", "known", "unusable", "unjudged"]

_ATTRIBUTE = "golden_snapshot"


class Use(NamedTuple):
    """One check, and how it ended."""

    hardware: str  # Where it ran, or "any" if its golden is filed for all hardware.
    name: str
    dtype: str
    status: Status
    owner: str | None  # The hardware whose golden it was compared with.
    # For a check with `against`, the file, the test id and the dtype of its reference. A file of steps has no test id.
    reference: Sequence[str] | None = None


class UnusedGolden(NamedTuple):
    """A golden that its test passed without using."""

    title: str
    hardware: str  # The hardware that it is filed under.
    name: str
    dtype: str
    is_borrowed: bool
    is_shared: bool  # Another test has its id or may refer to it, so only the run's end can show that it is unused.
    tests_needed: int  # How many tests must leave it before it counts as unused.
    other_cases: list[str]  # The node ids of the cases of other dtypes that must have run as well.
    functions: list[str]  # The node ids of the tests with its id, without parameters, from the folder of the run.


class Outcome(NamedTuple):
    node: str
    file: str
    test: str
    complete: bool  # Whether it ran to its end, skipped no part, and had no failures other than mismatches.
    uses: list[Use]
    files: list[str]  # The pending files that it wrote.
    value_count: int  # How many values those files hold.
    stale: list[str]  # The known divergences that it no longer shows.
    moves: list[tuple[str, str]]  # Likely renames that no failure has mentioned.
    problems: list[str]  # Why values were not written.
    # For each check that passed only by a bound for other setups, how this setup differs from its golden's.
    other_setups: list[list[str]]
    matched_rules: list[str]  # All that its process had matched by then, since a retry replaces an outcome.
    size_notes: list[str]  # What would make its large traces smaller.
    step_notes: list[str]  # The tables of its traces, and the steps that they do not share with their references.
    unused: list[UnusedGolden]


def attach_outcome(report: pytest.TestReport, outcome: Outcome) -> None:
    setattr(report, _ATTRIBUTE, packed(outcome._asdict()))


def outcome_of(report: pytest.TestReport) -> Outcome | None:
    if not (attached := getattr(report, _ATTRIBUTE, None)):
        return None
    outcome = Outcome(**unpacked(attached))
    uses, unused = list(map(Use._make, outcome.uses)), list(map(UnusedGolden._make, outcome.unused))
    return outcome._replace(uses=uses, unused=unused)


def packed(data: object) -> str:
    """Encode data as JSON in Latin-1. Names may hold lone surrogates, which xdist cannot send."""
    return to_json(data).decode("latin-1")


def unpacked(text: str) -> Any:
    return json.loads(text.encode("latin-1"))
