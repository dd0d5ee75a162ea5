"""Loaded with -p by `snapshot flaky`: run the tests of a plan in its order, and log what each did.

The plan is JSON, with `order` (null to list the tests and run none) and `restoring` (whether to restore global state
after each test). The log lies beside it. Its first line names the collected tests, and each test adds a line as it
ends, so that the log shows which test ended the process.
"""

import json
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from snapshot.commands.flaky import global_state
from snapshot.project.node_ids import file_of
from snapshot.runs.items import node_of, root_of
from snapshot.runs.outcome import outcome_of

# Options, of pytest and of other plugins, that would spread, reorder, repeat or cut short a run.
_OVERRIDDEN = {
    "dist": "no",
    "randomly_reorganize": False,
    "reruns": 0,
    "maxfail": 0,
    "stepwise": False,
    "stepwise_skip": False,
    "usepdb": False,
}
_WORST_FIRST = ("failed", "xfailed", "skipped", "passed")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--goldens-plan", type=Path, help="the plan of one run of `snapshot flaky`")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    options, path = vars(config.option), config.option.goldens_plan
    options |= {name: setting for name, setting in _OVERRIDDEN.items() if name in options}
    plan = json.loads(path.read_bytes())
    if plan["order"] is None:
        options |= {"collectonly": True}
    else:
        # Import only the planned tests' files, as when a user names these tests, since an import can change state too.
        files = dict.fromkeys(file_of(node) for node in plan["order"])
        config.args = [str(root_of(config) / file) for file in files]
        options |= {"collectonly": False, "pyargs": False, "continue_on_collection_errors": True}
    config.pluginmanager.register(_PlannedRun(plan["order"], plan["restoring"], path.with_suffix(".log")))


class _PlannedRun:
    def __init__(self, order: list[str] | None, restoring: bool, log: Path) -> None:
        self._order = order
        self._restoring = restoring
        self._log = log
        self._reports: list[pytest.TestReport] = []
        self._clean: global_state.State = {}  # The state that the running test should leave behind.
        # For each fixture, the earlier values of the state that it changed.
        self._before_fixture: dict[object, global_state.State] = {}

    def _write(self, **entry: Any) -> None:
        with self._log.open("a", encoding="ascii") as log:
            log.write(json.dumps(entry) + "\n")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Apply the planned order. By now, every other plugin has finished reordering the tests."""
        if self._order is not None:
            items = {node_of(item): item for item in session.items}
            session.items[:] = [items[node] for node in self._order if node in items]
        self._write(root=str(root_of(session.config)), tests=list(dict.fromkeys(map(node_of, session.items))))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._reports, self._clean = [], global_state.read()
        before = dict(self._clean)
        result = yield
        changed = list(global_state.changes_since(before))
        if getattr(item.config.option, "randomly_reset_seed", False):
            changed = [name for name in changed if name not in global_state.RESEEDED]
        if self._restoring:
            global_state.restore(self._clean)
        worst = min(self._reports, key=lambda report: _WORST_FIRST.index(_outcome_name(report)), default=None)
        uses = [use for report in self._reports if (outcome := outcome_of(report)) for use in outcome.uses]
        self._write(
            node=node_of(item),
            outcome=_outcome_name(worst) if worst else "skipped",
            error=_error(worst) if worst else "",
            checks=[(use.name, use.dtype, use.hardware, use.status) for use in uses],
            changed=changed,
        )
        return result

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        """Keep the state that a fixture sets for many tests from being restored while the fixture lives."""
        if not self._restoring or fixturedef.scope == "function":
            return (yield)
        before = global_state.read()
        result = yield
        changes = global_state.changes_since(before)
        self._before_fixture[fixturedef] = {name: before[name] for name in changes}
        self._clean |= changes
        return result

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        self._clean |= self._before_fixture.pop(fixturedef, {})


def _outcome_name(report: pytest.TestReport) -> str:
    if report.skipped:
        return "xfailed" if hasattr(report, "wasxfail") else "skipped"
    return "passed" if report.passed else "failed"  # An attempt that gets rerun also counts as failed.


def _error(report: pytest.TestReport) -> str:
    if _outcome_name(report) != "failed":
        return ""
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message if crash else report.longrepr).strip().partition("\n")[0]
