"""Gather what a run collected and how its tests ended, and conclude which goldens they left unused.

Every pytest run loads this module, so it opens no store. What needs the stores is in unused.py.
"""

from collections import defaultdict
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from snapshot.hardware.ids import ANY
from snapshot.project.node_ids import file_of
from snapshot.runs.collected import COLLECTED, CollectedTest
from snapshot.runs.items import root_of
from snapshot.runs.outcome import Outcome, UnusedGolden, outcome_of, packed, unpacked
from snapshot.text import Styled, command_line, counted, listed

# pytest's options that keep some tests from running.
_SELECTING = ("keyword", "markexpr", "deselect", "lf", "ignore", "ignore_glob", "collectonly", "setuponly")

IS_PRUNING = pytest.StashKey[bool]()  # Set by `snapshot prune`.


def is_pruning(config: pytest.Config) -> bool:
    """Return whether `snapshot prune` started this run. It can be asked in a worker of xdist too."""
    return IS_PRUNING in config.stash or getattr(config, "workerinput", {}).get("goldens_is_pruning", False)


class RunEvidence:
    """A pytest plugin for the process that started the run."""

    def __init__(self, config: pytest.Config, goldens: Path) -> None:
        # Keyed by node id and worker, since `--dist each` runs a test on every worker. A retry replaces its first try.
        self.outcomes: dict[tuple[str, str], Outcome] = {}
        self.is_interrupted = False
        self.config = config
        # This must not be a cached property, since pytest 8.0 reads every attribute of a plugin before it collects.
        self.collected = cache(self._read_collected)
        self._may_be_full = not is_pruning(config) and _selects_all_stores(config, goldens)
        self._sent_by_worker: str | None = None  # The collected tests, which are the same in all workers.
        self._collection_failed = False
        self._called: set[str] = set()
        self._ended: set[str] = set()
        self._not_passed: set[str] = set()
        self._failed: set[str] = set()
        config.stash[EVIDENCE] = self

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["goldens_is_pruning"] = is_pruning(self.config)
        node.workerinput["goldens_send_collected"] = is_pruning(self.config) or self._may_be_full

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        output = getattr(node, "workeroutput", {})
        self._sent_by_worker = output.get("goldens_collected", self._sent_by_worker)
        self.is_interrupted |= output.get("exitstatus") == pytest.ExitCode.INTERRUPTED and not output.get("shouldstop")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._collection_failed |= report.failed

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed or hasattr(report, "wasxfail"):
            self._not_passed.add(report.nodeid)
        if report.failed:
            self._failed.add(report.nodeid)
        if report.when == "call":
            self._called.add(report.nodeid)
        elif report.when == "teardown":
            self._ended.add(report.nodeid)
            run = report.nodeid, getattr(report, "worker_id", "")
            if outcome := outcome_of(report):
                self.outcomes[run] = outcome
            else:  # This may be a retry that did not get as far as the fixture.
                self.outcomes.pop(run, None)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # Only the exact types count, since their subclasses stand for -x under xdist, --stepwise and collection errors.
        self.is_interrupted |= excinfo.type in (KeyboardInterrupt, pytest.exit.Exception)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        self.is_interrupted |= exitstatus in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)

    def is_full(self) -> bool:
        """Return whether this is an ordinary run or an update that ran the tests of all stores."""
        if not self._may_be_full or self.is_interrupted or self._collection_failed:
            return False
        files = [cases for cases in self.collected().values() if cases is not None]
        return bool(files) and all(case.nodeid in self._ended for cases in files for case in cases)

    def passed(self) -> dict[str, list[Outcome]]:
        """Return the outcomes of the tests that passed in full. A test that has no goldens and checks none has none."""
        by_test = defaultdict(list)
        for (nodeid, _), outcome in self.outcomes.items():
            by_test[nodeid].append(outcome)
        passed = (self._called & self._ended) - self._not_passed
        return {nodeid: by_test[nodeid] for nodeid in passed if all(one.complete for one in by_test[nodeid])}

    def unused(self) -> dict[str, list[UnusedGolden]]:
        """Return, by node id, the goldens that were left by all tests that answer for them, and used by no test."""
        left = [(nodeid, outcome, one) for (nodeid, _), outcome in self.outcomes.items() for one in outcome.unused]
        if not left:
            return {}
        left_by = defaultdict(set)
        for nodeid, _, golden in left:
            left_by[golden.title, golden.is_borrowed].add(nodeid)
        used_on = self.used_on()
        ended = self._ended - self._failed
        found = defaultdict(list)
        for nodeid, outcome, golden in left:
            hardware = used_on.get((outcome.file, outcome.test, golden.name, golden.dtype), set())
            if (
                not is_used(golden.hardware, hardware, is_borrowed=golden.is_borrowed)
                and len(left_by[golden.title, golden.is_borrowed]) >= golden.tests_needed
                and ended.issuperset(golden.other_cases)
            ):
                found[nodeid].append(golden)
        return found

    def used_on(self) -> dict[tuple[str, ...], set[str]]:
        """Return the hardware that made each check or lent its golden, by the file, test id, name and dtype."""
        found: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for outcome in self.outcomes.values():
            for use in outcome.uses:
                file, test, dtype = use.reference or (outcome.file, outcome.test, use.dtype)
                found[file, test, use.name, dtype] |= {use.hardware, use.owner or use.hardware}
        return found

    def _read_collected(self) -> dict[str, list[CollectedTest] | None]:
        """Return the tests of each file that pytest came across, or None for one that was not collected cleanly."""
        if self._sent_by_worker is None:
            return self.config.stash[COLLECTED].all_cases()
        sent = unpacked(self._sent_by_worker)
        return {file: cases and [CollectedTest(*case) for case in cases] for file, cases in sent.items()}


