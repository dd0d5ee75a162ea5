"""Compare a value that is not identical to its golden, and note every problem with it.

A value is compared with its golden, with the first value of the same name, and, if it comes from `generate`, with a
second result. record.py then decides from these problems what is recorded.
"""

from collections.abc import Callable
from dataclasses import replace

from snapshot.compare.explain import explain
from snapshot.compare.format_1 import as_recorded, has_more_than_format_1
from snapshot.compare.paths import selects
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import Verdict, compare
from snapshot.config import Rule
from snapshot.errors import StoreError
from snapshot.hardware.devices import named_hardware, started_accelerator
from snapshot.plugin.check import Check, Checks, Problem, Recompute
from snapshot.plugin.imported import imported_elsewhere, imported_in_another_form
from snapshot.plugin.record import Candidate, Candidates
from snapshot.plugin.replays import compare_with_first_trace, why_not_repeatable
from snapshot.plugin.wording import heading_of, mismatch
from snapshot.report import failure
from snapshot.report.provenance import provenance_lines
from snapshot.report.traces import TraceWords
from snapshot.runs.items import line_text
from snapshot.runs.outcome import Status
from snapshot.store.listing import full_title
from snapshot.trace.size import size_advice
from snapshot.values.flatten import flatten
from snapshot.values.steps import is_trace
from snapshot.values.tree import Value


