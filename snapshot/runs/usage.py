"""Gather what was collected and what passed, from this process or from xdist's workers, to find unused goldens."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from snapshot.project.config import Config
from snapshot.project.node_ids import file_of
from snapshot.runs.collected import COLLECTED, CollectedTest
from snapshot.runs.items import root_of
from snapshot.runs.outcome import Outcome, packed, unpacked
from snapshot.text import counted

if TYPE_CHECKING:
    from snapshot.project.lookup import Lookup
    from snapshot.runs.unused import Unused

_SELECTING = ("keyword", "markexpr", "deselect", "lf", "ignore", "ignore_glob", "collectonly", "setuponly")

# `snapshot prune` sets the first of these, and reads the second unless the run was interrupted.
IS_PRUNING = pytest.StashKey[bool]()
UNUSED: "pytest.StashKey[Unused]" = pytest.StashKey()


class WorkerEvidence:
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config: Any = session.config
        if config.workerinput.get("goldens_send_collected"):
            config.workeroutput["goldens_collected"] = packed(config.stash[COLLECTED].all_cases())


class RunEvidence:
    def __init__(self, config: pytest.Config, settings: Config, *, counts: bool) -> None:
        """`counts` says whether a full run should end with the number of unused goldens."""
        self._config = config
        self._is_pruning = IS_PRUNING in config.stash
        self._is_wanted = self._is_pruning or (counts and _may_be_full(config, settings.goldens))
        self._collected_tests: str | None = None  # Sent by one xdist worker. They all collect the same tests.
        # This must not be a cached property, since pytest 8.0 reads every attribute of a plugin before it collects.
        self._all_collected = cache(self._read_collected)
        self._collection_failed = False
        self._called: set[str] = set()
        self._ended: set[str] = set()
        self._not_passed: set[str] = set()
        self._failed: set[str] = set()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["goldens_send_collected"] = self._is_wanted
        node.workerinput["goldens_is_pruning"] = self._is_pruning

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._collected_tests = getattr(node, "workeroutput", {}).get("goldens_collected", self._collected_tests)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._collection_failed |= report.failed

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed or hasattr(report, "wasxfail"):
            self._not_passed.add(report.nodeid)
        if report.failed:
            self._failed.add(report.nodeid)
        if report.when in ("call", "teardown"):
            (self._called if report.when == "call" else self._ended).add(report.nodeid)

    def ended_without_failing(self) -> set[str]:
        return self._ended - self._failed

    def is_enough(self) -> bool:
        """Return whether to look for unused goldens: after a full run, and after any run of `snapshot prune`."""
        if not self._is_wanted or self._is_pruning:
            return self._is_pruning
        collected = self._all_collected()
        all_ran = all(case.nodeid in self._ended for cases in collected.values() for case in cases or ())
        return any(cases is not None for cases in collected.values()) and all_ran and not self._collection_failed

    def conclude(self, outcomes: Mapping[tuple[str, str], Outcome], lookup: "Lookup") -> list[str]:
        """Find the unused goldens, and return the lines for pytest's summary."""
        from snapshot.runs.unused import find_unused, find_unused_by_name

        config = self._config
        if all("::" in argument for argument in config.args):
            config.stash[UNUSED] = find_unused_by_name(lookup, self._all_collected(), self._passed(outcomes))
            return []
        paths = _paths(config) if config.args_source == pytest.Config.ArgsSource.ARGS else [config.rootpath]
        unused = config.stash[UNUSED] = find_unused(
            lookup,
            self._all_collected(),
            self._passed(outcomes),
            lambda file: any((root_of(config) / file).is_relative_to(path) for path in paths),
        )
        should_mention = unused.count and not self._is_pruning
        return [f"{counted(unused.count, 'unused golden')}: see `snapshot prune`"] if should_mention else []

    def _read_collected(self) -> dict[str, list[CollectedTest] | None]:
        if self._collected_tests is None:
            return self._config.stash[COLLECTED].all_cases()
        sent = unpacked(self._collected_tests)
        return {file: cases and [CollectedTest(*case) for case in cases] for file, cases in sent.items()}

    def _passed(self, outcomes: Mapping[tuple[str, str], Outcome]) -> dict[str, list[Outcome]]:
        by_test = defaultdict(list)
        for (nodeid, _), outcome in outcomes.items():
            by_test[nodeid].append(outcome)
        passed = (self._called & self._ended) - self._not_passed
        return {nodeid: by_test[nodeid] for nodeid in passed if all(one.complete for one in by_test[nodeid])}


def _paths(config: pytest.Config) -> list[Path]:
    """Return the paths that pytest was told to search, each starting with the root."""
    root, found = root_of(config).resolve(), []
    for argument in config.args:
        path = (config.invocation_params.dir / file_of(argument)).resolve()
        if root.is_relative_to(path):
            found.append(root_of(config))
        elif path.is_relative_to(root):
            found.append(root_of(config) / path.relative_to(root))
    return found


def _may_be_full(config: pytest.Config, goldens: Path) -> bool:
    """Return whether there are stores and the command line selects the tests of all of them."""
    if any(config.getoption(name, None) for name in _SELECTING) or any("::" in given for given in config.args):
        return False
    paths = [config.rootpath] if config.args_source == pytest.Config.ArgsSource.TESTPATHS else _paths(config)
    covered = [goldens / str(path.relative_to(root_of(config))).removesuffix(".py") for path in paths]
    is_covered = False
    for store in goldens.glob("*/**/*.h5"):
        if not (is_covered := any(store.is_relative_to(folder) for folder in covered)):
            break
    return is_covered
