"""The entry point for pytest: its options, the fixture, and the phases of a test and of a run.

Every pytest run loads this module, so it imports neither numpy nor h5py. All that needs them lies behind `_session`.
"""

import argparse
import sys
from collections.abc import Generator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

import pytest

from snapshot.errors import SnapshotError
from snapshot.hardware.devices import named_device, named_hardware
from snapshot.plugin.mode import CONFIG, MODE, mode_of
from snapshot.plugin.refusals import STRAYS, Strays, fail_late
from snapshot.project.config import load_config
from snapshot.runs.collected import COLLECTED, CollectedTests
from snapshot.runs.evidence import RunEvidence, WorkerEvidence, unused_failure
from snapshot.runs.items import file_of_item, line_text, parameters_of, root_of
from snapshot.runs.outcome import Use, attach_outcome
from snapshot.text import visible, visible_lines

if TYPE_CHECKING:
    from snapshot.plugin.attempt import Attempt
    from snapshot.plugin.fixture import Snapshot
    from snapshot.plugin.session import Session
    from snapshot.plugin.summary import Summary

_SHORT_NAME = "golden_snapshot_short_name"

# These are kept on pytest's configuration.
_SESSION: "pytest.StashKey[Session]" = pytest.StashKey()
_OTHER_OWNER = pytest.StashKey[str]()  # The plugin that has the fixture name `snapshot`, if it is not this one.
_HAS_STORES = pytest.StashKey[dict[tuple[str, Path], bool]]()  # By folder and test file.

# These are kept on each test.
_SNAPSHOT: "pytest.StashKey[Snapshot]" = pytest.StashKey()
_ATTEMPT: "pytest.StashKey[Attempt]" = pytest.StashKey()
_IS_CALLING = pytest.StashKey[bool]()  # Set during the call. True if the attempt began there, without the fixture.
_HAS_RUN = pytest.StashKey[bool]()
_MISMATCHES = pytest.StashKey[list[Use]]()  # Those of the tries so far, which a retry must check again.
_LEFT = pytest.StashKey[list[str]]()  # The pending files that the last try left.


def _session(config: pytest.Config) -> "Session":
    """Load the rest of the plugin. A run needs it once a test asks for the fixture, or its file has stores."""
    if _SESSION not in config.stash:
        from snapshot.plugin.session import Session  # noqa: PLC0415

        config.stash[_SESSION] = Session(config)
    return config.stash[_SESSION]


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    # This empty module gets the `snapshot` fixture once all plugins are known. It is registered now so that a conftest
    # comes after it, since of two fixtures with one name the later wins.
    pluginmanager.register(ModuleType(_SHORT_NAME), _SHORT_NAME)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("goldens", "golden-snapshot")
    flags = {
        "--goldens-update": "accept the values that are new or fail in this run",
        "--goldens-all": "with --goldens-update: also record the values that pass",
        "--goldens-pending": "with --goldens-update: leave the values pending instead of accepting them",
        "--goldens-strict": "fail a test that leaves one of its goldens unused, even under strict = false",
    }
    for flag, text in flags.items():
        group.addoption(flag, action="store_true", help=text)
    # For commands that study a run: leave every value in this folder, and change nothing in the project.
    group.addoption("--goldens-observe", type=Path, help=argparse.SUPPRESS)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "golden(**options, id=None): options for the snapshot checks of a test")
    try:
        settings = config.stash[CONFIG] = load_config(root_of(config))
        named_hardware(), named_device()  # A mistake in either variable should stop the run at once.
    except SnapshotError as error:
        raise pytest.UsageError(visible(str(error))) from None
    config.stash[MODE] = mode_of(config)
    register = config.pluginmanager.register
    register(config.stash.setdefault(COLLECTED, CollectedTests(config)), "golden_snapshot_collected")
    register(config.stash.setdefault(STRAYS, Strays()), "golden_snapshot_strays")
    if hasattr(config, "workerinput"):
        register(WorkerEvidence(), "golden_snapshot_evidence")
    else:
        register(evidence := RunEvidence(config, settings.goldens), "golden_snapshot_evidence")
        register(_RunEnd(evidence), "golden_snapshot_summary")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """Take the name `snapshot` unless another plugin has it: syrupy deletes the files of tests that stop using it."""
    manager = session.config.pluginmanager
    for name, plugin in manager.list_name_plugin():
        found = getattr(plugin, "snapshot", None)
        is_fixture = hasattr(found, "_fixture_function_marker") or hasattr(found, "_pytestfixturefunction")
        if is_fixture and not name.endswith("conftest.py"):  # A conftest overrides ours in pytest's usual way.
            session.config.stash[_OTHER_OWNER] = name
            return
    vars(manager.get_plugin(_SHORT_NAME))["snapshot"] = pytest.fixture(name="snapshot")(_provide_snapshot)


def pytest_report_header(config: pytest.Config) -> str | None:
    if (owner := config.stash.get(_OTHER_OWNER, None)) is None:
        return None
    return f"golden-snapshot: the `snapshot` fixture is {owner}'s; use `golden_snapshot` for goldens"


@pytest.fixture
def golden_snapshot(request: pytest.FixtureRequest) -> "Snapshot":
    """Compare values with their goldens: snapshot.check(value), or value == snapshot."""
    return _provide_snapshot(request)