class Judge:
    def __init__(self, checks: Checks) -> None:
        self._checks = checks
        self._run = checks.run
        self._mode = checks.run.mode
        self.candidates = Candidates(self._mode)
        self.other_setups: list[list[str]] = []  # For each check that passed only on another setup, what differs.
        self.size_notes: list[str] = []
        self.bare_goldens: list[list[str]] = []

    def judge(self, check: Check, again: Recompute | None) -> Status:
        if earlier := self._checks.identical.pop((check.home, check.key), None):
            self.candidates.add(earlier, passed=True)
        status = self._compare_with_golden(check)
        if status == "known":
            return status
        wanted = self.candidates.wants(passed=status == "passed")
        candidate = self.candidates.of(check)
        if check.traced and not self._mode.observes:
            candidate = self._trace_candidate(check, candidate, wanted)
        elif candidate is None:
            candidate = self.candidates.add(check, passed=status == "passed")
        elif not self._mode.observes:
            self._compare_with_first(check, candidate, wanted)
        if wanted:
            candidate.mark_wanted()
            if not self._mode.observes and (lines := self._why_unfit(check, candidate, again)):
                self._checks.problems.append(Problem(lines, "unusable"))
        return status

    def note_error(self, check: Check, error: StoreError | None) -> None:
        """Note that a store could not be read or, without `error`, that something else ended the check."""
        lines = failure.unusable(self._heading(check), error) if error else failure.unfinished(self._heading(check))
        self._checks.problems.append(Problem(lines, "unusable"))

    def note_broken_off(self, check: Check, verdict: Verdict) -> None:
        """Note the steps of a trace that had failed when an error ended it, since they often explain the error."""
        if check.golden and not verdict.passed:
            words = TraceWords(check.golden.value, explain(verdict.failures))
            self._checks.problems.append(Problem(failure.broken_off(self._heading(check), words), "unusable"))

    def note_uncompared(self) -> None:
        verbosity = self._checks.item.config.getoption("verbose", 0)
        for _, line in self._checks.uncompared.values():
            self._checks.problems.append(Problem(failure.never_compared(self._line_text(line), verbosity), "unusable"))
        self._checks.uncompared.clear()

    def _compare_with_golden(self, check: Check) -> Status:
        checks = self._checks
        known = [
            entry
            for entry in self._run.config.known
            if entry.selects(checks.test.node, check.key.name, check.hardware.id, check.is_same_setup)
            and any(selects(entry.layer, leaf.path, leaf.kind, check.key.dtype) for leaf in check.value.leaves)
        ]
        if check.store is None:
            checks.problems.append(self._missing(check, known))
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
                lent = [f"recorded on {check.owner}"] if check.owner != check.home.hardware else []
                self.other_setups.append([*lent, *provenance_lines(check.golden.provenance, check.provenance)])
            return "passed"
        covering, unexplained = _split_known(known, verdict, check)
        if unexplained.passed:
            checks.known |= dict.fromkeys(covering, True)
            return "known"
        # In a trace, a step that is known to diverge must not be named as the place where the change began.
        checks.problems.append(self._differs(check, unexplained if check.traced else verdict))
        return "differs"

    def _as_recorded(self, check: Check) -> Value:
        assert check.golden
        value = as_recorded(check.golden.value, check.value)
        if self._mode.observes:  # What such a run leaves is measured against this golden, and is never accepted.
            check.value, check.digest = value, value.digest
        return value

    def _missing(self, check: Check, known: list[Rule]) -> Problem:
        lines = failure.missing(self._heading(check), self._run.lookup.owners(check.place.file, check.key))
        if not self._mode.mismatch_passes:
            lines += imported_elsewhere(self._run.lookup, check, self._checks.test.node)
        lines += [failure.known_but_missing(entry.layer.source) for entry in known[-1:]]
        move = None if self._mode.observes else self._run.move_finder.move_for(check.home, check.key, check.digest)
        return Problem(lines, "unusable" if known else "missing", move)

    def _differs(self, check: Check, verdict: Verdict) -> Problem:
        lines = mismatch(check, verdict, self._heading(check), in_detail=not self._mode.mismatch_passes)
        if check.golden and not self._mode.mismatch_passes:
            lines.extend(imported_in_another_form(check.golden, check, self._checks.test.node))
        # After a skipped part of the test, an unnamed check may have been given the number of another.
        if self._checks.skipped_a_part and check.settings.name is None and check.owner == check.home.hardware:
            lines.append(failure.RENUMBERED)
            return Problem(lines, "unusable")
        return Problem(lines, "differs")

    def _compare_with_first(self, check: Check, candidate: Candidate, wanted: bool) -> None:
        """Values that share a name share a golden. The first is the one to record, so the others must match it."""
        if check.digest == candidate.check.digest:
            if wanted:
                self.candidates.ensure_copy(candidate, check.value)
            return
        first = candidate.copy
        if first is None and check.golden and check.golden.value.digest == candidate.check.digest:
            first = check.golden.value
        if first is None:
            if wanted:
                self.candidates.copy_errors.append(failure.large_and_used_twice(check.key.name))
        elif not (verdict := compare(first, check.value, self.policy(check))).passed:
            # If the first value passed and this one did not, its own failure shows the same numbers already.
            is_shown = wanted and not candidate.is_wanted and not self._mode.mismatch_passes
            shown = [] if is_shown else explain(verdict.failures)
            first_line = self._line_text(candidate.check.line)
            candidate.disagreements.append(failure.disagreement(self._heading(check), first_line, shown))
        elif wanted:  # This value fails only because its golden is from another setup.
            self.candidates.ensure_copy(candidate, first)

    def _trace_candidate(self, check: Check, first: Candidate | None, wanted: bool) -> Candidate:
        assert check.traced
        if first is None:
            return self.candidates.add_trace(check, check.traced.free_run() if wanted else None)
        first_line = self._line_text(first.check.line)
        compare_with_first_trace(check, first, self.policy(check), self._heading(check), first_line, wanted=wanted)
        return first

    def _why_unfit(self, check: Check, candidate: Candidate, again: Recompute | None) -> list[str] | None:
        """Return why a value would make a misleading golden, if it would."""
        if not check.names_device and not named_hardware() and (accelerator := started_accelerator()):
            return failure.no_device(self._heading(check), accelerator.kind)
        if check.traced and candidate.check is check and candidate.copy:
            lines = why_not_repeatable(check, candidate.copy, self.policy(check), self._heading(check))
            if not lines and (advice := size_advice(candidate.copy, check.traced.tracer.modules)):
                self.size_notes.append(f"the trace {full_title(check.home, check.key)} {advice}")
            return lines
        if not again:
            return None
        policy = self.policy(check)
        strict = [layer._replace(options=layer.options._replace(near_tie=None)) for layer in policy.layers]
        # The copy is compared, since `again` may write into the memory that it returned before.
        first = candidate.copy if candidate.check is check and candidate.copy else check.value
        verdict = compare(first, flatten(again(), check.settings.ignoring())[0], replace(policy, layers=tuple(strict)))
        return None if verdict.passed else failure.not_reproduced(self._heading(check), explain(verdict.failures))

    def policy(self, check: Check, same_setup: Callable[[], bool] = lambda: True) -> Policy:
        node = self._checks.test.node
        return self._run.project.policy(check.place, check.key, node, check.settings.layers, same_setup)

    def _heading(self, check: Check) -> failure.Heading:
        return heading_of(check, self._checks.item.config)

    def _line_text(self, line: tuple[str, int]) -> str:
        return line_text(self._checks.item.config, *line)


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
