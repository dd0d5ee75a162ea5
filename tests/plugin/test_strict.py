"""A golden that a passing test no longer uses is reported, and under `strict` it fails the test."""

import re

import pytest

from support.commands import recorded

CPU, ARM = "cpu-x86_64-avx2", "cpu-arm64"
TESTS = """
OLD = "OLD" in os.environ

def test_dropped(snapshot):
    snapshot.check(1, name="kept")
    if OLD:
        snapshot.check(2, name="dropped")

if OLD:
    def test_no_fixture(snapshot):
        snapshot.check(1, name="out")
else:
    def test_no_fixture():
        pass

@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_dtypes(snapshot, dtype):
    if OLD or dtype == "float32":
        snapshot.check(np.ones(2, dtype), name="out")

def test_anywhere(snapshot):
    if OLD:
        snapshot.check("text", name="out", hardware="any")

@pytest.fixture
def checks_last(snapshot):
    yield
    snapshot.check(1, name="last")

def test_teardown(checks_last):
    pass

def test_late_fixture(request):
    request.getfixturevalue("snapshot").check(1)

def test_skipped(snapshot):
    if not OLD:
        pytest.skip()
    snapshot.check(1)

def test_reference(snapshot):
    snapshot.check(1, name="one")

@pytest.mark.golden(id="test_reference")
def test_sharing(snapshot):
    snapshot.check(2, name="two")
"""
UNUSED = [
    "test_anywhere out on any",
    f"test_dropped dropped on {CPU}",
    f"test_dtypes out [float64] on {CPU}",
    f"test_no_fixture out on {CPU}",
]


@pytest.fixture
def dropped(project):
    project.test(TESTS)
    project.update(OLD=1, hardware=CPU)
    return project


def reported(result):
    return sorted(re.findall(r"^  test_it.py::(.*)$", result.output.partition("without using")[2], re.M))


def test_they_are_reported_in_every_run_of_their_test(dropped):
    dropped.plugins = ["xdist"]
    assert reported(dropped.pytest("-n1", hardware=ARM).expect(0)) == UNUSED
    assert reported(dropped.pytest("test_it.py::test_dropped", hardware=CPU).expect(0)) == UNUSED[1:2]
    assert reported(dropped.pytest("--goldens-strict", OLD=1, hardware=CPU).expect(0)) == []


def test_strict_fails_their_tests_but_neither_an_update_nor_prune(dropped):
    dropped.pytest("--goldens-strict", hardware=CPU).expect(1, "4 failed, 5 passed", *UNUSED)
    dropped.configure("strict = true")
    dropped.plugins = ["rerunfailures"]
    retried = dropped.pytest("-k", "dropped or no_fixture", "--reruns=1", hardware=CPU)
    retried.expect(1, "2 failed", "2 rerun", "snapshot prune")
    assert reported(dropped.update(hardware=CPU)) == UNUSED
    before = len(recorded(dropped))
    dropped.snapshot("prune", "--yes", "--hardware", CPU, "--hardware", "any", hardware=CPU).expect(0)
    assert len(recorded(dropped)) == before - len(UNUSED)
    dropped.pytest(hardware=CPU).expect(0)


def test_strict_waits_for_checks_in_teardown(project):
    project.test("""
        @pytest.fixture
        def checks_last(snapshot):
            yield
            snapshot.check(1, name=os.environ["NAME"])

        def test_it(checks_last):
            pass
    """)
    project.update(NAME="old")
    project.update(NAME="new")
    project.pytest("--goldens-strict", NAME="new").expect(1, "1 error", "test_it old on")
