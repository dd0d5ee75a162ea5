"""Give a test its fixture, and follow the test through its setup, call and teardown.

Every pytest run loads this module. What needs numpy or h5py is imported only when a test asks for the fixture,
or its file has goldens.
"""

import sys
from collections.abc import Generator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pytest

from snapshot.errors import SnapshotError
from snapshot.hardware.devices import AbsentDeviceError, parse_device
from snapshot.plugin.mode import CONFIG
from snapshot.plugin.strays import STRAYS
from snapshot.runs.items import file_of_item, identity_of, line_text, parameters_of
from snapshot.runs.outcome import Use, attach_outcome
from snapshot.text import visible_lines

if TYPE_CHECKING:
    from snapshot.plugin.finish import Attempt
    from snapshot.plugin.fixture import Snapshot

_SNAPSHOT: "pytest.StashKey[Snapshot]" = pytest.StashKey()
_ATTEMPT: "pytest.StashKey[Attempt]" = pytest.StashKey()
_IS_CALLING = pytest.StashKey[bool]()  # Set during the call. True if the attempt began there, without the fixture.
_HAS_RUN = pytest.StashKey[bool]()
_MISMATCHES = pytest.StashKey[list[Use]]()  # Those of the tries so far, which a retry must check again.
_HAS_STORES = pytest.StashKey[dict[tuple[str, Path], bool]]()  # By folder and test file.


@pytest.fixture
def golden_snapshot(request: pytest.FixtureRequest) -> "Snapshot":
    """Compare values with their goldens: snapshot.check(value), or value == snapshot."""
    return provide_snapshot(request)


def provide_snapshot(request: pytest.FixtureRequest) -> "Snapshot":
    """The same object as golden_snapshot."""
    # It is shared through the stash, since one fixture asking for the other would double pytest's time on them.
    item, stash = request.node, request.node.stash
    if _SNAPSHOT not in stash:
        from snapshot.plugin.fixture import Snapshot

        if not stash.get(_IS_CALLING, False):
            _start_attempt(item)
        stash[_SNAPSHOT] = Snapshot(stash[_ATTEMPT].checks)
        request.addfinalizer(partial(stash.__delitem__, _SNAPSHOT))
    snapshot: Snapshot = stash[_SNAPSHOT]
    unittest = sys.modules.get("unittest")
    if unittest and isinstance(request.instance, unittest.TestCase):
        vars(request.instance).update(snapshot=snapshot, golden_snapshot=snapshot)
    return snapshot


def _start_attempt(item: pytest.Item) -> None:
    from snapshot.plugin.finish import Attempt

    # Some plugins retry without a report of the teardown; pytest-rerunfailures also does after a crashed worker.
    is_retry = _HAS_RUN in item.stash or _ATTEMPT in item.stash or getattr(item, "execution_count", 1) > 1
    earlier = item.stash[_ATTEMPT].mismatches() if _ATTEMPT in item.stash else item.stash.get(_MISMATCHES, [])
    item.stash[_ATTEMPT] = Attempt(item, is_retry=is_retry, earlier=earlier)


def _follow_if_it_has_goldens(item: pytest.Item) -> bool:
    """Follow a test that has goldens but has not asked for the fixture, since it may leave them unused."""
    if _SNAPSHOT in item.stash or not _file_has(item, "goldens"):
        return False
    from snapshot.plugin.run import run_of
    from snapshot.runs.unused import has_goldens

    with suppress(SnapshotError):
        if has_goldens(run_of(item.config).lookup, identity_of(item)):
            _start_attempt(item)
            return True
    return False


@pytest.fixture
def _golden_device_present(request: pytest.FixtureRequest) -> None:
    """Skip a test of `matrix` whose device this machine lacks."""
    from snapshot.plugin.run import run_of

    try:
        run_of(request.config).machine.hardware(parse_device(device := parameters_of(request.node)["device"]))
    except AbsentDeviceError:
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
            attach_outcome(report, attempt.finish())
        elif _HAS_RUN in item.stash or _file_has(item, "pending"):
            from snapshot.plugin.run import run_of

            # The test was skipped, or has stopped using the fixture, so what it left earlier is out of date.
            with suppress(SnapshotError):
                run_of(item.config).clear_leftovers(item, set())
        item.stash[_HAS_RUN] = True
    return report


def pytest_assertrepr_compare(op: str, right: object) -> list[str] | None:
    fixture = sys.modules.get("snapshot.plugin.fixture")
    return [fixture.KEEPS_EQUALS] if op == "==" and fixture and isinstance(right, fixture.Comparable) else None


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
