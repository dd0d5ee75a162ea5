"""Compare a value that is not identical to its golden, and note every problem with it.

A value is compared with its golden, with the first value of the same name, and, if it comes from `generate`, with a
second result. problems.py words what is wrong, and record.py decides from that what is recorded.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from snapshot.compare.format_1 import as_recorded, has_more_than_format_1
from snapshot.compare.paths import selects
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import Verdict, compare
from snapshot.config import Rule
from snapshot.plugin.check import Check, Checks, Problem, Recompute
from snapshot.plugin.record import Candidates
from snapshot.runs.outcome import Status
from snapshot.values.steps import is_trace
from snapshot.values.tree import Value

if TYPE_CHECKING:
    from snapshot.plugin.problems import Problems


class Judge:
    def __init__(self, checks: Checks) -> None:
        self._checks = checks
        self._run = checks.run
        self._mode = checks.run.mode
        self.candidates = Candidates(self._mode)
        self.other_setups: list[list[str]] = []  # For each check that passed only on another setup, what differs.
        self.size_notes: list[str] = []
        self.bare_goldens: list[list[str]] = []

    @cached_property
    def problems(self) -> "Problems":
        from snapshot.plugin.problems import Problems

        return Problems(self._checks, self)

    def judge(self, check: Check, again: Recompute | None) -> Status:
        if earlier := self._checks.identical.pop((check.home, check.key), None):
            self.candidates.add(earlier, passed=True)
        status = self._compare_with_golden(check)
        if status == "known":
            return status
        wanted = self.candidates.wants(passed=status == "passed")
        candidate = self.candidates.of(check)
        if check.traced and not self._mode.observes:
            candidate = self.problems.trace_candidate(check, candidate, wanted)
        elif candidate is None:
            candidate = self.candidates.add(check, passed=status == "passed")
        elif not self._mode.observes:
            self.problems.compare_with_first(check, candidate, wanted)
        if wanted:
            candidate.mark_wanted()
            if not self._mode.observes and (lines := self.problems.why_unfit(check, candidate, again)):
                self._checks.problems.append(Problem(lines, "unusable"))
        return status

    def note_broken_off(self, check: Check, verdict: Verdict) -> None:
        self.problems.note_broken_off(check, verdict)

    def _compare_with_golden(self, check: Check) -> Status:
        checks = self._checks
        known = [
            entry
            for entry in self._run.config.known
            if entry.selects(checks.test.node, check.key.name, check.hardware.id, check.is_same_setup)
            and any(selects(entry.layer, leaf.path, leaf.kind, check.key.dtype) for leaf in check.value.leaves)
        ]
        if check.store is None:
            checks.problems.append(self.problems.missing(check, known))
            return "missing"
        for entry in known:
            checks.known.setdefault(entry, False)
        if check.is_identical():
            return "passed"
        assert check.golden
        if check.traced and is_trace(check.golden.value):
            verdict = check.traced.verdict
        else:
            verdict = compare(check.golden.value, self._as_recorded(check), self.policy(check, check.is_same_setup))
        if verdict.passed:
            if check.golden.value.is_of_format_1 and has_more_than_format_1(check.value):
                self.bare_goldens.append([check.owner or "", *check.key])
            if verdict.needs_other_setup:
                from snapshot.report.provenance import provenance_lines

                lent = [f"recorded on {check.owner}"] if check.owner != check.home.hardware else []
                self.other_setups.append([*lent, *provenance_lines(check.golden.provenance, check.provenance)])
            return "passed"
        covering, unexplained = _split_known(known, verdict, check)
        if unexplained.passed:
            checks.known |= dict.fromkeys(covering, True)
            return "known"
        # In a trace, a step that is known to diverge must not be named as the place where the change began.
        checks.problems.append(self.problems.differs(check, unexplained if check.traced else verdict))
        return "differs"

    def _as_recorded(self, check: Check) -> Value:
        assert check.golden
        value = as_recorded(check.golden.value, check.value)
        if self._mode.observes:  # What such a run leaves is measured against this golden, and is never accepted.
            check.value, check.digest = value, value.digest
        return value

    def policy(self, check: Check, same_setup: Callable[[], bool] = lambda: True) -> Policy:
        node = self._checks.test.node
        return self._run.project.policy(check.place, check.key, node, check.settings.layers, same_setup)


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