def _provide_snapshot(request: pytest.FixtureRequest) -> "Snapshot":
    """The same object as golden_snapshot."""
    # It is shared through the stash, since one fixture asking for the other would double pytest's time on them.
    item, stash = request.node, request.node.stash
    if _SNAPSHOT not in stash:
        if not stash.get(_IS_CALLING, False):
            _start_attempt(item)
        stash[_SNAPSHOT] = _session(item.config).new_snapshot(item, stash[_ATTEMPT])
        request.addfinalizer(partial(stash.__delitem__, _SNAPSHOT))
    snapshot: Snapshot = stash[_SNAPSHOT]
    unittest = sys.modules.get("unittest")
    if unittest and isinstance(request.instance, unittest.TestCase):
        vars(request.instance).update(snapshot=snapshot, golden_snapshot=snapshot)
    return snapshot


def _start_attempt(item: pytest.Item) -> None:
    # Some plugins retry without a report of the teardown; pytest-rerunfailures also does after a crashed worker.
    is_retry = _HAS_RUN in item.stash or _ATTEMPT in item.stash or getattr(item, "execution_count", 1) > 1
    earlier = item.stash[_ATTEMPT].mismatches() if _ATTEMPT in item.stash else item.stash.get(_MISMATCHES, [])
    left = [] if _ATTEMPT in item.stash else item.stash.get(_LEFT, [])
    item.stash[_ATTEMPT] = _session(item.config).new_attempt(item, is_retry=is_retry, earlier=earlier, left=left)


def _follow_if_it_has_goldens(item: pytest.Item) -> bool:
    """Follow a test that has goldens but has not asked for the fixture, since it may leave them unused."""
    if _SNAPSHOT in item.stash or not _file_has(item, "goldens") or not _session(item.config).has_goldens(item):
        return False
    _start_attempt(item)
    return True


@pytest.fixture
def _golden_device_present(request: pytest.FixtureRequest) -> None:
    """Skip a test of `matrix` whose device this machine lacks."""
    if not _session(request.config).has_device(device := parameters_of(request.node)["device"]):
        pytest.skip(f"no {device} device")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    try:
        return (yield)
    except pytest.exit.Exception:  # It may ask for exit code 0, and the test gets no report.
        if (attempt := item.stash.get(_ATTEMPT, None)) and (failure := attempt.abandon()):
            item.config.stash[STRAYS].note_late(item.nodeid, failure)
        raise


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    item.stash[_IS_CALLING] = _follow_if_it_has_goldens(item)
    try:
        result = yield
    finally:
        del item.stash[_IS_CALLING]
    if attempt := item.stash.get(_ATTEMPT, None):
        attempt.after_call()
    return result


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, object, object]:
    result = yield
    if _ATTEMPT not in item.stash and item.stash.get(_MISMATCHES, None):  # A retry was skipped during its setup.
        _start_attempt(item)
    if attempt := item.stash.get(_ATTEMPT, None):
        attempt.after_teardown()
    return result


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and call.excinfo and isinstance(call.excinfo.value, SnapshotError):
        report.longrepr = _without_traceback(item, call.excinfo)
    if attempt := item.stash.get(_ATTEMPT, None):
        attempt.note_report(report, call, is_subtest=_IS_CALLING in item.stash)
    if call.when == "teardown":
        if attempt:
            del item.stash[_ATTEMPT]
            item.stash[_MISMATCHES] = attempt.mismatches()
            attach_outcome(report, outcome := attempt.finish())
            item.stash[_LEFT] = outcome.files
        elif (_HAS_RUN in item.stash and _SESSION in item.config.stash) or _file_has(item, "pending"):
            # The test was skipped, or has stopped using the fixture, so what it left earlier is out of date.
            _session(item.config).clear_leftovers(item)
        item.stash[_HAS_RUN] = True
    return report


def pytest_assertrepr_compare(config: pytest.Config, op: str, right: object) -> list[str] | None:
    return _session(config).why_unequal(right) if op == "==" and _SESSION in config.stash else None


def _file_has(item: pytest.Item, folder: Literal["goldens", "pending"]) -> bool:
    """Return whether the test's file has stores in that folder. Every test asks, so it builds no path twice."""
    known = item.config.stash.setdefault(_HAS_STORES, {})
    if (found := known.get((folder, item.path))) is None:
        top: Path = getattr(item.config.stash[CONFIG], folder)
        found = known[folder, item.path] = any((top / file_of_item(item).removesuffix(".py")).glob("*.h5"))
    return found


def _without_traceback(item: pytest.Item, excinfo: pytest.ExceptionInfo[BaseException]) -> str:
    lines = [entry.lineno + 1 for entry in excinfo.traceback if entry.path == item.path]
    line = lines[-1] if lines else (item.location[1] or 0) + 1
    return visible_lines(f"{line_text(item.config, str(item.path), line)}: {excinfo.value}")


class _RunEnd:
    """The hooks of the process that started the run, which under xdist is the controller."""

    def __init__(self, evidence: RunEvidence) -> None:
        self._evidence = evidence
        self._summary: Summary | None = None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["goldens_destination"] = str(node.config.stash[MODE].destination)

    @pytest.hookimpl(tryfirst=True, specname="pytest_sessionfinish")
    def pytest_sessionfinish_first(self, session: pytest.Session) -> None:
        """This comes before the plugins that write down the run's failures."""
        mode = session.config.stash[MODE]
        for nodeid, goldens in self._evidence.unused().items() if mode.is_strict else ():
            if shared := [golden for golden in goldens if golden.is_shared and not golden.is_borrowed]:
                fail_late(session, nodeid, unused_failure(shared))
        if mode.observes:  # A mismatch passes in such a run, so it must not decide what --lf selects next.
            session.config.option.cacheshow = True  # This late, it only keeps pytest from saving the last failures.

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._evidence.outcomes or self._evidence.is_full():
            self._summary = _session(session.config).conclude(session, self._evidence)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._summary:
            self._summary.write(terminalreporter)
