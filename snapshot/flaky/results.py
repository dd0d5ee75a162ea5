"""What a test gave in one run, whether two runs differ, and what `snapshot flaky` concludes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import Verdict, compare
from snapshot.values.tree import Value

Order = tuple[str, ...]  # pytest's node ids, in the order in which they run.


class StudySubject(NamedTuple):
    """One golden of a test or, without a name, the test's outcome."""

    node: str
    name: str = ""
    dtype: str = ""
    hardware: str = ""


@dataclass(frozen=True)
class Checked:
    statuses: tuple[str, ...]  # How each check of this name compared with the recorded golden.
    value: Value | None = None  # None for a value that is never recorded, such as a known divergence.
    policy: Callable[[], Policy] = Policy


@dataclass(frozen=True)
class RunResult:
    """The result of one test in one process."""

    order: Order  # All tests of that process.
    outcome: str  # A mismatch with a golden does not count as a failure here.
    checks: Mapping[StudySubject, Checked] = field(default_factory=dict)
    error: str = ""
    changed: tuple[str, ...] = ()  # The global state that the test left changed.


@dataclass(frozen=True)
class Finding:
    """A result that varies, with the other tests that cause it (the culprits).

    If there are culprits, `first` ran without them and `second` with them. If there are none, the result is
    nondeterministic, and `first` and `second` are any two runs that differ.
    """

    subject: StudySubject
    first: RunResult
    second: RunResult
    culprits: Order = ()
    # The culprits change a stable result by running ("changes") or by being imported ("imports"), or they make a random
    # result repeatable ("steadies").
    effect: Literal["changes", "imports", "steadies"] = "changes"
    changed: tuple[str, ...] = ()  # The global state that the culprits left changed.


@dataclass(frozen=True)
class Study:
    results: Mapping[str, RunResult]  # One result for each test, in the order of collection.
    findings: tuple[Finding, ...]
    moved: tuple[Finding, ...]  # Values that varied, but within their tolerance.
    runs: int

    @property
    def broken(self) -> list[str]:
        """Return the tests that cannot be judged because they never ran to their end."""
        found = {finding.subject.node for finding in self.findings}
        judged = ("passed", "skipped", "xfailed")
        return [node for node, result in self.results.items() if result.outcome not in judged and node not in found]


def verdict_between(subject: StudySubject, first: RunResult, second: RunResult) -> Verdict:
    """Compare the second run's value with the first as its golden. The verdict is empty unless both have a value."""
    one, other = first.checks.get(subject), second.checks.get(subject)
    if not (one and other and one.value and other.value) or one.value.digest == other.value.digest:
        return Verdict()
    return compare(one.value, other.value, other.policy())


def differ(subject: StudySubject, first: RunResult, second: RunResult) -> bool:
    """Return whether two runs differ. Values that are close still differ if only one matches the recorded golden."""
    one, other = first.checks.get(subject), second.checks.get(subject)
    return (
        first.outcome != second.outcome
        or (one and one.statuses) != (other and other.statuses)
        or not verdict_between(subject, first, second).passed
    )
