"""End a test: fail it with the problems that its checks found, and write the values that are to be recorded.

As in check.py, wording and recording are imported only for a test that needs them.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pytest
from _pytest.skipping import Xfail, evaluate_xfail_marks

from snapshot.errors import StoreError
from snapshot.plugin.check import Checks, Problem
from snapshot.plugin.run import run_of
from snapshot.plugin.unused import may_check_in_teardown
from snapshot.runs.evidence import unused_failure
from snapshot.runs.outcome import Outcome, UnusedGolden, Use
from snapshot.runs.unused import left_unused
from snapshot.store.model import Place
from snapshot.text import first_few, visible

if TYPE_CHECKING:
    from snapshot.plugin.record import Decision
    from snapshot.store.pending import Pending

_RETRIED = "it was retried"


class Mismatch(pytest.fail.Exception, AssertionError):  # type: ignore[name-defined,misc]
    """pytest shows it without a traceback. It is an AssertionError, so that xfail(raises=...) can expect it."""

    __module__ = "builtins"  # A short class name leaves room for the message in pytest's summary.

    def __init__(self, message: str) -> None:
        pytest.fail.Exception.__init__(self, message, pytrace=False)


class Attempt:
    """One run of one test. A test that is retried has several."""

    def __init__(self, item: pytest.Item, *, is_retry: bool, earlier: Sequence[Use]) -> None:
        """`earlier` has the checks that differed in the tries before this one."""
        self._earlier = earlier
        self._run = run_of(item.config)
        self._item = item
        self.checks = Checks(self._run, item)
        self._other_failure: str | None = None  # The first thing that went wrong apart from the checks.
        self._problems: list[Problem] = []
        self._unreported: list[Problem] = []  # Those that no report has shown yet.
        self._raised: BaseException | None = None  # The last error that this class raised.
        self._reports: list[tuple[pytest.TestReport, str]] = []  # Each with the outcome that it had at first.
        self._unused: list[UnusedGolden] = []
        self._was_cut_short = item.config.getoption("setuponly", False)
        if is_retry:
            self._other_failure = _RETRIED
        elif self._was_cut_short:
            self._other_failure = "it was not run"

    def after_call(self) -> None:
        if self.checks.uncompared:
            self.checks.ensure_judge().problems.note_uncompared()
        self._fail_on_problems()
        if self._run.mode.is_strict and not may_check_in_teardown(self._item):
            self._look_for_unused()
        if not self._run.mode.prunes and (diverged := [entry for entry, did in self.checks.known.items() if did]):
            from snapshot.report import failure

            self._raised = pytest.xfail.Exception(failure.known(diverged[-1].layer.source, diverged[-1].reason))
            raise self._raised

    def after_teardown(self) -> None:
        with self._run.lock:  # A check that another thread is making right now still counts.
            self.checks.refusals.has_ended = True
        self._fail_on_problems()  # Fixtures may have made checks.
        self._fail_if_the_retry_evades()
        self._look_for_unused()

    def note_report(self, report: pytest.TestReport, call: pytest.CallInfo[None], *, is_subtest: bool) -> None:
        """Take note of the report of a phase or of a subtest."""
        error = call.excinfo and call.excinfo.value
        self.checks.refusals.forget(error)
        if is_subtest and report.skipped:
            self.checks.left_a_part = True
        elif error is not None and error is self._raised:
            if isinstance(error, Mismatch):
                self._unreported = []
            self._note_xfail_marker()
        elif not report.passed or hasattr(report, "wasxfail"):
            self._was_cut_short = True
            self._note_other_failure("it was skipped" if report.skipped else "it failed for another reason too")
            if not is_subtest:
                self._add_problems_to(report, call)
        self._reports.append((report, report.outcome))

    def mismatches(self) -> list[Use]:
        """Return the checks that a retry must make again."""
        differing = [use for use in self.checks.uses if use.status == "differs"]
        return [] if self._expects_a_mismatch() else [*self._evaded(), *differing]

    def abandon(self) -> str | None:
        """The run ends inside this test, as by pytest.exit. Return the failure that its checks had found by then."""
        self._note_other_failure("the run ended inside it")
        self._take_new_problems()
        differing = _differing(self._problems)
        return self._message(differing) if differing and not self._expects_a_mismatch() else None

    def finish(self) -> Outcome:
        checks = self.checks
        if any(report.outcome not in (first, "passed") for report, first in self._reports):
            self._note_other_failure("another plugin failed it")
        outcome = Outcome(checks.test.node, checks.test.file, checks.test.id, uses=checks.uses)
        may_record = checks.judge and any(candidate.is_wanted for candidate in checks.judge.candidates)
        decision = self._decide() if may_record or self._problems else None
        refusal = decision.refusal if decision else self._other_failure
        outcome.complete = not refusal and not checks.skipped_a_part
        outcome.moves = list(dict.fromkeys(problem.move for problem in self._unreported if problem.move))
        outcome.matched_rules = checks.matched_rules
        if checks.judge:
            outcome.other_setups = checks.judge.other_setups
            outcome.size_notes = [] if refusal else checks.judge.size_notes
        outcome.unused = self._unused if self._has_run_in_full() else []
        if outcome.complete:
            outcome.stale = [entry.layer.source for entry, diverged in checks.known.items() if not diverged]
        try:
            self._run.clear_leftovers(self._item, {use.hardware for use in checks.uses})
            if decision:
                self._carry_out(decision, outcome)
        except StoreError as error:
            outcome.problems.append(str(error))
        finally:
            checks.close()
        return outcome

    def _carry_out(self, decision: "Decision", outcome: Outcome) -> None:
        if self._run.mode.records_all or any(use.status in ("missing", "differs") for use in outcome.uses):
            outcome.problems += decision.copy_errors
        if decision.refusal and self._unreported and self._run.mode.mismatch_passes:  # No failure has said it.
            outcome.problems.append(f"nothing is recorded for {outcome.node}: {decision.refusal}")
        by_place: dict[Place, list[Pending]] = defaultdict(list)
        for value in decision.values:
            by_place[value.place].append(value)
        outcome.files = [str(self._run.write_pending(values)) for values in by_place.values()]
        outcome.value_count = len(decision.values)

    def _decide(self) -> "Decision":
        from snapshot.plugin.record import decide

        return decide(self.checks.test.node, self._other_failure, self._problems, self.checks.ensure_judge().candidates)

    def _take_new_problems(self) -> list[Problem]:
        checks = self.checks
        new, checks.problems = checks.problems, []
        new += [Problem([message], "unusable") for message in checks.refusals.take()]
        if checks.judge:
            new += checks.judge.candidates.take_disagreements()
        self._problems += new
        self._unreported += new
        return new

    def _fail_on_problems(self) -> None:
        if not self._take_new_problems():
            return
        self._note_xfail_marker()
        if not self._run.mode.mismatch_passes or self._decide().refusal:
            self._raised = Mismatch(self._message(self._unreported))
            raise self._raised

    def _look_for_unused(self) -> None:
        mode = self._run.mode
        if mode.observes or isinstance(self._raised, Mismatch) or not self._has_run_in_full():
            return
        with self._run.lock:
            self._unused = left_unused(self._item, self.checks.uses, self._run.lookup, self._run.machine)
        if mode.is_strict and (own := [one for one in self._unused if not one.is_borrowed and not one.is_shared]):
            self._raised = Mismatch(unused_failure(own))
            raise self._raised

    def _has_run_in_full(self) -> bool:
        return not self._was_cut_short and not self.checks.skipped_a_part

    def _add_problems_to(self, report: pytest.TestReport, call: pytest.CallInfo[None]) -> None:
        """The test ended in an error, a skip or an xfail, which must not hide what its checks had found by then."""
        self._take_new_problems()
        problems, self._unreported = self._unreported, []
        if problems and report.failed:
            report.sections.append(("goldens", self._message(problems)))
        elif report.skipped and (differing := _differing(problems)) and not self._expects_a_mismatch():
            # The mismatch came first, so it ends the test as an assert would have. Plugins that retry read the call.
            with pytest.raises(Mismatch) as call.excinfo:
                raise Mismatch(self._message(differing))
            report.outcome, report.longrepr = "failed", str(call.excinfo.value)
            vars(report).pop("wasxfail", None)

    def _fail_if_the_retry_evades(self) -> None:
        """A retry excuses a mismatch only by making that check again."""
        if (evaded := self._evaded()) and not any(outcome == "failed" for _, outcome in self._reports):
            names = first_few(sorted({visible(use.name) for use in evaded}), 5)
            self._raised = Mismatch(f"{names} differed in an earlier try, and the retry ended without checking again")
            raise self._raised

    def _evaded(self) -> list[Use]:
        checked = {(use.hardware, use.name, use.dtype) for use in self.checks.uses}
        return [use for use in self._earlier if (use.hardware, use.name, use.dtype) not in checked]

    def _message(self, problems: list[Problem]) -> str:
        from snapshot.report import failure

        moves = [problem.move for problem in problems if problem.move]
        decision = self._decide()
        why_not = decision.refusal or next(iter(decision.copy_errors), None)
        return failure.message([problem.lines for problem in problems], self.checks.test.node, why_not, moves)

    def _note_other_failure(self, other_failure: str) -> None:
        self._other_failure = self._other_failure or other_failure

    def _note_xfail_marker(self) -> None:
        if self._xfail_marker():
            self._note_other_failure("it is marked xfail")

    def _expects_a_mismatch(self) -> bool:
        if (marker := self._xfail_marker()) is None:
            return False
        if isinstance(marker.raises, type | tuple):
            return issubclass(Mismatch, marker.raises)
        return marker.raises is None or marker.raises.matches(Mismatch(""))

    def _xfail_marker(self) -> Xfail | None:
        return None if self._item.config.getoption("runxfail", True) else evaluate_xfail_marks(self._item)


def _differing(problems: list[Problem]) -> list[Problem]:
    """Leave out missing goldens, since a test that skips or gives up can never record them."""
    return [problem for problem in problems if problem.status != "missing"]
