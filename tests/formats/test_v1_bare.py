"""Format 1 kept only the numbers of tables, quantities and the like. Such goldens still pass on those numbers."""

import shutil
from pathlib import Path

import pytest

from support.optional import require

require("pandas", "polars", "pint", "astropy", "xarray")

BARE = Path(__file__).with_name("v1_bare")
RECORDED = "cuda-sm90-h100"
NOTE = "hold only the numbers of their values; `snapshot update --all` adds the labels, units and order"


@pytest.fixture
def project(project):
    shutil.copy(BARE / "suite.py", project.root / "test_suite.py")
    shutil.copytree(BARE / "goldens" / "test_suite", project.root / "goldens" / "test_suite")
    return project


def test_they_pass_on_their_numbers_until_update_all_adds_the_rest(project):
    before = project.files()
    project.update(UNIT="km", hardware=RECORDED).expect(0, "10 passed", f"8 goldens {NOTE}", "no golden changed")
    assert project.files() == before
    project.pytest(N=2, hardware=RECORDED).expect(1, "9 failed", "6 of 9 elements")
    project.update("--all", hardware=RECORDED)
    result = project.pytest(UNIT="km", hardware=RECORDED).expect(1, "7 failed", "3 passed")
    assert NOTE not in result.output


def test_old_pending_values_and_calibrations_hold(project):
    chosen = ("-k", "frame or pint or calibrated")
    project.snapshot("accept", BARE / "pending").expect(0, "2 changed")
    project.pytest(*chosen, N=2, NOISE=1e-3, hardware="cuda-sm80-a100").expect(0, f"3 goldens {NOTE}")
    project.pytest(*chosen, NOISE=0.1, hardware="cuda-sm80-a100").expect(1, "3 failed", "tolerances.toml")


def test_a_review_compares_the_numbers(project):
    project.pytest("-k", "frame or pint", N=2, hardware=RECORDED).expect(1)
    project.snapshot("diff", "--pending").expect(0, "6 of 9 elements", "6 of 6 elements")


def test_they_can_be_calibrated(project):
    (project.root / "goldens" / "test_suite" / "tolerances.toml").unlink()
    test = "test_suite.py::test_calibrated"
    project.snapshot("calibrate", test, "--env", "NOISE=1e-3", hardware=RECORDED).expect(0)
    project.pytest(test, NOISE=1e-3, hardware="cuda-sm80-a100").expect(0)
