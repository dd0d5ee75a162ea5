"""The entry point for pytest. A suite that never uses the fixture imports neither numpy nor h5py."""

import argparse
import sys
import tempfile
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from snapshot.config import load_config
from snapshot.errors import SnapshotError
from snapshot.hardware.devices import AbsentDeviceError, named_device, named_hardware, parse_device
from snapshot.plugin.identity import file_of, line_text, parameters_of
from snapshot.plugin.mode import CONFIG, MODE, Mode
from snapshot.plugin.outcome import attach
from snapshot.plugin.session import Session
from snapshot.text import visible, visible_lines

if TYPE_CHECKING:
    from snapshot.plugin.attempt import Attempt
    from snapshot.plugin.fixture import Snapshot

_ATTEMPT: "pytest.StashKey[Attempt]" = pytest.StashKey()
_IS_CALLING = pytest.StashKey[bool]()
_HAS_RUN = pytest.StashKey[bool]()
_HAS_PENDING = pytest.StashKey[dict[Path, bool]]()  # by test file
_RIVAL = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("goldens", "golden-snapshot")
    flags = {
        "--goldens-update": "accept the values that are new or fail in this run",
        "--goldens-all": "with --goldens-update: also record the values that pass",
        "--goldens-pending": "with --goldens-update: leave the values pending instead of accepting them",
    }
    for flag, text in flags.items():
        group.addoption(flag, action="store_true", help=text)
    # For commands that study a run: leave every value in this folder, and change nothing in the project.
    group.addoption("--goldens-observe", type=Path, help=argparse.SUPPRESS)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "golden(**options, id=None): options for the snapshot checks of a test")
    try:
        config.stash[CONFIG] = load_config(config.rootpath)
        named_hardware(), named_device()
    except SnapshotError as error:
        raise pytest.UsageError(visible(str(error))) from None
    config.stash[MODE] = _mode(config)
    config.stash[_HAS_PENDING] = {}
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Session(config), "golden_snapshot_session")


def _mode(config: pytest.Config) -> Mode:
    option, pending = config.option, config.stash[CONFIG].pending
    if option.goldens_observe:
        return Mode(option.goldens_observe.absolute(), excuses=True, everything=True, observes=True)
    if not option.goldens_update:
        if option.goldens_all or option.goldens_pending:
            raise pytest.UsageError("--goldens-all and --goldens-pending go with --goldens-update")
        return Mode(pending)
    if option.goldens_pending:
        return Mode(pending, excuses=True, everything=option.goldens_all)
    if hasattr(config, "workerinput"):
        destination = config.workerinput["goldens_destination"]
    else:
        scratch = tempfile.TemporaryDirectory(prefix="snapshot-update-")
        config.add_cleanup(scratch.cleanup)
        destination = scratch.name
    return Mode(Path(destination), excuses=True, everything=option.goldens_all, accepts=True)


@pytest.fixture
def golden_snapshot(request: pytest.FixtureRequest) -> "Snapshot":
    """Compare values with their goldens: snapshot.check(value), or value == snapshot."""
    from snapshot.plugin.attempt import Attempt
    from snapshot.plugin.fixture import Snapshot
    from snapshot.plugin.run import run_of

    item = request.node
    is_retry = _HAS_RUN in item.stash or getattr(item, "execution_count", 1) > 1
    attempt = item.stash[_ATTEMPT] = Attempt(run_of(request.config), item, is_retry=is_retry)
    snapshot = Snapshot(attempt.checks)
    unittest = sys.modules.get("unittest")
    if unittest and isinstance(request.instance, unittest.TestCase):
        vars(request.instance).update(snapshot=snapshot, golden_snapshot=snapshot)
    return snapshot


class _ShortName:
    @pytest.fixture
    def snapshot(self, golden_snapshot: "Snapshot") -> "Snapshot":
        """The same object as golden_snapshot."""
        return golden_snapshot


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """Another plugin's `snapshot` wins: syrupy would delete the files of tests that stopped using its own."""
    manager = session.config.pluginmanager
    for name, plugin in manager.list_name_plugin():
        found = getattr(plugin, "snapshot", None)
        is_fixture = hasattr(found, "_fixture_function_marker") or hasattr(found, "_pytestfixturefunction")
        if is_fixture and not name.endswith("conftest.py"):  # a conftest overrides ours in pytest's usual way
            session.config.stash[_RIVAL] = name
            return
    manager.register(_ShortName(), "golden_snapshot_short_name")


def pytest_report_header(config: pytest.Config) -> str | None:
    if _RIVAL not in config.stash:
        return None
    return f"golden-snapshot: the `snapshot` fixture is {config.stash[_RIVAL]}'s; use `golden_snapshot` for goldens"


@pytest.fixture
def _golden_device_present(request: pytest.FixtureRequest) -> None:
    """Skip a test of `matrix` whose device this machine lacks."""
    from snapshot.plugin.run import run_of

    try:
        run_of(request.config).hardware(parse_device(device := parameters_of(request.node)["device"]))
    except AbsentDeviceError:
        pytest.skip(f"no {device} device")


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    item.stash[_IS_CALLING] = True
    try:
        result = yield
    except pytest.skip.Exception:
        if attempt := item.stash.get(_ATTEMPT, None):
            attempt.was_skipped()
        raise
    finally:
        del item.stash[_IS_CALLING]
    if attempt := item.stash.get(_ATTEMPT, None):
        attempt.was_called()
    return result


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, object, object]:
    result = yield
    if attempt := item.stash.get(_ATTEMPT, None):
        attempt.was_torn_down()
    return result


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and call.excinfo and isinstance(call.excinfo.value, SnapshotError):
        report.longrepr = _without_traceback(item, call.excinfo)
    if attempt := item.stash.get(_ATTEMPT, None):
        attempt.see(report, call.excinfo and call.excinfo.value, is_subtest=_IS_CALLING in item.stash)
    if call.when == "teardown":
        item.stash[_HAS_RUN] = True
        if attempt:
            del item.stash[_ATTEMPT]
            attach(report, attempt.finish())
        elif _has_pending(item):
            _clear_unused(item)
    return report


def _has_pending(item: pytest.Item) -> bool:
    known = item.config.stash[_HAS_PENDING]
    if item.path not in known:
        known[item.path] = any((item.config.stash[CONFIG].pending / file_of(item).removesuffix(".py")).glob("*.h5"))
    return known[item.path]


def _clear_unused(item: pytest.Item) -> None:
    """A test that was skipped, or has stopped using the fixture, no longer stands for what it left."""
    from snapshot.plugin.attempt import clear_leftovers
    from snapshot.plugin.run import run_of

    with suppress(SnapshotError):
        clear_leftovers(run_of(item.config), item, set())


def _without_traceback(item: pytest.Item, excinfo: pytest.ExceptionInfo[BaseException]) -> str:
    lines = [entry.lineno + 1 for entry in excinfo.traceback if entry.path == item.path]
    line = lines[-1] if lines else (item.location[1] or 0) + 1
    return visible_lines(f"{line_text(item.config, str(item.path), line)}: {excinfo.value}")


def pytest_assertrepr_compare(op: str, right: object) -> list[str] | None:
    if op == "==" and type(right).__module__ == "snapshot.plugin.fixture":
        from snapshot.plugin.fixture import KEEPS_EQUALS

        return [KEEPS_EQUALS]
    return None
