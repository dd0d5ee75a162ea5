"""Compare a value that is not identical to its golden, and note every problem with it.

A value is compared with its golden, with the first value of the same name, and, if it comes from `generate`, with a
second result. problems.py words what is wrong, and record.py decides from that what is recorded.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from snapshot.compare.options import selects
from snapshot.compare.tolerance import Policy
from snapshot.plugin.candidates import Candidates
from snapshot.plugin.check import Check, Checks, Problem, Recompute
from snapshot.project.config import Rule
from snapshot.runs.outcome import Status

if TYPE_CHECKING:
    from snapshot.plugin.problems import Problems


class Judge:
    def __init__(self, checks: Checks) -> None:
        self.checks = checks
        self._run = checks.run
        self._mode = checks.run.mode
        self.candidates = Candidates(self._mode)
        self.other_setups: list[list[str]] = []  # For each check that passed only on another setup, what differs.
        self.size_notes: list[str] = []

    @cached_property
    def problems(self) -> "Problems":
        from snapshot.plugin.problems import Problems

        return Problems(self.checks, self)

    def judge(self, check: Check, again: Recompute | None) -> Status:
        if earlier := self.checks.identical.pop((check.home, check.key), None):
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
                self.checks.problems.append(Problem(lines, "unusable"))
        return status

    def _compare_with_golden(self, check: Check) -> Status:
        checks = self.checks
        known = self._known_divergences(check) if self._run.config.known else []
        if check.store is None:
            checks.problems.append(self.problems.missing(check, known))
            return "missing"
        for entry in known:
            checks.known.setdefault(entry, False)
        if check.is_identical():
            return "passed"
        policy = self.policy(check, check.is_same_setup)
        from snapshot.plugin.comparison import compare_in_full

        return compare_in_full(self, check, policy, known)

    def _known_divergences(self, check: Check) -> list[Rule]:
        return [
            entry
            for entry in self._run.config.known
            if entry.selects(self.checks.test.node, check.key.name, check.hardware.id, check.is_same_setup)
            and any(selects(entry.layer, leaf.path, leaf.kind, check.key.dtype) for leaf in check.value.leaves)
        ]

    def policy(self, check: Check, same_setup: Callable[[], bool] = lambda: True) -> Policy:
        node = self.checks.test.node
        return self._run.project.policy(check.place, check.key, node, check.settings.layers, same_setup)
