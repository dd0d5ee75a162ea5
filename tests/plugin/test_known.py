"""`[[tool.snapshot.known]]`: a second back end's divergences, in place of a skip list."""

import shutil

import pytest

from support.forked import CAN_FORK, Forked
from support.optional import require
from support.scratch import Scratch

CPU, XPU = "cpu-x86_64-avx2", "xpu-max-1550"
SOURCE = """
    from snapshot import matrix

    def out(name, dtype="float32"):
        return np.array([1, 2 + (name in os.environ.get("WRONG", "").split())], dtype)

    @matrix(dtype=["float16", "float32"])
    def test_fft(snapshot, dtype):
        snapshot.check({"real": out("real", dtype), "imag": out("imag", dtype)}, name="spectrum")
        snapshot.check(out("power", dtype), name="power")
        assert "CRASH" not in os.environ

    def test_add(snapshot):
        snapshot.check(out("sum"), name="spectrum")
"""
REASON = "driver rounds towards zero"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = (Forked if CAN_FORK else Scratch)(tmp_path_factory.mktemp("known"))
    project.test(SOURCE)
    project.update(hardware=CPU)
    return project.root


@pytest.fixture
def project(recorded, project):
    shutil.copytree(recorded, project.root, dirs_exist_ok=True)
    declare(project, 'name = "spectrum"')
    return project


def declare(project, selector, fallback='xpu = "cpu"'):
    project.configure(f"""
        fallback = {{ {fallback} }}

        [[tool.snapshot.known]]
        test = "*test_fft*"
        hardware = "xpu-*"
        reason = "{REASON}"
        {selector}
    """)


def test_a_mismatch_is_an_xfail_and_is_never_recorded(project):
    before = project.files()

    result = project.pytest("-rx", hardware=XPU, WRONG="real").expect(0, "1 passed, 2 xfailed", REASON)
    project.update(hardware=XPU, WRONG="real").expect(0, "2 xfailed")

    result.expect(0, "2 known to diverge", f"borrowed from {CPU}")
    assert "stale" not in result.output
    assert project.pending() == []
    assert project.files() == before


def test_update_all_records_everything_else(project):
    project.update("--all", hardware=XPU, WRONG="real power")

    own = {(one["test"], one["name"]) for one in project.listed() if one["hardware"] == XPU}
    assert own == {("test_fft", "power"), ("test_add", "spectrum")}


@pytest.mark.parametrize("workers", [[], ["-n", "1"]], ids=["serial", "xdist"])
def test_a_match_is_stale(project, workers):
    if workers:
        require("xdist")
        project.plugins.append("xdist")

    result = project.pytest(*workers, hardware=XPU).expect(0, "3 passed")

    stale = [line for line in result.output.splitlines() if line.startswith("stale")]
    assert stale and all("known 1" in line and "test_fft" in line for line in stale)


def test_it_covers_no_other_hardware(project):
    result = project.pytest(hardware=CPU, WRONG="real").expect(1, "2 failed, 1 passed")

    assert "stale" not in result.output


def test_it_covers_no_other_name_or_test(project):
    project.pytest(hardware=XPU, WRONG="real power sum").expect(1, "3 failed")

    left = {(value.golden.key.test, value.golden.key.name) for value in project.pending()}
    assert left == {("test_fft", "power"), ("test_add", "spectrum")}


def test_it_covers_no_other_dtype_or_leaf(project):
    declare(project, 'dtype = "float16"\npath = "imag"')

    result = project.pytest("-rfx", hardware=XPU, WRONG="imag").expect(1, "1 failed, 1 passed, 1 xfailed")
    result.expect(1, "XFAIL test_it.py::test_fft[float16]")
    project.pytest(hardware=XPU, WRONG="imag real").expect(1, "2 failed, 1 passed")


@pytest.mark.parametrize("wrong", ["real", ""])
def test_a_test_that_fails_otherwise_is_neither_excused_nor_stale(project, wrong):
    result = project.pytest(hardware=XPU, WRONG=wrong, CRASH=1).expect(1, "2 failed, 1 passed")

    assert "stale" not in result.output


def test_it_does_not_excuse_a_missing_golden(project):
    declare(project, 'name = "spectrum"', fallback="")

    project.snapshot("update", hardware=XPU).expect(1, "2 failed", "is missing", "is never recorded")

    assert {one["test"] for one in project.listed() if one["hardware"] == XPU} == {"test_add"}


def test_it_needs_a_reason(project):
    project.configure('[[tool.snapshot.known]]\ntest = "*"')

    project.pytest().expect(4, "[[tool.snapshot.known]] number 1", "reason")
