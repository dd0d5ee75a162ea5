"""Decide whether a trace may be recorded. What is recorded comes from a free run, which other runs must replay."""

from snapshot.compare.explain import explain
from snapshot.compare.tolerance import Policy
from snapshot.plugin.candidates import Candidate
from snapshot.plugin.check import Check
from snapshot.report import failure
from snapshot.report.traces import TraceWords
from snapshot.values.steps import is_trace
from snapshot.values.tree import Value


def compare_with_first_trace(
    check: Check, first: Candidate, policy: Policy, heading: failure.Heading, first_line: str, *, wanted: bool
) -> None:
    """A later trace of a name must replay the first one."""
    assert check.traced
    if first.copy and is_trace(first.copy):
        if not (verdict := check.traced.replay(first.copy, policy)).passed:
            first.disagreements.append(failure.disagreement(heading, first_line, explain(verdict.failures[:1])))
    elif wanted or first.is_wanted:
        first.disagreements.append(failure.disagreement(heading, first_line, []))


def why_not_repeatable(check: Check, free_run: Value, policy: Policy, heading: failure.Heading) -> list[str] | None:
    assert check.traced
    if not check.traced.verdict.passed and check.golden and check.golden.value.digest == free_run.digest:
        return failure.not_repeatable(heading, None)
    verdict = check.traced.replay(free_run, policy)
    return None if verdict.passed else failure.not_repeatable(heading, TraceWords(free_run, explain(verdict.failures)))
