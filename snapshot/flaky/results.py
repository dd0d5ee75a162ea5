"""What a test gave in one run, whether two runs differ, and what `snapshot flaky` concludes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import Verdict, compare
from snapshot.values.tree import Value

Order = tuple[str, ...]  # of pytest's node ids


class Subject(NamedTuple):
    """One golden of a test or, without a name, the test's outcome."""

    node: str
    name: str = ""
    dtype: str = ""
    hardware: str = ""


@dataclass(frozen=True)
class Checked:
    statuses: tuple[str, ...]  # against the recorded golden, for each use of the name
    value: Value | None = None  # None if it is one that is never recorded, like a known divergence
    policy: Callable[[], Policy] = Policy


@dataclass(frozen=True)
class RunResult:
    """One test in one process."""

    order: Order  # the tests of that process
    outcome: str  # a mismatch with a golden does not count here
    checks: Mapping[Subject, Checked] = field(default_factory=dict)
    error: str = ""
    changed: tuple[str, ...] = ()  # the global state that it left changed


@dataclass(frozen=True)
class Finding:
    """Without culprits it is nondeterministic, and the two samples are any that differ.

    With them, `first` ran without the culprits and `second` with them.
    """

    subject: Subject
    first: RunResult
    second: RunResult
    culprits: Order = ()
    # The culprits change a steady result, by running or by being imported; or they steady a random one.
    effect: Literal["changes", "imports", "steadies"] = "changes"
    changed: tuple[str, ...] = ()  # by the culprits


@dataclass(frozen=True)
class Study:
    samples: Mapping[str, RunResult]  # in the order of collection
    findings: tuple[Finding, ...]
    moved: tuple[Finding, ...]  # within their tolerance
    runs: int

    @property
    def broken(self) -> list[str]:
        """The tests that cannot be judged, since they never got to their end."""
        found = {finding.subject.node for finding in self.findings}
        judged = ("passed", "skipped", "xfailed")
        return [node for node, sample in self.samples.items() if sample.outcome not in judged and node not in found]


def verdict_between(subject: Subject, first: RunResult, second: RunResult) -> Verdict:
    """As if the first value were the golden of the second. It is empty unless both have a value."""
    one, other = first.checks.get(subject), second.checks.get(subject)
    if not (one and other and one.value and other.value) or one.value.digest == other.value.digest:
        return Verdict()
    return compare(one.value, other.value, other.policy())


def differ(subject: Subject, first: RunResult, second: RunResult) -> bool:
    """Two values that are near each other still differ if only one matches the recorded golden."""
    one, other = first.checks.get(subject), second.checks.get(subject)
    return (
        first.outcome != second.outcome
        or (one and one.statuses) != (other and other.statuses)
        or not verdict_between(subject, first, second).passed
    )
