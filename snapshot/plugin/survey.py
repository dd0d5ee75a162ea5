"""Gather what was collected and what passed, from this process or from xdist's workers, to find unused goldens."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from snapshot.plugin.census import CENSUS, Case
from snapshot.plugin.mode import CONFIG, MODE
from snapshot.plugin.outcome import Outcome, packed, unpacked

if TYPE_CHECKING:
    from snapshot.store.prune import Unused

_SELECTING = ("keyword", "markexpr", "deselect", "lf", "ignore", "ignore_glob", "collectonly", "setuponly")


class SurveyHooks:
    @pytest.hookspec
    def pytest_goldens_unused(self, unused: "Unused") -> None:
        """Private: how `snapshot prune` hears the result. Not called after an interrupted run."""


class WorkerSurvey:
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config: Any = session.config
        if config.workerinput.get("goldens_survey"):
            config.workeroutput["goldens_census"] = packed(config.stash[CENSUS].all_cases())


class Survey:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._is_pruning = bool(config.hook.pytest_goldens_unused.get_hookimpls())
        self._is_wanted = self._is_pruning or (not config.stash[MODE].observes and _may_be_full(config))
        self._census: str | None = None  # of a worker: they all collect the same
        self._collection_failed = False
        self._called: set[str] = set()
        self._ended: set[str] = set()
        self._spoiled: set[str] = set()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["goldens_survey"] = self._is_wanted

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._census = getattr(node, "workeroutput", {}).get("goldens_census", self._census)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._collection_failed |= report.failed

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed or hasattr(report, "wasxfail"):
            self._spoiled.add(report.nodeid)
        if report.when in ("call", "teardown"):
            (self._called if report.when == "call" else self._ended).add(report.nodeid)

    def finish(self, outcomes: Mapping[tuple[str, str], Outcome]) -> int:
        """Gives the number of unused goldens to mention: none, unless the run was full."""
        if not self._is_wanted:
            return 0
        collected = self._collected()
        all_ran = all(case.nodeid in self._ended for cases in collected.values() for case in cases)
        if not self._is_pruning and (self._collection_failed or not all_ran or not collected):
            return 0
        from snapshot.plugin.run import run_of
        from snapshot.plugin.unused import find_unused

        config = self._config
        paths = _paths(config) if config.args_source == pytest.Config.ArgsSource.ARGS else [config.rootpath]
        unused = find_unused(
            run_of(config),
            collected,
            self._passed(outcomes),
            lambda file: any((config.rootpath / file).is_relative_to(path) for path in paths),
        )
        config.hook.pytest_goldens_unused(unused=unused)
        return 0 if self._is_pruning else unused.count

    def _collected(self) -> dict[str, list[Case]]:
        if self._census is None:
            return self._config.stash[CENSUS].all_cases()
        sent = unpacked(self._census)
        return {file: [Case(*case) for case in cases] for file, cases in sent.items()}

    def _passed(self, outcomes: Mapping[tuple[str, str], Outcome]) -> dict[str, list[Outcome]]:
        by_test = defaultdict(list)
        for (nodeid, _), outcome in outcomes.items():
            by_test[nodeid].append(outcome)
        passed = (self._called & self._ended) - self._spoiled
        return {nodeid: by_test[nodeid] for nodeid in passed if all(one.complete for one in by_test[nodeid])}


def _paths(config: pytest.Config) -> list[Path]:
    """Where pytest was told to look, spelled from its rootdir."""
    root, found = config.rootpath.resolve(), []
    for argument in config.args:
        path = (config.invocation_params.dir / argument.partition("::")[0]).resolve()
        if root.is_relative_to(path):
            found.append(config.rootpath)
        elif path.is_relative_to(root):
            found.append(config.rootpath / path.relative_to(root))
    return found


def _may_be_full(config: pytest.Config) -> bool:
    """Whether there are stores, and the command line leaves out the tests of none."""
    if any(config.getoption(name, None) for name in _SELECTING) or any("::" in given for given in config.args):
        return False
    goldens = config.stash[CONFIG].goldens
    paths = [config.rootpath] if config.args_source == pytest.Config.ArgsSource.TESTPATHS else _paths(config)
    covered = [goldens / str(path.relative_to(config.rootpath)).removesuffix(".py") for path in paths]
    is_covered = False
    for store in goldens.glob("*/**/*.h5"):
        if not (is_covered := any(store.is_relative_to(folder) for folder in covered)):
            break
    return is_covered
