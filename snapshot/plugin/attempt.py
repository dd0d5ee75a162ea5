"""One run of one test: fail it with what its checks found, and after its teardown leave what it may."""

from collections import defaultdict
from contextlib import suppress

import pytest
from _pytest.skipping import evaluate_xfail_marks

from snapshot.errors import SnapshotError, StoreError
from snapshot.hardware.devices import started_accelerator
from snapshot.plugin.checks import Checks, Problem
from snapshot.plugin.identity import file_of, node_of
from snapshot.plugin.outcome import Outcome
from snapshot.plugin.request import marked_request, with_parameters
from snapshot.plugin.run import Run
from snapshot.report import failure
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
        self._obstacle = "it was retried" if is_retry else None  # why it may leave nothing
        self._raised: BaseException | None = None
        self._is_partial = False
        self._excused = False

    def was_called(self) -> None:
        self._fail_with(self.checks.take_problems() + self.checks.take_uncompared())
        if diverged := [entry for entry, did in self.checks.known.items() if did]:
            self._raised = pytest.xfail.Exception(failure.known(diverged[-1].layer.source, diverged[-1].reason))
            raise self._raised

    def was_skipped(self) -> None:
        """A skip must not hide that a value differed before it."""
        if differing := [problem for problem in self.checks.take_problems() if problem.status != "missing"]:
            self._obstacle = "it was skipped"
            raise Mismatch(self._message(differing)) from None

    def was_torn_down(self) -> None:
        self._fail_with(self.checks.take_problems())  # of checks in fixtures

    def _fail_with(self, problems: list[Problem]) -> None:
        if not problems:
            return
        if any(problem.status == "unusable" for problem in problems):
            self._obstacle = "a value cannot be recorded"
        if self._run.mode.excuses and not self._obstacle and not self._expects_failure():
            self._excused = True
            return
        self._raised = Mismatch(self._message(problems))
        raise self._raised

    def _expects_failure(self) -> bool:
        return not self._item.config.option.runxfail and evaluate_xfail_marks(self._item) is not None

    def _message(self, problems: list[Problem]) -> str:
        pending = not self._obstacle and not self.checks.unkept
        return failure.message([problem.lines for problem in problems], self.checks.node if pending else None)

    def see(self, report: pytest.TestReport, error: BaseException | None, *, is_subtest: bool) -> None:
        """Take note of the report of a phase, or of a subtest."""
        if is_subtest and report.skipped:
            self._is_partial = True
        elif error is not None and error is self._raised:
            if hasattr(report, "wasxfail") and self._expects_failure():
                self._obstacle = "it is marked xfail"
        elif not report.passed or hasattr(report, "wasxfail"):
            self._obstacle = "it did not pass"
            if not is_subtest and (problems := self.checks.take_problems()) and report.failed:
                report.sections.append(("goldens", self._message(problems)))

    def finish(self) -> Outcome:
        checks = self.checks
        outcome = Outcome(checks.node, checks.file, checks.test, uses=checks.uses)
        outcome.complete = not self._obstacle and not self._is_partial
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

    def _leave(self, outcome: Outcome) -> None:
        if self._obstacle:
            if self._excused:
                outcome.problems.append(f"nothing is recorded for {outcome.node}: {self._obstacle}")
            return
        if self.checks.unkept:
            if self._run.mode.everything or any(use[3] in ("missing", "differs") for use in outcome.uses):
                outcome.problems += self.checks.unkept
            return
        by_place: dict[Place, list[Pending]] = defaultdict(list)
        for value in self.checks.values_to_leave():
            by_place[value.place].append(value)
        for values in by_place.values():
            outcome.files.append(str(self._run.leave(values)))
            outcome.left += len(values)


def clear_leftovers(run: Run, item: pytest.Item, used: set[str]) -> None:
    """Drop what a test left earlier on any hardware that it uses here. Values from other machines stay."""
    file, node = file_of(item), node_of(item)
    if run.has_leftovers(file, node):
        hardware = set(used)
        with suppress(SnapshotError):  # such as the absent device that it was skipped for
            declared = run.device(with_parameters(marked_request(item), item).device)
            hardware.add(run.hardware(declared).id)
            hardware.add(run.hardware(declared or started_accelerator()).id)
        run.clear(file, node, hardware)
