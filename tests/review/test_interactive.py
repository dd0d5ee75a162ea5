import math
import signal

import pytest
from filelock import FileLock

from support.branches import STORE, by_name, record
from support.commands import command
from support.pending import leave
from support.terminal import Terminal


@pytest.fixture
def pending(project):
    """Three changes, in the order a, b, c of their size."""
    record(project, {"a": 1.0, "b": 1.0, "c": 1.0})
    leave(project.root / "goldens-pending", "test_it", was=1.0, a=400.0, b=30.0, c=2.0)
    return project.root / "goldens-pending"


def waiting(project):
    return sorted(value.golden.key.name for value in project.pending())


def test_accept_reject_and_skip(project, pending):
    leave(pending, "test_it", **{"z\x1b[2J": [math.nan, math.nan]})
    with Terminal(project, "review") as terminal:
        assert "suspicious" in terminal.question()
        terminal.press("s")
        shown = terminal.question()
        assert "2 of 4" in shown
        assert "400.0" in shown
        terminal.press("\x1b[A\x1bOR?\na")  # an arrow, F3 and other keys decide nothing
        assert "30.0" in terminal.question()
        terminal.press("rs")
        terminal.finish().expect(0, "accepted 1 golden", "rejected 1 value; 2 still pending")
    assert b"\x1b[2J" not in terminal.raw
    assert by_name(project) == {"a": 400.0, "b": 1.0, "c": 1.0}
    assert waiting(project) == ["c", "z\x1b[2J"]


@pytest.mark.parametrize("end", ["q", "\x04", "\x03", "terminate", "hang up"])
def test_decisions_outlive_any_end_and_wait_for_it(project, pending, end):
    before = (project.root / STORE).read_bytes()
    with Terminal(project, "review") as terminal:
        for key in "ar":
            terminal.question()
            terminal.press(key)
        terminal.question()
        assert (project.root / STORE).read_bytes() == before
        if end == "hang up":
            terminal.hang_up()
            terminal.process.wait(120)
        else:
            terminal.process.terminate() if end == "terminate" else terminal.press(end)
            terminal.finish().expect(0 if end in ("q", "\x04") else 1, "accepted 1 golden", "1 still pending")
    assert by_name(project) == {"a": 400.0, "b": 1.0, "c": 1.0}
    assert waiting(project) == ["c"]


# The system may hand a signal to any thread, such as one of BLAS. Here only another thread can take it.
ON_ANOTHER_THREAD = """
import threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_that_does_not_interrupt_the_wait_for_a_key_still_ends_it(project, pending, name):
    with Terminal(project, "review", prelude=ON_ANOTHER_THREAD) as terminal:
        terminal.question()
        terminal.press("a")
        terminal.question()
        terminal.process.send_signal(getattr(signal, name))
        terminal.finish().expect(1, "accepted 1 golden", "2 still pending")


def test_a_run_meanwhile_is_not_blocked_and_a_value_that_was_not_shown_is_not_accepted(project, pending):
    with Terminal(project, "review", "-k", "not absent") as terminal:
        terminal.question()
        with FileLock(pending / ".lock", timeout=0):
            next(pending.rglob("*.h5")).unlink()
            leave(pending, "test_it", was=1.0, a=400.0, b=31.0, c=3.0)
        terminal.press("aar")
        terminal.finish().expect(1, "accepted 1 golden", "not accepted: 1 value that a later run replaced")
    assert by_name(project) == {"a": 400.0, "b": 1.0, "c": 1.0}
    assert waiting(project) == ["b", "c"]


def test_it_chooses_between_two_values_for_one_key(project):
    for number in (1.0, 2.0):
        leave(project.root / "goldens-pending", "test_it", out=number)
    with Terminal(project, "review") as terminal:
        for _ in range(2):
            shown = terminal.question()
            assert "another value is pending" in shown
            terminal.press("a" if "2.0" in shown else "r")
        terminal.finish().expect(0, "0 still pending")
    assert by_name(project) == {"out": 2.0}


def test_it_never_asks_without_a_terminal(project, pending):
    before = project.files(".")
    project.snapshot("review").expect(2, "needs a terminal", "snapshot accept")
    assert project.files(".") == before
    command(project, "reject").expect(0)
    command(project, "review").expect(0, "nothing is pending")
