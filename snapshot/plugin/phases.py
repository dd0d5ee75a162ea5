"""Follow each test through its setup, call and teardown."""

from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from snapshot.errors import SnapshotError
from snapshot.plugin.identity import file_of, line_text
from snapshot.plugin.mode import CONFIG
from snapshot.plugin.outcome import attach
from snapshot.text import visible_lines

if TYPE_CHECKING:
    from snapshot.plugin.attempt import Attempt

_ATTEMPT: "pytest.StashKey[Attempt]" = pytest.StashKey()
_IS_CALLING = pytest.StashKey[bool]()
_HAS_RUN = pytest.StashKey[bool]()
_HAS_PENDING = pytest.StashKey[dict[Path, bool]]()  # by test file


def begin_attempt(item: pytest.Item) -> "Attempt":
    from snapshot.plugin.attempt import Attempt
    from snapshot.plugin.run import run_of

    # Some plugins retry without a report of the teardown; pytest-rerunfailures also after a crashed worker.
    is_retry = _HAS_RUN in item.stash or _ATTEMPT in item.stash or getattr(item, "execution_count", 1) > 1
    item.stash[_ATTEMPT] = Attempt(run_of(item.config), item, is_retry=is_retry)
    return item.stash[_ATTEMPT]


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    item.stash[_IS_CALLING] = True
    try:
        result = yield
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
        if attempt:
            del item.stash[_ATTEMPT]
            attach(report, attempt.finish())
        elif _HAS_RUN in item.stash or _has_pending(item):
            _clear_unused(item)
        item.stash[_HAS_RUN] = True
    return report


def _has_pending(item: pytest.Item) -> bool:
    known = item.config.stash.setdefault(_HAS_PENDING, {})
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
