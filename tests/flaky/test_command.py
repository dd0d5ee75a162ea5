"""`snapshot flaky` through real processes. The search itself is tested in test_search.py."""

import os
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest

from support.optional import require


def test_it_names_a_planted_polluter_among_30_tests_and_changes_nothing(project):
    project.test("""
        def innocent(snapshot):
            snapshot.check(snapshot.rng.random(3))

        def polluter():
            np.random.seed(7)

        def victim(snapshot):
            snapshot.check(np.arange(3.0), name="steady")
            snapshot.check(np.random.random(3), name="drawn")

        @pytest.mark.parametrize("number", range(30))
        def test_a(snapshot, number):
            polluter() if number == 11 else (victim if number == 23 else innocent)(snapshot)
    """)
    project.write("conftest.py", "import numpy\nnumpy.random.seed(0)")
    project.update()
    project.pytest("-k", "23").expect(1)
    folders = "goldens", "goldens-pending", ".pytest_cache"
    before = [project.files(folder) for folder in folders]
    assert all(before)

    result = project.snapshot("flaky", "..", cwd="goldens")

    result.expect(1, "order-dependent: test_it.py::test_a[23] drawn\n", "3 of 3 elements")
    result.expect(1, "it passes only after test_it.py::test_a[11], which leaves numpy's global generator changed")
    result.expect(1, "30 tests in ", "29 goldens stable, 0 nondeterministic, 1 order-dependent")
    assert result.stderr == ""
    assert [project.files(folder) for folder in folders] == before
    command = shlex.split(result.stdout.partition("to see it: pytest ")[2].splitlines()[0])
    project.pytest(*command, cwd="goldens").expect(0, "2 passed")


def test_noise_is_judged_by_the_tolerance_of_its_test(project):
    project.configure("""
        [[tool.snapshot.tolerance]]
        name = "by_rule"
        setup = "other"
        atol = 2
    """)
    project.test("""
        def test_a(snapshot):
            for name, options in {"by_call": {"atol": 2}, "by_rule": {}, "wild\\x1b[2J": {}}.items():
                snapshot.check(np.random.default_rng().random(3), name=name, **options)
            snapshot.check("same", name="text")
    """)
    project.update(hardware="cuda-sm80-a100")

    borrowing = project.snapshot("flaky", hardware="cuda-sm90-h100")
    borrowing.expect(1, r"nondeterministic: test_it.py::test_a wild\x1b[2J", "moved within atol=2 (")
    borrowing.expect(1, "stable, but not bit for bit: test_it.py::test_a by_call")
    borrowing.expect(1, "3 goldens stable (2 not bit for bit), 1 nondeterministic, 0 order-dependent")
    project.snapshot("flaky", hardware="cuda-sm80-a100").expect(1, "nondeterministic: test_it.py::test_a by_rule")


def test_calibrated_noise_is_within_tolerance(project):
    project.test("""
        def test_a(snapshot):
            noise = np.random.default_rng().uniform(-1e-4, 1e-4, 10_000)
            snapshot.check(1 + noise)
    """)
    project.update()
    project.snapshot("flaky").expect(1, "1 nondeterministic")
    project.snapshot("calibrate", "--env", "AGAIN=1").expect(0)

    project.snapshot("flaky").expect(0, "1 golden stable (1 not bit for bit)", "tolerances.toml")


def test_a_test_that_needs_another_despite_options_that_spread_shuffle_and_stop(project):
    require("xdist", "pytest_randomly")
    project.plugins += ["xdist", "randomly"]
    project.write("pyproject.toml", '[tool.pytest.ini_options]\naddopts = "-n 2 -x --randomly-seed=5"')
    project.test("""
        def test_needs(snapshot):
            snapshot.check(os.environ["PREPARED"])

        def test_seeded_by_randomly(snapshot):
            snapshot.check(np.random.random(3))

        def test_prepares():
            os.environ["PREPARED"] = "yes"
    """)

    result = project.snapshot("flaky", "--shuffles=0")

    result.expect(1, "order-dependent: test_it.py::test_needs\n", "it failed without that: KeyError: 'PREPARED'")
    result.expect(1, "it passes only after test_it.py::test_prepares, which leaves the environment changed")
    result.expect(1, "1 golden stable, 0 nondeterministic, 1 order-dependent")


def test_polluters_on_both_sides_are_not_missed(project):
    project.test("""
        @pytest.fixture(scope="module", autouse=True)
        def for_all():
            os.environ["FOR_ALL"] = "set"

        def test_before(): np.seterr(over="ignore")
        def test_victim(snapshot): snapshot.check(np.geterr())
        def test_uses_the_fixture(snapshot): snapshot.check(os.environ["FOR_ALL"])
        def test_after(): np.seterr(over="ignore")
    """)

    result = project.snapshot("flaky", "--shuffles=0")

    result.expect(1, "it changes after test_it.py::test_before", "numpy's error handling")
    result.expect(1, "1 golden stable, 0 nondeterministic, 1 order-dependent")


def test_an_import_that_pollutes(project):
    project.test("def test_a(snapshot): snapshot.check(str(np.ones(1) / 3))", "test_a.py")
    project.test("np.set_printoptions(precision=2)\ndef test_b(): pass", "test_b.py")

    project.snapshot("flaky", "--shuffles=0").expect(1, "it changes when test_b.py is imported")


def test_tests_that_never_end_well_are_not_called_stable(project):
    project.test("""
        def test_fails(snapshot):
            snapshot.check(1)
            raise ValueError("always")

        def test_crashes(): os._exit(3)
        def test_fine(snapshot): snapshot.check(1)
        def test_skips(): pytest.skip()
    """)

    result = project.snapshot("flaky", "--shuffles=0")

    result.expect(1, "not judged: test_it.py::test_fails failed in every run: ValueError: always")
    result.expect(1, "test_crashes ended its process in every run: exit code 3", "4 tests (1 skipped)")
    result.expect(1, "1 golden stable, 0 nondeterministic, 0 order-dependent, 1 not compared")


@pytest.mark.parametrize(
    ("source", "argument", "message"),
    [
        ("def test_a(): pass", "-knothing", "pytest found no tests"),
        ("def test_a(): pass", "--no-such-flag", "unrecognized arguments: --no-such-flag"),
        ("def test_a(): pass", "--shuffles=-1", "--shuffles"),
        ("import no_such_module", "-q", "could not collect"),
        ("def test_a(): pytest.skip()", "-q", "every test was skipped"),
    ],
)
def test_nothing_to_study_is_no_success(project, source, argument, message):
    project.test(source)

    project.snapshot("flaky", argument).expect(2, message)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no pseudo-terminals")
def test_a_stable_suite_exits_with_0_and_shows_progress_on_a_terminal(project):
    project.test("def test_a(snapshot): snapshot.check(snapshot.rng.random(3))\ndef test_b(): 1 / 0")
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "snapshot", "flaky", "test_it.py::test_a"]
    environment = project.environment(TERM="xterm")

    with subprocess.Popen(command, cwd=project.root, env=environment, stdout=subprocess.PIPE, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):  # Linux ends it with an error
            while chunk := terminal.read(4096):
                shown += chunk
        printed = process.stdout.read().decode()

    assert process.returncode == 0
    assert printed == "1 test in 2 runs: 1 golden stable, 0 nondeterministic, 0 order-dependent\n"
    assert b"in order, again" in shown
