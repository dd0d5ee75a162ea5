"""Find and word the problems of a check. A run in which every value passes never imports this, nor the reports."""

from dataclasses import replace
from typing import TYPE_CHECKING

from snapshot.compare.explain import explain
from snapshot.compare.verdict import Verdict, compare
from snapshot.errors import StoreError
from snapshot.hardware.devices import named_hardware, started_accelerator
from snapshot.plugin.candidates import Candidate
from snapshot.plugin.check import Check, Checks, Problem, Recompute
from snapshot.plugin.imported import imported_elsewhere, imported_in_another_form
from snapshot.plugin.refusals import Line
from snapshot.plugin.replays import compare_with_first_trace, why_not_repeatable
from snapshot.plugin.wording import heading_of, mismatch
from snapshot.project.config import Rule
from snapshot.report import failure
from snapshot.report.traces import TraceWords
from snapshot.runs.items import line_text
from snapshot.store.listing import full_title
from snapshot.trace.tracer import size_advice
from snapshot.values.flatten import flatten

if TYPE_CHECKING:
    from snapshot.plugin.judge import Judge


class Problems:
    def __init__(self, checks: Checks, judge: "Judge") -> None:
        self._checks = checks
        self._run = checks.run
        self._mode = checks.run.mode
        self._judge = judge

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

    def missing(self, check: Check, known: list[Rule]) -> Problem:
        lines = failure.missing(self._heading(check), self._run.lookup.owners(check.place.file, check.key))
        if not self._mode.mismatch_passes:
            lines += imported_elsewhere(self._run.lookup, check, self._checks.test.node)
        lines += [failure.known_but_missing(entry.layer.source) for entry in known[-1:]]
        move = None if self._mode.observes else self._run.move_finder.move_for(check.home, check.key, check.digest)
        return Problem(lines, "unusable" if known else "missing", move)

    def differs(self, check: Check, verdict: Verdict) -> Problem:
        lines = mismatch(check, verdict, self._heading(check), in_detail=not self._mode.mismatch_passes)
        if check.golden and not self._mode.mismatch_passes:
            lines.extend(imported_in_another_form(check.golden, check, self._checks.test.node))
        # After a skipped part of the test, an unnamed check may have been given the number of another.
        if self._checks.skipped_a_part and check.settings.name is None and check.owner == check.home.hardware:
            lines.append(failure.RENUMBERED)
            return Problem(lines, "unusable")
        return Problem(lines, "differs")

    def compare_with_first(self, check: Check, candidate: Candidate, wanted: bool) -> None:
        """Values that share a name share a golden. The first is the one to record, so the others must match it."""
        if check.digest == candidate.check.digest:
            if wanted:
                self._judge.candidates.ensure_copy(candidate, check.value)
            return
        first = candidate.copy
        if first is None and check.golden and check.golden.value.digest == candidate.check.digest:
            first = check.golden.value
        if first is None:
            if wanted:
                self._judge.candidates.copy_errors.append(failure.large_and_used_twice(check.key.name))
        elif not (verdict := compare(first, check.value, self._judge.policy(check))).passed:
            # If the first value passed and this one did not, its own failure shows the same numbers already.
            is_shown = wanted and not candidate.is_wanted and not self._mode.mismatch_passes
            shown = [] if is_shown else explain(verdict.failures)
            first_line = self._line_text(candidate.check.line)
            candidate.disagreements.append(failure.disagreement(self._heading(check), first_line, shown))
        elif wanted:  # This value fails only because its golden is from another setup.
            self._judge.candidates.ensure_copy(candidate, first)

    def trace_candidate(self, check: Check, first: Candidate | None, wanted: bool) -> Candidate:
        assert check.traced
        if first is None:
            return self._judge.candidates.add_trace(check, check.traced.free_run() if wanted else None)
        first_line = self._line_text(first.check.line)
        compare_with_first_trace(
            check, first, self._judge.policy(check), self._heading(check), first_line, wanted=wanted
        )
        return first

    def why_unfit(self, check: Check, candidate: Candidate, again: Recompute | None) -> list[str] | None:
        """Return why a value would make a misleading golden, if it would."""
        if not check.names_device and not named_hardware() and (accelerator := started_accelerator()):
            return failure.no_device(self._heading(check), accelerator.kind)
        if check.traced and candidate.check is check and candidate.copy:
            lines = why_not_repeatable(check, candidate.copy, self._judge.policy(check), self._heading(check))
            if not lines and (advice := size_advice(candidate.copy, check.traced.tracer.modules)):
                self._judge.size_notes.append(f"the trace {full_title(check.home, check.key)} {advice}")
            return lines
        if not again:
            return None
        policy = self._judge.policy(check)
        strict = [layer._replace(options=layer.options._replace(near_tie=None)) for layer in policy.layers]
        # The copy is compared, since `again` may write into the memory that it returned before.
        first = candidate.copy if candidate.check is check and candidate.copy else check.value
        verdict = compare(first, flatten(again(), check.settings.ignoring())[0], replace(policy, layers=tuple(strict)))
        return None if verdict.passed else failure.not_reproduced(self._heading(check), explain(verdict.failures))

    def _heading(self, check: Check) -> failure.Heading:
        return heading_of(check, self._checks.item.config)

    def _line_text(self, line: Line) -> str:
        return line_text(self._checks.item.config, *line)
