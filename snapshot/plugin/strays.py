"""Fail a test for a check whose error cannot reach it, such as one in a forked process or in a late thread."""

import json
import mmap
import sys
import threading
import time
from typing import Any

import pytest

from snapshot.runs.outcome import packed, unpacked
from snapshot.text import visible_lines

_NOTE_BYTES = 1 << 14
_PATIENCE = 2.0  # How many seconds the end of a run waits for threads that may still make a check.


class Strays:
    """The pytest plugin that collects such checks in each process, and reports them when the run ends."""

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
