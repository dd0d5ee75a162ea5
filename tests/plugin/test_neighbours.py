"""Living with other plugins, and with the ways in which pytest is started."""

import os

import pytest

from support.commands import command, pending_tests, recorded, recorded_tests
from support.forked import CAN_FORK, Forked
from support.optional import require
from support.scratch import Scratch

SUITE = """
    @pytest.mark.xdist_group("one")
    @pytest.mark.parametrize("n", ["a@b", 2, 3])
    def test_n(snapshot, n):
        snapshot.check(snapshot.rng.random(3))
        snapshot.check(n)

    class TestOps:
        def test_add(self, snapshot):
            snapshot.check("add", name="out")
"""
# Runs each test in a child process and reports it in the parent, as pytest-forked does.
FORKING = """
import os, pickle, pytest
from _pytest.runner import runtestprotocol

def pytest_runtest_protocol(item):
    if not (child := os.fork()):
        with open("reports", "wb") as out:
            pickle.dump([report._to_json() for report in runtestprotocol(item, log=False)], out)
        os._exit(0)
    os.waitpid(child, 0)
    with open("reports", "rb") as reports:
        for report in pickle.load(reports):
            item.ihook.pytest_runtest_logreport(report=pytest.TestReport._from_json(report))
    return True
"""


def write_suite(project):
    for file in ("tests/test_a.py", "tests/deep/test_b.py"):
        project.test(SUITE, file)


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    """The files that a plain update of the suite writes."""
    project = (Forked if CAN_FORK else Scratch)(tmp_path_factory.mktemp("serial"))
    write_suite(project)
    project.update()
    assert len(recorded(project)) == 14
    return project.files()


@pytest.mark.parametrize("mode", ["load", "loadscope", "loadfile", "loadgroup", "worksteal", "each"])
def test_every_way_to_distribute_writes_the_same_bytes(project, serial, mode):
    write_suite(project)
    project.plugins = ["xdist"]
    project.update("-n2", f"--dist={mode}")
    assert project.files() == serial


def test_workers_that_check_another_value_write_other_bytes(project, serial):
    write_suite(project)
    project.test(SUITE.replace('check("add"', 'check("adds"'), "tests/test_a.py")
    project.plugins = ["xdist"]
    project.update("-n2")
    assert {name.partition("/cpu")[0] for name, _ in project.files().items() - serial.items()} == {"tests/test_a"}


def test_values_that_workers_leave_pending_give_the_same_bytes(project, serial):
    write_suite(project)
    project.plugins = ["xdist"]
    project.pytest("-n2", "--dist=loadgroup").expect(1, "14 values pending")
    command(project, "accept").expect(0)
    assert project.files() == serial


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_tests_in_forked_processes_write_the_same_bytes(project, serial):
    write_suite(project)
    project.write("conftest.py", FORKING)
    project.update()
    assert project.files() == serial


def test_a_crashed_worker_loses_only_its_running_test(project):
    project.plugins = ["xdist"]
    project.test("""
        @pytest.mark.parametrize("n", range(3))
        def test_n(snapshot, n):
            snapshot.check(n)
            if n == 1:
                os._exit(1)
    """)
    project.snapshot("update", "-n1").expect(1, "crashed", "2 added")
    assert recorded_tests(project) == {"test_n[0]", "test_n[2]"}


def test_a_retry_does_not_pass_on_the_values_of_its_first_try(project):
    project.plugins = ["rerunfailures"]
    project.test("""
        def test_missing(snapshot):
            snapshot.check(1)

        def test_flaky(snapshot, request):
            snapshot.check(1)
            assert request.node.execution_count == 2

        @pytest.fixture
        def once(request):
            assert request.node.execution_count == 1

        def test_setup_fails_later(once, snapshot):
            snapshot.check(1)
    """)
    project.pytest("--reruns=1").expect(1, "2 failed", "1 error", "3 rerun", "it was retried", "1 value pending")
    assert pending_tests(project) == {"test_missing"}
    project.snapshot("update", "--reruns=1").expect(1, "1 failed, 2 passed")
    assert recorded_tests(project) == {"test_missing", "test_setup_fails_later"}


