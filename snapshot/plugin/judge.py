"""Compare a value that is not identical to its golden, and note every problem with it.

A value is compared with its golden, with the first value of the same name, and, if it comes from `generate`, with a
second result. record.py then decides from these problems what is recorded.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from snapshot.compare.explain import explain
from snapshot.compare.tolerance import Policy, selects
from snapshot.compare.verdict import Verdict, compare
from snapshot.config import Rule
from snapshot.errors import StoreError, UnsupportedValueError
from snapshot.hardware.devices import named_hardware, started_accelerator
from snapshot.plugin.check import Check, Checks, Problem, Recompute
from snapshot.plugin.options import Settings
from snapshot.plugin.record import Candidate, Candidates
from snapshot.report import failure
from snapshot.runs.items import line_text
from snapshot.runs.outcome import Status
from snapshot.values.flatten import flatten
from snapshot.values.tree import Value


class Judge:
    def __init__(self, checks: Checks) -> None:
        self._checks = checks
        self._run = checks.run
        self._mode = checks.run.mode
        self.candidates = Candidates(self._mode)

    def judge(self, check: Check, again: Recompute | None) -> Status:
        if earlier := self._checks.identical.pop((check.place, check.key), None):
            self.candidates.add(earlier, passed=True)
        status = self._compare_with_golden(check)
        if status == "known":
            return status
        wanted = self.candidates.wants(passed=status == "passed")
        candidate = self.candidates.of(check)
        if candidate is None:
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

    def note_uncompared(self) -> None:
        for _, line in self._checks.uncompared.values():
            self._checks.problems.append(Problem(failure.never_compared(self._line_text(line)), "unusable"))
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
        verdict = compare(check.golden.value, check.value, self._policy(check, check.is_same_setup))
        if verdict.passed:
            return "passed"
        if known and (covering := _covering(known, verdict, check)):
            checks.known |= dict.fromkeys(covering, True)
            return "known"
        checks.problems.append(self._differs(check, verdict))
        return "differs"

    def _missing(self, check: Check, known: list[Rule]) -> Problem:
        lines = failure.missing(self._heading(check), self._run.lookup.owners(check.place.file, check.key))
        lines += [failure.known_but_missing(entry.layer.source) for entry in known[-1:]]
        move = None if self._mode.observes else self._run.move_finder.move_for(check.place, check.key, check.digest)
        return Problem(lines, "unusable" if known else "missing", move)

    def _differs(self, check: Check, verdict: Verdict) -> Problem:
        assert check.golden and check.owner
        lines = [failure.differs(self._heading(check), check.owner)]
        if not self._mode.mismatch_passes:
            shown = explain(verdict.failures)
            lines += failure.details(check.golden, check.value, shown, check.provenance, _inputs(check.settings))
        # After a skipped part of the test, an unnamed check may have been given the number of another.
        if self._checks.skipped_a_part and check.settings.name is None and check.owner == check.hardware.id:
            return Problem([*lines, failure.RENUMBERED], "unusable")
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
        elif not (verdict := compare(first, check.value, self._policy(check))).passed:
            # If the first value passed and this one did not, its own failure shows the same numbers already.
            is_shown = wanted and not candidate.is_wanted and not self._mode.mismatch_passes
            shown = [] if is_shown else explain(verdict.failures)
            first_line = self._line_text(candidate.check.line)
            candidate.disagreements.append(failure.disagreement(self._heading(check), first_line, shown))
        elif wanted:  # This value fails only because its golden is from another setup.
            self.candidates.ensure_copy(candidate, first)

    def _why_unfit(self, check: Check, candidate: Candidate, again: Recompute | None) -> list[str] | None:
        """Return why a value would make a misleading golden, if it would."""
        if not check.names_device and not named_hardware() and (accelerator := started_accelerator()):
            return failure.no_device(self._heading(check), accelerator.kind)
        if not again:
            return None
        policy = self._policy(check)
        strict = [layer._replace(options=layer.options._replace(near_tie=None)) for layer in policy.layers]
        # The copy is compared, since `again` may write into the memory that it returned before.
        first = candidate.copy if candidate.check is check and candidate.copy else check.value
        verdict = compare(first, flatten(again())[0], replace(policy, layers=tuple(strict)))
        return None if verdict.passed else failure.not_reproduced(self._heading(check), explain(verdict.failures))

    def _policy(self, check: Check, same_setup: Callable[[], bool] = lambda: True) -> Policy:
        node = self._checks.test.node
        return self._run.project.policy(check.place, check.key, node, check.settings.layers, same_setup)

    def _heading(self, check: Check) -> failure.Heading:
        return failure.Heading(self._line_text(check.line), check.key, check.hardware.id, check.value.label)

    def _line_text(self, line: tuple[str, int]) -> str:
        return line_text(self._checks.item.config, *line)


def _covering(entries: list[Rule], verdict: Verdict, check: Check) -> list[Rule]:
    """Return the known divergences that explain the failures, or none if any failure is left unexplained."""
    kinds = {leaf.path: leaf.kind for leaf in check.value.leaves}
    found = []
    for difference in verdict.failures:
        kind = kinds.get(difference.path, "")
        fitting = [entry for entry in entries if selects(entry.layer, difference.path, kind, check.key.dtype)]
        if not fitting:
            return []
        found += fitting
    return found


def _inputs(settings: Settings) -> dict[str, Value]:
    found = {}
    for name, obj in (settings.inputs or {}).items():
        with suppress(UnsupportedValueError):  # Inputs are only shown, and must not hide the failure.
            found[name] = flatten(obj)[0]
    return found
