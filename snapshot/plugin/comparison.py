"""Compare a value in full with its golden, and see whether a known divergence explains what fails."""

from snapshot.compare.options import selects
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import Verdict, compare
from snapshot.plugin.check import Check
from snapshot.plugin.judge import Judge
from snapshot.project.config import Rule
from snapshot.runs.outcome import Status
from snapshot.values.steps import is_trace


def compare_in_full(judge: Judge, check: Check, policy: Policy, known: list[Rule]) -> Status:
    assert check.golden
    checks = judge.checks
    if check.traced and is_trace(check.golden.value):
        verdict = check.traced.verdict
    else:
        verdict = compare(check.golden.value, check.value, policy)
    if verdict.passed:
        if verdict.needs_other_setup:
            from snapshot.report.provenance import provenance_lines

            lent = [f"recorded on {check.owner}"] if check.owner != check.home.hardware else []
            judge.other_setups.append([*lent, *provenance_lines(check.golden.provenance, check.provenance)])
        return "passed"
    covering, unexplained = _split_known(known, verdict, check)
    if unexplained.passed:
        checks.known |= dict.fromkeys(covering, True)
        return "known"
    # In a trace, a step that is known to diverge must not be named as the place where the change began.
    checks.problems.append(judge.problems.differs(check, unexplained if check.traced else verdict))
    return "differs"


def _split_known(entries: list[Rule], verdict: Verdict, check: Check) -> tuple[list[Rule], Verdict]:
    """Return the known divergences that explain some failure, and the failures that none explains."""
    kinds = {leaf.path: leaf.kind for leaf in check.value.leaves}
    covering, unexplained = [], []
    for difference in verdict.failures:
        kind = kinds.get(difference.path, "")
        fitting = [entry for entry in entries if selects(entry.layer, difference.path, kind, check.key.dtype)]
        covering += fitting
        unexplained += [] if fitting else [difference]
    return covering, Verdict(tuple(unexplained))
