"""Fail a test for a check that was refused.

The test may catch the error, or never see it because the check was made in a forked process or in a late thread.
"""

import json
import mmap
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any

import pytest

from snapshot.errors import OptionError, SnapshotError
from snapshot.runs.items import line_text, node_of
from snapshot.runs.outcome import packed, unpacked
from snapshot.text import visible, visible_lines

IN_CHILD = "a check in a child process cannot fail the test; send the value back and check it there"

_PLUGIN_FOLDER = str(Path(__file__).parent)
_NOTE_BYTES = 1 << 14
_PATIENCE = 2.0  # How many seconds the end of a run waits for threads that may still make a check.


class Refusals:
    """Those of one test. As a context manager, it notes the refusal that its block raises."""

    def __init__(self, item: pytest.Item) -> None:
        self.has_any = False
        self.has_ended = False  # Whether it is too late for a check to fail the test.
        self._item = item
        self._strays = item.config.stash[STRAYS]
        self._strays.watch()
        self._process = os.getpid()
        self._thread = threading.get_ident()
        self._noted: list[tuple[BaseException, str]] = []  # Each error with its message.

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, SnapshotError):
            self.note(error)

    def calling_line(self) -> str:
        """Return the nearest line outside the plugin, like tests/test_model.py:12."""
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_filename.startswith(_PLUGIN_FOLDER):
            frame = frame.f_back
        return line_text(self._item.config, frame.f_code.co_filename, frame.f_lineno)

    def note(self, error: BaseException) -> None:
        self.has_any = True
        where = "" if threading.get_ident() == self._thread else " in another thread"
        message = visible(f"{self.calling_line()}: a check{where} was refused: {error}")
        if os.getpid() != self._process:
            self._strays.note_from_child(self._item.nodeid, message)
        elif self.has_ended:
            self._strays.note_late(self._item.nodeid, message)
        elif not any(noted is error for noted, _ in self._noted):
            self._noted.append((error, message))

    def forget(self, error: BaseException | None) -> None:
        """Leave out an error that has reached pytest, which shows it."""
        self._noted = [(noted, message) for noted, message in self._noted if noted is not error]

    def take(self) -> list[str]:
        """Return the messages that no report has shown yet."""
        noted, self._noted = self._noted, []
        from_child = self._strays.take_from_child(self._item.nodeid)
        return [*dict.fromkeys(message for _, message in noted), *filter(None, [from_child])]

    def refuse_out_of_reach(self) -> None:
        """Refuse a check whose verdict would not reach the test."""
        if os.getpid() != self._process:
            raise OptionError(IN_CHILD)
        if self.has_ended:
            raise OptionError(
                f"this snapshot belongs to {node_of(self._item)}, which has ended; "
                "use the running test's, and let a test wait for its threads"
            )
        hypothesis = sys.modules.get("hypothesis")
        if hypothesis and hypothesis.currently_in_test_context():
            raise OptionError(
                "a check under Hypothesis's @given would compare every example with one golden; "
                "use fixed inputs, such as snapshot.rng or pytest.mark.parametrize"
            )


class Strays:
    """The pytest plugin that collects the refusals which no running test can take, and reports them at the end."""

    def __init__(self) -> None:
        self._late: dict[str, str] = {}  # A message for each test's node id.
        self._workers: dict[str, str] = {}  # Which of xdist's workers ran each of those tests.
        self._shared: mmap.mmap | None = None

    def watch(self) -> None:
        """Call this before a test gets its snapshot."""
        if self._shared is None:
            self._shared = mmap.mmap(-1, _NOTE_BYTES)  # A forked process writes into the same memory.

    def note_late(self, nodeid: str, message: str) -> None:
        self._late.setdefault(nodeid, message)

    def note_from_child(self, nodeid: str, message: str) -> None:
        assert self._shared is not None
        self._shared[:] = json.dumps([nodeid, message[:500]]).encode().ljust(_NOTE_BYTES)[:_NOTE_BYTES]

    def take_from_child(self, running: str | None) -> str | None:
        """Return what a child process of the running test has noted. The note of an earlier test's child is late."""
        if self._shared is None or not self._shared[0]:
            return None
        note, self._shared[0] = self._shared[:], 0
        try:
            nodeid, message = json.loads(note)
        except ValueError:  # Two children wrote at once.
            nodeid, message = running or "", "a check was made in a child process"
        if nodeid == running:
            return str(message)
        self.note_late(nodeid, message)
        return None

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        late = unpacked(getattr(node, "workeroutput", {}).get("goldens_strays", "{}"))
        self._late |= late
        self._workers |= dict.fromkeys(late, node.workerinput["workerid"])

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config: Any = session.config
        if self._shared is not None and session.exitstatus != pytest.ExitCode.INTERRUPTED:
            _wait_for_threads()
        self.take_from_child(None)
        if hasattr(config, "workeroutput"):
            config.workeroutput["goldens_strays"] = packed(dict(self._late))
            return
        for nodeid, message in dict(self._late).items():
            fail_late(session, nodeid, message, self._workers.get(nodeid, ""))


def fail_late(session: pytest.Session, nodeid: str, message: str, worker: str | None = None) -> None:
    """Fail a test that has ended. If its `worker` is given, what the test did with goldens is forgotten."""
    file, _, name = nodeid.partition("::")
    report = pytest.TestReport(nodeid, (file, None, name), {}, "failed", visible_lines(message), "teardown")
    vars(report)["worker_id"] = worker
    session.config.hook.pytest_runtest_logreport(report=report)
    if session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def _wait_for_threads() -> None:
    """Wait a little for the threads that Python would wait for at its exit anyway."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline and any(map(_is_busy, threading.enumerate())):
        time.sleep(0.01)


def _is_busy(thread: threading.Thread) -> bool:
    if thread.daemon or thread in (threading.current_thread(), threading.main_thread()):
        return False
    frame = sys._current_frames().get(thread.ident or 0)
    modules = type(thread).__module__, frame.f_globals.get("__name__", "") if frame else ""
    # A pool's manager and its idle workers stay until Python exits.
    return not any(module.startswith("concurrent.futures") for module in modules)


STRAYS = pytest.StashKey[Strays]()
