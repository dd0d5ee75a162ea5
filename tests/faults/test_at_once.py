"""Two processes in one checkout."""

import pytest

pytest.importorskip("resource")

from support.faults import PauseBeforeRename, TellWhenWaiting, bound_by_permissions, without_locks
from support.forked import CONTEXT

H100, MI300 = "cuda-sm90-h100", "rocm-gfx942"
TESTS = """
def test_a(snapshot):
    snapshot.check(int(os.environ["N"]))

def test_b(snapshot):
    snapshot.check(int(os.environ["N"]))
"""


def race(project, first, second, meanwhile=lambda: None):
    """Two updates, of which the second reaches the lock while the first is about to replace a store."""
    paused, waiting, resume = CONTEXT.Event(), CONTEXT.Event(), CONTEXT.Event()

    def start(test, number, hardware, fault):
        return project.start("snapshot", "update", "-k", test, N=number, hardware=hardware, fault=fault)

    try:
        started = [start(*first, PauseBeforeRename(paused, resume))]
        assert paused.wait(120)
        started.append(start(*second, TellWhenWaiting(waiting)))
        assert waiting.wait(120)
        meanwhile()
    finally:
        resume.set()
    return [process.result() for process in started]


@pytest.fixture(autouse=True)
def recorded(project):
    project.test(TESTS)
    project.update(N=0, hardware=H100)


@pytest.mark.parametrize("second", [("test_b", 2, H100), ("test_a", 2, MI300), ("test_a", 1, H100)])
def test_two_updates_lose_nothing(project, second):
    updates = [("test_a", 1, H100), second]
    for result in race(project, *updates):
        result.expect(0)
    for test, number, hardware in updates:
        project.pytest("-k", test, N=number, hardware=hardware).expect(0, "1 passed")
    project.snapshot("verify").expect(0)


def test_without_the_lock_one_of_them_is_lost(project):
    paused, resume = CONTEXT.Event(), CONTEXT.Event()
    first = project.start(
        "snapshot", "update", "-k", "test_a", N=1, hardware=H100, fault=PauseBeforeRename(paused, resume)
    )
    try:
        assert paused.wait(120)
        project.update("-k", "test_b", N=2, hardware=H100, fault=without_locks)
    finally:
        resume.set()
    first.result()
    codes = [
        project.pytest("-k", test, N=number, hardware=H100).code for test, number in [("test_a", 1), ("test_b", 2)]
    ]
    assert sorted(codes) == [0, 1]


def test_of_two_updates_of_one_golden_the_later_is_refused_and_stays_pending(project):
    first, second = race(project, ("test_a", 1, H100), ("test_a", 2, H100))
    first.expect(0)
    second.expect(1, "has changed since it was recorded")
    assert [value.golden.value.leaves[0].array() for value in project.pending()] == [2]
    project.pytest("-k", "test_a", N=1, hardware=H100).expect(0)


def test_a_run_does_not_wait_for_a_writer_and_sees_the_old_store(project):
    def run():
        project.pytest(N=0, hardware=H100).expect(0, "2 passed")

    for result in race(project, ("test_a", 1, H100), ("test_b", 1, H100), meanwhile=run):
        result.expect(0)


def test_a_read_only_checkout_serves_two_runs_at_once(project):
    before = project.files("")
    paths = [project.root, *project.root.rglob("*")]
    options = {"hardware": H100, "fault": bound_by_permissions}
    for path in paths:
        path.chmod(path.stat().st_mode & ~0o222)
    try:
        passing, failing = [project.start("pytest", N=number, **options) for number in (0, 1)]
        passing.result().expect(0, "2 passed")
        failing.result().expect(1, "2 failed", "differs from its golden", "warning: values are not pending")
        for command in ("list", "verify"):
            project.snapshot(command, **options).expect(0)
        project.snapshot("update", N=0, **options).expect(0)
        project.snapshot("update", N=1, **options).expect(1, "cannot write", "Permission denied")
    finally:
        for path in paths:
            path.chmod(path.stat().st_mode | 0o200)
    assert project.files("") == before
