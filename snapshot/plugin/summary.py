"""End a run, in the process that started it: accept its values if it is an update, and print a summary."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pytest

from snapshot.hardware.ids import plain_id
from snapshot.plugin.mode import CONFIG, MODE
from snapshot.plugin.strays import fail_late
from snapshot.project.config import Config
from snapshot.runs.evidence import RunEvidence, unused_failure, unused_lines
from snapshot.runs.outcome import Outcome, UnusedGolden, outcome_of
from snapshot.text import Styled, counted, listed, matches, visible


class RunSummary:
    def __init__(self, config: pytest.Config, evidence: RunEvidence) -> None:
        self._evidence = evidence
        self._mode = config.stash[MODE]
        # Keyed by test and worker, since `--dist each` runs a test on every worker. A retry replaces its first try.
        self._outcomes: dict[tuple[str, str], Outcome] = {}
        self._matched_rules: set[str] = set()
        self._interrupted = False
        self._lines: list[str] = []
        self._problems: list[str] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["goldens_destination"] = str(self._mode.destination)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        output = getattr(node, "workeroutput", {})
        self._interrupted |= output.get("exitstatus") == pytest.ExitCode.INTERRUPTED and not output.get("shouldstop")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when != "teardown":
            return
        if outcome := outcome_of(report):
            self._outcomes[report.nodeid, getattr(report, "worker_id", "")] = outcome
            self._matched_rules.update(outcome.matched_rules)
        else:  # This may be a retry that did not get as far as the fixture.
            self._outcomes.pop((report.nodeid, getattr(report, "worker_id", "")), None)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # Only the exact types count, since their subclasses stand for -x under xdist, --stepwise and collection errors.
        self._interrupted |= excinfo.type in (KeyboardInterrupt, pytest.exit.Exception)

    @pytest.hookimpl(tryfirst=True, specname="pytest_sessionfinish")
    def pytest_sessionfinish_first(self, session: pytest.Session) -> None:
        """This comes before the plugins that write down the run's failures."""
        for nodeid, goldens in self._unused().items() if self._mode.is_strict else ():
            if shared := [golden for golden in goldens if golden.is_shared and not golden.is_borrowed]:
                fail_late(session, nodeid, unused_failure(shared))
        if self._mode.observes:  # A mismatch passes in such a run, so it must not decide what --lf selects next.
            session.config.option.cacheshow = True  # This late, it only keeps pytest from saving the last failures.

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        self._interrupted |= exitstatus in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)
        try:
            if self._outcomes:
                self._settle(session.config, list(self._outcomes.values()))
            if not self._interrupted and self._evidence.is_full():
                from snapshot.plugin.run import run_of
                from snapshot.runs.unused import count_unused

                self._lines += count_unused(self._evidence, run_of(session.config).lookup)
                self._lines += self._idle_rules(session.config.stash[CONFIG])
        except KeyboardInterrupt:
            self._lines.append("interrupted: each store is whole, old or new; run this again")
            session.exitstatus = pytest.ExitCode.INTERRUPTED
        if self._problems and self._mode.mismatch_passes and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _unused(self) -> dict[str, list[UnusedGolden]]:
        return {} if self._mode.prunes else self._evidence.unused()

    def _idle_rules(self, config: Config) -> list[str]:
        """Name the rules that matched nothing, except those for hardware that did not run."""
        hardware = {use.hardware for outcome in self._outcomes.values() for use in outcome.uses}
        hardware |= set(map(plain_id, hardware))
        idle = [
            rule.layer.source
            for rule in config.rules
            if rule.layer.source not in self._matched_rules and any(matches(rule.hardware, one) for one in hardware)
        ]
        return [Styled(f"matched no check in this run: {'; '.join(idle)}", "caution")] if idle else []

    def _settle(self, config: pytest.Config, outcomes: list[Outcome]) -> None:
        self._lines = list(_summary(outcomes, self._mode.mismatch_passes))
        if unused := sorted(chain.from_iterable(self._unused().values())):
            self._lines += unused_lines(unused)
        self._problems = list(dict.fromkeys(problem for outcome in outcomes for problem in outcome.problems))
        if self._mode.accepts:
            from snapshot.accept.update import finish_update
            from snapshot.plugin.run import run_of

            run = run_of(config)
            run.lookup.close()  # Windows does not replace a file that is open.
            lines, problems = finish_update(run.project, outcomes, run.held.read, stopped=self._interrupted)
            self._lines += lines
            self._problems += problems
        elif (left := sum(outcome.value_count for outcome in outcomes)) and not self._mode.observes:
            self._lines.append(
                f"{counted(left, 'value')} pending: see `snapshot diff --pending`, "
                "then `snapshot accept`, `snapshot reject` or `snapshot review`"
            )
        if self._mode.mismatch_passes:
            self._lines += listed([note for outcome in outcomes for note in outcome.size_notes])

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for line in self._lines:
            terminalreporter.write_line(visible(line), yellow=isinstance(line, Styled))
        is_error = self._mode.mismatch_passes
        label = "error" if is_error else "warning: values are not pending"
        for line in listed([f"{label}: {problem}" for problem in self._problems]):
            terminalreporter.write_line(visible(line), red=is_error, yellow=not is_error)


def _summary(outcomes: list[Outcome], updating: bool) -> Iterator[str]:
    uses = [use for outcome in outcomes for use in outcome.uses]
    if not uses:
        return
    statuses = Counter(use.status for use in uses)
    words = {
        "passed": "passed",
        "differs": "differed",
        "missing": "new" if updating else "missing",
        "known": "known to diverge",
        "unusable": "unreadable",
    }
    counts = ", ".join(f"{count:,} {words[status]}" for status, count in sorted(statuses.items(), reverse=True))
    lenders = Counter(use.owner for use in uses if use.owner not in (None, use.hardware))
    borrowed = "".join(f"; {count:,} borrowed from {owner}" for owner, count in lenders.most_common())
    yield f"goldens on {', '.join(sorted({use.hardware for use in uses}))}: {counts}{borrowed}"
    if widened := [reasons for outcome in outcomes for reasons in outcome.other_setups]:
        yield f"{counted(len(widened), 'check')} passed only by the wider bound for another setup; the goldens were"
        yield from listed([f"  {reason}" for reason in dict.fromkeys(chain.from_iterable(widened))], 8)
    yield from listed(
        [
            Styled(
                f"stale known divergence ({source}): {outcome.node} matches its goldens; narrow or remove the entry",
                "caution",
            )
            for outcome in outcomes
            for source in outcome.stale
        ]
    )
    if moves := list(dict.fromkeys(tuple(move) for outcome in outcomes for move in outcome.moves)):
        from snapshot.report.failure import move_command

        yield "tests that are gone have the same goldens; if they were renamed, bring other hardware along:"
        yield from listed([f"  {move_command(*move)}" for move in moves])