EVIDENCE = pytest.StashKey[RunEvidence]()


class WorkerEvidence:
    """A pytest plugin for a worker of xdist, since the process that started the run collects nothing."""

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config: Any = session.config
        if config.workerinput.get("goldens_send_collected"):
            config.workeroutput["goldens_collected"] = packed(config.stash[COLLECTED].all_cases())


def is_used(owner: str, used_on: set[str], *, is_borrowed: bool) -> bool:
    """Return whether a golden of `owner` is still needed, given the hardware on which its check was made.

    Other hardware is taken to make the checks that are made here, unless they are filed for all hardware.
    """
    if owner == ANY:
        return bool(used_on)
    return bool(used_on - {ANY}) if is_borrowed else owner in used_on


def unused_lines(goldens: Collection[UnusedGolden]) -> list[str]:
    titles = list(dict.fromkeys(f"  {one.title}{' (borrowed)' if one.is_borrowed else ''}" for one in goldens))
    lines = [Styled(f"passed without using {counted(len(titles), 'golden')}:", "caution"), *listed(titles)]
    if own := [one for one in goldens if not one.is_borrowed]:
        hardware = [word for one in sorted({one.hardware for one in own}) for word in ("--hardware", one)]
        functions = sorted({function for one in own for function in one.functions})
        command = command_line("snapshot", "prune", "--yes", *hardware, *functions)
        lines.append(f"to drop checks that are gone on purpose: {command}")
    return lines


def unused_failure(goldens: Collection[UnusedGolden]) -> str:
    advice = "if only some runs make a check, give it a test of its own, or set strict = false in [tool.snapshot]"
    return "\n".join([*unused_lines(goldens), advice])


def searched_paths(config: pytest.Config) -> list[Path]:
    """Return the paths that pytest was told to search, each starting with the project's root."""
    root, found = root_of(config).resolve(), []
    for argument in config.args:
        path = (config.invocation_params.dir / file_of(argument)).resolve()
        if root.is_relative_to(path):
            found.append(root_of(config))
        elif path.is_relative_to(root):
            found.append(root_of(config) / path.relative_to(root))
    return found


def _selects_all_stores(config: pytest.Config, goldens: Path) -> bool:
    """Return whether there are stores, and the command line selects the tests of all of them."""
    if any(config.getoption(name, None) for name in (*_SELECTING, "goldens_observe")):
        return False
    if any("::" in argument for argument in config.args):
        return False
    paths = [config.rootpath] if config.args_source == pytest.Config.ArgsSource.TESTPATHS else searched_paths(config)
    covered = [goldens / str(path.relative_to(root_of(config))).removesuffix(".py") for path in paths]
    is_covered = False
    for store in goldens.glob("*/**/*.h5"):
        if not (is_covered := any(store.is_relative_to(folder) for folder in covered)):
            break
    return is_covered
