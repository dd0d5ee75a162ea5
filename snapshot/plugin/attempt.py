"""Follow one run of a test: fail it with the problems that its checks found, and write the values to record."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import pytest
from _pytest.skipping import Xfail, evaluate_xfail_marks

from snapshot.accept.settle import agree
from snapshot.errors import StoreError
from snapshot.plugin.model import Problem
from snapshot.plugin.problems import failure_text, known_divergence
from snapshot.plugin.recorder import Recorder
from snapshot.plugin.run import Run
from snapshot.runs.evidence import unused_failure
from snapshot.runs.outcome import Outcome, UnusedGolden, Use
from snapshot.runs.unused import left_unused
from snapshot.store.listing import full_title
from snapshot.store.model import Place
from snapshot.store.pending import Pending, read_pending_file
from snapshot.text import first_few, visible

_TRIES_DISAGREE = "it was retried, and its tries do not agree"


class Mismatch(pytest.fail.Exception, AssertionError):  # type: ignore[name-defined,misc]
    """pytest shows it without a traceback. It is an AssertionError, so that xfail(raises=...) can expect it."""

    __module__ = "builtins"  # A short class name leaves room for the message in pytest's summary.

    def __init__(self, message: str) -> None:
        pytest.fail.Exception.__init__(self, message, pytrace=False)


class Attempt:
    """One run of one test. A test that is retried has several. The hooks call the public methods in their order."""

    def __init__(
        self, run: Run, item: pytest.Item, *, is_retry: bool, earlier: Sequence[Use], left: Sequence[str]
    ) -> None:
        """`earlier` has the checks that differed in the tries before this one, and `left` their pending files."""
        self.recorder = Recorder(run, item)
        self._run = run
        self._item = item
        self._earlier = earlier
        self._left = left
        self._problems: list[Problem] = []
        self._unreported: list[Problem] = []  # Those that no report has shown yet.
        self._raised: BaseException | None = None  # The last error that this class raised.
        self._reports: list[tuple[pytest.TestReport, str]] = []  # Each with the outcome that it had at first.
        self._unused: list[UnusedGolden] = []
        self._uses_searched: int | None = None  # How many checks it had made when `_unused` was worked out.
        self._was_cut_short = item.config.getoption("setuponly", False)
        self._other_failure: str | None = None  # The first thing that went wrong apart from the checks.
        if is_retry and not left:
            self._other_failure = _TRIES_DISAGREE
        elif self._was_cut_short:
            self._other_failure = "it was not run"

    def after_call(self) -> None:
        self.recorder.end_call()
        self._fail_on_problems()
        if self._run.mode.is_strict and not _may_check_in_teardown(self._item):
            self._look_for_unused()
        if not self._run.mode.prunes and (diverged := [entry for entry, did in self.recorder.known.items() if did]):
            self._raise(pytest.xfail.Exception(known_divergence(diverged[-1])))

    def after_teardown(self) -> None:
        self.recorder.end_test()
        self._fail_on_problems()  # Fixtures may have made checks.
        self._fail_if_the_retry_evades()
        self._look_for_unused()

    def note_report(self, report: pytest.TestReport, call: pytest.CallInfo[None], *, is_subtest: bool) -> None:
        """Take note of the report of a phase or of a subtest."""
        error = call.excinfo and call.excinfo.value
        self.recorder.refusals.forget(error)
        if is_subtest and report.skipped:
            self.recorder.note_skipped_subtest()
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
        found = [*self._evaded(), *(use for use in self.recorder.uses if use.status == "differs")]
        return found if found and not self._expects_a_mismatch() else []

    def abandon(self) -> str | None:
        """The run ends inside this test, as by pytest.exit. Return the failure that its checks had found by then."""
        self._note_other_failure("the run ended inside it")
        self._take_new_problems()
        return self._unexpected_failure(self._problems)

    def finish(self) -> Outcome:
        """Write the test's values, and return what it did with goldens."""
        recorder, test = self.recorder, self.recorder.test
        if any(report.outcome not in (first, "passed") for report, first in self._reports):
            self._note_other_failure("another plugin failed it")
        self._compare_with_first_try(has_ended=True)
        is_complete = not self._left and not self._refusal() and not recorder.skipped_a_part
        values, files, errors = self._values_to_record(), [], []
        size_notes = [
            f"the trace {full_title(one.check.home, one.check.key)} {one.size_advice}"
            for one in recorder.candidates
            if one.size_advice and not self._refusal()
        ]
        try:
            if self._left and values:
                files = list(self._left)  # The first try's values stay, so that every later try is compared with them.
            else:
                self._run.clear_leftovers(self._item, {use.hardware for use in recorder.uses})
                errors += self._why_values_are_lost()
                files = [str(self._run.write_pending(group)) for group in _by_place(values)]
        except StoreError as error:
            errors.append(str(error))
        finally:
            recorder.close()
        return Outcome(
            test.node,
            test.file,
            test.id,
            complete=is_complete,
            uses=recorder.uses,
            files=files,
            value_count=len(values) if files else 0,
            stale=[
                entry.option_set.source for entry, diverged in recorder.known.items() if is_complete and not diverged
            ],
            moves=list(dict.fromkeys(problem.move for problem in self._unreported if problem.move)),
            problems=errors,
            other_setups=recorder.other_setups,
            matched_rules=self._run.matched_rules,
            size_notes=size_notes,
            step_notes=recorder.step_notes,
            unused=self._unused if self._has_run_in_full() else [],
        )

    # A test records all of the values that it wants to, or none.

    def _refusal(self) -> str | None:
        """Return why the test may record nothing, if it may not."""
        is_unusable = any(problem.status == "unusable" for problem in self._problems)
        return self._other_failure or ("a value cannot be recorded" if is_unusable else None)

    def _copy_errors(self) -> list[str]:
        """Return why it cannot record, through no fault of its own."""
        return [one.copy_error for one in self.recorder.candidates if one.copy_error]

    def _values_to_record(self) -> list[Pending]:
        if self._refusal() or self._copy_errors():
            return []
        return [value for one in self.recorder.candidates if (value := one.pending())]

    def _compare_with_first_try(self, *, has_ended: bool) -> None:
        """A retry may record only if it has the names of the first try, and would pass against that one's values."""
        if not self._left or self._refusal():
            return
        now = {(value.place, value.golden.key): value for value in self._values_to_record()}
        with self._run.lock, suppress(StoreError):  # Another run may have cleared the files.
            first = {(one.place, one.golden.key): one for file in self._left for one in read_pending_file(Path(file))}
            has_same_names = now.keys() == first.keys() if has_ended else now.keys() <= first.keys()
            if has_same_names and all(agree(self._run.project, first[name], now[name]) for name in now):
                return
        self._note_other_failure(_TRIES_DISAGREE)

    def _why_values_are_lost(self) -> list[str]:
        """Return the reasons that the summary must give, since no failure may have."""
        if refusal := self._refusal():
            is_untold = self._unreported and self._run.mode.mismatch_passes
            return [f"nothing is recorded for {self.recorder.test.node}: {refusal}"] if is_untold else []
        return self._copy_errors() if any(one.is_wanted for one in self.recorder.candidates) else []

    # The ways in which checks fail a test.

    def _fail_on_problems(self) -> None:
        if not self._take_new_problems():
            return
        self._note_xfail_marker()
        self._compare_with_first_try(has_ended=False)
        if not self._run.mode.mismatch_passes or self._refusal():
            self._raise(Mismatch(self._failure_text(self._unreported)))

    def _look_for_unused(self) -> None:
        run = self._run
        if run.mode.observes or isinstance(self._raised, Mismatch) or not self._has_run_in_full():
            return
        if self._uses_searched == len(self.recorder.uses):
            return
        with run.lock:
            self._uses_searched = len(self.recorder.uses)
            self._unused = left_unused(self._item, self.recorder.uses, run.project, run.machine)
        if run.mode.is_strict and (own := [one for one in self._unused if not one.is_borrowed and not one.is_shared]):
            self._raise(Mismatch(unused_failure(own)))

    def _fail_if_the_retry_evades(self) -> None:
        """A retry excuses a mismatch only by making that check again."""
        if (evaded := self._evaded()) and not any(outcome == "failed" for _, outcome in self._reports):
            names = first_few(sorted({visible(use.name) for use in evaded}), 5)
            self._raise(Mismatch(f"{names} differed in an earlier try, and the retry ended without checking again"))

    def _add_problems_to(self, report: pytest.TestReport, call: pytest.CallInfo[None]) -> None:
        """The test ended in an error, a skip or an xfail, which must not hide what its checks had found by then."""
        self._take_new_problems()
        problems, self._unreported = self._unreported, []
        if problems and report.failed:
            report.sections.append(("goldens", self._failure_text(problems)))
        elif report.skipped and (failure := self._unexpected_failure(problems)):
            # The mismatch came first, so it ends the test as an assert would have. Plugins that retry read the call.
            with pytest.raises(Mismatch) as call.excinfo:
                raise Mismatch(failure)
            report.outcome, report.longrepr = "failed", failure
            vars(report).pop("wasxfail", None)

    def _unexpected_failure(self, problems: list[Problem]) -> str | None:
        """Missing goldens do not count, since a test that skips or gives up can never record them."""
        differing = [problem for problem in problems if problem.status != "missing"]
        return self._failure_text(differing) if differing and not self._expects_a_mismatch() else None

    def _failure_text(self, problems: list[Problem]) -> str:
        why_not = self._refusal() or next(iter(self._copy_errors()), None)
        if all(problem.is_against_reference for problem in problems) and not self._values_to_record():
            why_not = "a check against a reference never records"
        return failure_text(problems, self.recorder.test.node, why_not, self._item.config.getoption("verbose", 0))

    def _raise(self, error: BaseException) -> NoReturn:
        self._raised = error
        raise error

    def _take_new_problems(self) -> list[Problem]:
        new = self.recorder.take_problems()
        self._problems += new
        self._unreported += new
        return new

    def _evaded(self) -> list[Use]:
        if not self._earlier:
            return []
        checked = {(use.hardware, use.name, use.dtype) for use in self.recorder.uses}
        return [use for use in self._earlier if (use.hardware, use.name, use.dtype) not in checked]

    def _has_run_in_full(self) -> bool:
        return not self._was_cut_short and not self.recorder.skipped_a_part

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


def _by_place(values: list[Pending]) -> list[list[Pending]]:
    groups: dict[Place, list[Pending]] = defaultdict(list)
    for value in values:
        groups[value.place].append(value)
    return list(groups.values())


def _may_check_in_teardown(item: pytest.Item) -> bool:
    """Return whether a fixture or a finalizer of the test may still make a check after its call."""
    if not isinstance(item, pytest.Function):
        return True
    info = item._fixtureinfo
    asked = {name for found in info.name2fixturedefs.values() for fixture in found for name in fixture.argnames}
    return "request" in info.argnames or not asked.isdisjoint(("snapshot", "golden_snapshot"))
