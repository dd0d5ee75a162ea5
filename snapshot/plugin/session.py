"""The end of a run, in the process that started it: accept under update, and sum up."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import pytest

from snapshot.plugin.mode import MODE
from snapshot.plugin.outcome import Outcome, outcome_of
from snapshot.plugin.survey import Survey
from snapshot.text import counted, listed, visible


class Session:
    def __init__(self, config: pytest.Config, survey: Survey) -> None:
        self._survey = survey
        self._mode = config.stash[MODE]
        # By worker too, since `--dist each` runs a test on all of them. A retry replaces its first try.
        self._outcomes: dict[tuple[str, str], Outcome] = {}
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
        if outcome := outcome_of(report):
            self._outcomes[report.nodeid, getattr(report, "worker_id", "")] = outcome
        elif report.when == "teardown":  # of a retry that did not get as far as the fixture
            self._outcomes.pop((report.nodeid, getattr(report, "worker_id", "")), None)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # Subclasses stand for -x under xdist, for --stepwise and for errors of collection.
        self._interrupted |= excinfo.type in (KeyboardInterrupt, pytest.exit.Exception)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        self._interrupted |= exitstatus in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)
        try:
            if self._outcomes:
                self._settle(session.config, list(self._outcomes.values()))
            if not self._interrupted and (unused := self._survey.finish(self._outcomes)):
                self._lines.append(f"{counted(unused, 'unused golden')}: see `snapshot prune`")
        except KeyboardInterrupt:
            self._lines.append("interrupted: each store is whole, old or new; run this again")
            session.exitstatus = pytest.ExitCode.INTERRUPTED
        if self._problems and self._mode.excuses and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _settle(self, config: pytest.Config, outcomes: list[Outcome]) -> None:
        self._lines = list(_summary(outcomes, self._mode.excuses))
        self._problems = list(dict.fromkeys(problem for outcome in outcomes for problem in outcome.problems))
        if self._mode.accepts:
            from snapshot.plugin.update import finish_update

            lines, problems = finish_update(config, outcomes, stopped=self._interrupted)
            self._lines += lines
            self._problems += problems
        elif (left := sum(outcome.left for outcome in outcomes)) and not self._mode.observes:
            self._lines.append(
                f"{counted(left, 'value')} pending: see `snapshot diff --pending`, "
                "then `snapshot accept`, `snapshot reject` or `snapshot review`"
            )

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for line in self._lines:
            terminalreporter.write_line(visible(line), yellow=line.startswith(("suspicious", "stale")))
        is_error = self._mode.excuses
        label = "error" if is_error else "warning: values are not pending"
        for line in listed([f"{label}: {problem}" for problem in self._problems]):
            terminalreporter.write_line(visible(line), red=is_error, yellow=not is_error)


def _summary(outcomes: list[Outcome], updating: bool) -> Iterator[str]:
    uses = [use for outcome in outcomes for use in outcome.uses]
    if not uses:
        return
    statuses = Counter(status for _, _, _, status, _ in uses)
    words = {
        "passed": "passed",
        "differs": "differed",
        "missing": "new" if updating else "missing",
        "known": "known to diverge",
        "unusable": "unreadable",
    }
    counts = ", ".join(f"{count:,} {words[status]}" for status, count in sorted(statuses.items(), reverse=True))
    lenders = Counter(owner for hardware, _, _, _, owner in uses if owner not in (None, hardware))
    borrowed = "".join(f"; {count:,} borrowed from {owner}" for owner, count in lenders.most_common())
    yield f"goldens on {', '.join(sorted({use[0] for use in uses}))}: {counts}{borrowed}"
    yield from listed(
        [
            f"stale known divergence ({source}): {outcome.node} matches its goldens; narrow or remove the entry"
            for outcome in outcomes
            for source in outcome.stale
        ]
    )
    if moves := list(dict.fromkeys(tuple(move) for outcome in outcomes for move in outcome.moves)):
        from snapshot.report.failure import move_command

        yield "tests that are gone have the same goldens; if they were renamed, bring other hardware along:"
        yield from listed([f"  {move_command(*move)}" for move in moves])
