"""Check a trace. It is compared while it runs, so its golden is looked up at its first step."""

from collections.abc import Iterator
from contextlib import contextmanager

from snapshot.compare.tolerance import Policy
from snapshot.compare.traces import TraceComparison
from snapshot.compare.verdict import Verdict
from snapshot.errors import SnapshotError
from snapshot.plugin.check import Check, Checks
from snapshot.plugin.options import Settings
from snapshot.plugin.refusals import calling_line
from snapshot.trace.run import FindGolden, TraceRun
from snapshot.trace.tracer import Tracer
from snapshot.values.steps import is_trace
from snapshot.values.tree import Value, container, value_of

_NOT_YET_KNOWN = value_of([container("", "trace", (0,))])


class Traced:
    """One call of `snapshot.trace`. The judge asks it for more runs if the trace is to be recorded."""

    def __init__(self, checks: Checks, tracer: Tracer, settings: Settings) -> None:
        self.tracer = tracer
        self.verdict = Verdict()  # That of the first run, against the golden.
        self._checks = checks
        self._judge = checks.ensure_judge()
        self._settings = settings
        self._line = calling_line()
        self._check: Check | None = None
        self._free: Value | None = None

    def check(self) -> None:
        # `calibrate` and `flaky` study the noise of single steps, so they get the replay and not a free run.
        run = self._new_run(self._find_golden, copies_all=self._checks.run.mode.observes)
        try:
            value = self.tracer.run(run)
        except BaseException:
            if self._check and run.comparison:
                so_far = Verdict(tuple(run.comparison.differences_so_far()))
                self._judge.problems.note_broken_off(self._check, so_far)
            raise
        assert self._check
        self._check.value, self._check.digest = value, value.digest
        if run.comparison:
            self.verdict = Verdict(run.comparison.differences())
        else:
            self._free = value
        self._checks.judge_trace(self._check, run.store_error)

    def free_run(self) -> Value:
        """Return a trace in which nothing was replaced."""
        if self._free is None:
            self._free = self._run_again(lambda _: None)
        return self._free

    def replay(self, golden: Value, policy: Policy) -> Verdict:
        """Run the function once more, against another trace than the golden."""
        comparison = TraceComparison(golden, policy)
        self._run_again(lambda _: comparison)
        return Verdict(comparison.differences())

    def _new_run(self, find_golden: FindGolden, *, copies_all: bool = False) -> TraceRun:
        return TraceRun(self._judge.candidates.spool, find_golden, self._settings.ignoring(), copies_all=copies_all)

    def _run_again(self, find_golden: FindGolden) -> Value:
        run = self._new_run(find_golden)
        with _explaining_the_rerun():
            value = self.tracer.run(run)
        if run.store_error:
            raise run.store_error
        return value

    def _find_golden(self, device: str | None) -> TraceComparison | None:
        held_on = (self.tracer.modules and self.tracer.modules.device) or device
        with self._checks.run.lock:
            check = self._check = self._checks.new_check(_NOT_YET_KNOWN, held_on, self._settings, self._line)
            check.traced = self
            check.store = self._checks.run.lookup.find(check.home, check.key)
            if not check.golden or not is_trace(check.golden.value):  # The name may have been an ordinary check's.
                return None
            return TraceComparison(check.golden.value, self._judge.policy(check, check.is_same_setup))


@contextmanager
def _explaining_the_rerun() -> Iterator[None]:
    try:
        yield
    except SnapshotError:
        raise
    except Exception as error:
        error.add_note("A trace runs fn again before it is recorded, so fn must start from the same state each time.")
        raise
