"""One run of one test: fail it with what its checks found, and after its teardown leave what it may."""

from collections import defaultdict
from contextlib import suppress

import pytest
from _pytest.skipping import evaluate_xfail_marks

from snapshot.errors import SnapshotError, StoreError
from snapshot.hardware.devices import started_accelerator
from snapshot.plugin.check import Problem
from snapshot.plugin.checks import Checks
from snapshot.plugin.identity import file_of, node_of
from snapshot.plugin.outcome import Outcome
from snapshot.plugin.request import declared_device
from snapshot.plugin.run import Run
from snapshot.store.model import Place
from snapshot.store.pending import Pending


class Mismatch(pytest.fail.Exception, AssertionError):  # type: ignore[name-defined,misc]
    """Shown without a traceback, and an AssertionError for xfail(raises=...)."""

    __module__ = "builtins"  # so that pytest's one-line summary has room for the message

    def __init__(self, message: str) -> None:
        pytest.fail.Exception.__init__(self, message, pytrace=False)


class Attempt:
    def __init__(self, run: Run, item: pytest.Item, *, is_retry: bool) -> None:
        self.checks = Checks(run, item)
        self._run = run
        self._item = item
        self._obstacle: str | None = None  # why it may leave nothing
        self._raised: BaseException | None = None
        self._untold: list[Problem] = []  # no report has shown them yet
        self._seen: list[tuple[pytest.TestReport, str]] = []
        if is_retry:
            self._block("it was retried")
        if item.config.getoption("setuponly", False):
            self._block("it was not run")

    def was_called(self) -> None:
        self._fail_with(self.checks.take_problems() + self.checks.take_uncompared())
        if diverged := [entry for entry, did in self.checks.known.items() if did]:
            from snapshot.report import failure

            self._raised = pytest.xfail.Exception(failure.known(diverged[-1].layer.source, diverged[-1].reason))
            raise self._raised

    def was_torn_down(self) -> None:
        self._fail_with(self.checks.take_problems())  # of checks in fixtures

    def see(self, report: pytest.TestReport, error: BaseException | None, *, is_subtest: bool) -> None:
        """Take note of the report of a phase, or of a subtest."""
        if is_subtest and report.skipped:
            self.checks.skipped_a_part = True
        elif error is not None and error is self._raised:
            if isinstance(error, Mismatch):
                self._untold = []
            if self._expects_failure():
                self._block("it is marked xfail")
        elif not report.passed or hasattr(report, "wasxfail"):
            self._block("it was skipped" if report.skipped else "it failed for another reason too")
            if not is_subtest:
                self._tell(report)
        self._seen.append((report, report.outcome))

    def finish(self) -> Outcome:
        checks = self.checks
        if any(report.outcome not in (seen, "passed") for report, seen in self._seen):
            self._block("another plugin failed it")
        outcome = Outcome(checks.test.node, checks.test.file, checks.test.id, uses=checks.uses)
        outcome.complete = not self._obstacle and not checks.skipped_a_part
        outcome.moves = list(dict.fromkeys(problem.move for problem in self._untold if problem.move))
        if outcome.complete:
            outcome.stale = [entry.layer.source for entry, diverged in checks.known.items() if not diverged]
        try:
            clear_leftovers(self._run, self._item, {use[0] for use in checks.uses})
            self._leave(outcome)
        except StoreError as error:
            outcome.problems.append(str(error))
        finally:
            checks.close()
        return outcome

    def _block(self, reason: str) -> None:
        self._obstacle = self._obstacle or reason

    def _expects_failure(self) -> bool:
        return not self._item.config.getoption("runxfail", True) and evaluate_xfail_marks(self._item) is not None

    def _fail_with(self, problems: list[Problem]) -> None:
        if not problems:
            return
        if any(problem.status == "unusable" for problem in problems):
            self._block("a value cannot be recorded")
        if self._expects_failure():
            self._block("it is marked xfail")
        self._untold += problems
        if self._obstacle or not self._run.mode.excuses:
            self._raised = Mismatch(self._message(self._untold))
            raise self._raised

    def _tell(self, report: pytest.TestReport) -> None:
        """The test ended in another way, which must not hide what its checks had found by then."""
        problems, self._untold = self._untold + self.checks.take_problems(), []
        differing = [problem for problem in problems if problem.status != "missing"]
        if problems and report.failed:
            report.sections.append(("goldens", self._message(problems)))
        elif differing and report.skipped and not hasattr(report, "wasxfail") and not self._expects_failure():
            report.outcome, report.longrepr = "failed", self._message(differing)

    def _message(self, problems: list[Problem]) -> str:
        from snapshot.report import failure

        obstacle = self._obstacle or next(iter(self.checks.unkept), None)
        moves = [problem.move for problem in problems if problem.move]
        return failure.message([problem.lines for problem in problems], self.checks.test.node, obstacle, moves)

    def _leave(self, outcome: Outcome) -> None:
        if self._obstacle:
            if self._untold and self._run.mode.excuses:  # they were excused, so nothing else says it
                outcome.problems.append(f"nothing is recorded for {outcome.node}: {self._obstacle}")
            return
        if self.checks.unkept:
            if self._run.mode.everything or any(use[3] in ("missing", "differs") for use in outcome.uses):
                outcome.problems += self.checks.unkept
            return
        by_place: dict[Place, list[Pending]] = defaultdict(list)
        for value in self.checks.to_leave():
            by_place[value.place].append(value)
        for values in by_place.values():
            outcome.files.append(str(self._run.leave(values)))
            outcome.left += len(values)


def clear_leftovers(run: Run, item: pytest.Item, used: set[str]) -> None:
    """Drop what a test left earlier on any hardware that it uses here. Values from other machines stay."""
    file, node = file_of(item), node_of(item)
    if run.has_leftovers(file, node) and not item.config.getoption("setuponly", False):
        hardware = set(used)
        with suppress(SnapshotError):  # such as the absent device that it was skipped for
            declared = run.device(declared_device(item))
            hardware.add(run.hardware(declared).id)
            hardware.add(run.hardware(declared or started_accelerator()).id)
        run.clear(file, node, hardware)