def test_any_order_writes_the_same_bytes(project, serial):
    require("pytest_randomly")
    write_suite(project)
    project.plugins = ["randomly"]
    project.update("-p", "no:cacheprovider", "--randomly-seed=1").expect(0, "Using --randomly-seed=1")
    assert project.files() == serial
    project.pytest("--randomly-seed=2").expect(0, "14 passed")


def test_importlib_and_a_subfolder_file_goldens_in_the_same_place(project, serial):
    write_suite(project)
    project.update("--import-mode=importlib", ".", "../test_a.py", cwd="tests/deep")
    assert project.files() == serial


def test_a_test_may_change_directory(project):
    project.test("""
        def test_leaves(snapshot, tmp_path):
            os.chdir(tmp_path)
            snapshot.check(1)

        def test_later(snapshot):
            snapshot.check(os.environ.get("VALUE"))
    """)
    project.update()
    project.pytest(VALUE=1).expect(1, "test_it.py:10: #1", "1 failed, 1 passed")
    assert pending_tests(project) == {"test_later"}


def test_syrupy_keeps_its_fixture_its_flag_and_its_files(project):
    require("syrupy")
    project.plugins = ["syrupy"]
    project.test("""
        def test_theirs(snapshot):
            assert os.environ["VALUE"] == snapshot

        def test_ours(golden_snapshot):
            assert os.environ["VALUE"] == golden_snapshot
    """)
    project.pytest("--snapshot-update", VALUE=1).expect(1, "use `golden_snapshot`", "1 failed, 1 passed")
    theirs = project.files("__snapshots__")
    assert list(theirs) == ["test_it.ambr"] and not recorded(project)
    project.snapshot("update", VALUE=2).expect(1, "FAILED test_it.py::test_theirs", "1 added")
    ours = project.files()
    assert project.files("__snapshots__") == theirs
    project.pytest("--snapshot-update", VALUE=2).expect(0, "2 passed")
    assert project.files() == ours


def test_a_conftest_may_wrap_the_fixture(project):
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture
        def snapshot(snapshot):
            return lambda value: snapshot.check(value, name="wrapped")
        """,
    )
    project.test("def test_it(snapshot): snapshot(1)")
    project.update()
    assert [key[2] for key in recorded(project)] == ["wrapped"]


# The control is in this test: a check beside `@given` is recorded.
def test_checks_under_hypothesis_are_refused(project):
    project.plugins = ["hypothesispytest"]
    project.test("""
        from hypothesis import HealthCheck, given, settings, strategies

        quick = settings(max_examples=3, deadline=None, database=None, suppress_health_check=list(HealthCheck))

        @quick
        @given(n=strategies.booleans())
        def test_inside(snapshot, n):
            snapshot.check(n)

        def test_beside(snapshot):
            quick(given(n=strategies.booleans())(lambda n: None))()
            snapshot.check(1)
    """)
    project.snapshot("update").expect(1, "a check under Hypothesis's @given", "1 failed, 1 passed")
    assert recorded_tests(project) == {"test_beside"}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="only a forked process can inherit the fixture")
def test_a_check_in_a_child_process_is_refused(project):
    project.test("""
        import multiprocessing

        def test_it(snapshot):
            child = multiprocessing.get_context("fork").Process(target=snapshot.check, args=[1])
            child.start()
            child.join()
            assert child.exitcode == 0
    """)
    result = project.pytest()
    assert result.code == 1 and "a check in a child process cannot fail the test" in result.output


def test_a_test_that_counts_or_closes_the_open_files_of_hdf5_meets_no_store(project):
    project.test("""
        import h5py

        def drifted(size):
            return np.linspace(1, 2, size) * float(os.environ.get("FACTOR", 1))

        def test_it(snapshot):
            for size in (5, 6):
                snapshot.check(drifted(size))
                assert h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE) == []

            def run():
                for size in (7, 8):
                    snapshot.tap(drifted(size), f"step{size}")
                    for file in h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE):
                        h5py.File(file).close()

            snapshot.trace(run)
    """)
    project.update()
    project.pytest(FACTOR=1 + 1e-14).expect(0, "3 passed")
    assert "damaged" not in project.pytest(FACTOR=2).expect(1, "scaled by 2").output
