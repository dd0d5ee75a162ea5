"""Format 1 kept only the numbers of tables, quantities and the like. Such goldens fail, and say what is new."""

import shutil
from pathlib import Path

import pytest

from support.optional import require

require("pandas", "polars", "pint", "astropy", "xarray")

BARE = Path(__file__).with_name("v1_bare")
RECORDED = "cuda-sm90-h100"
ADVICE = "`snapshot update` records what is new"


@pytest.fixture
def project(project):
    shutil.copy(BARE / "suite.py", project.root / "test_suite.py")
    shutil.copytree(BARE / "goldens" / "test_suite", project.root / "goldens" / "test_suite")
    return project


@pytest.mark.parametrize(
    ("name", "lacks"),
    [
        ("frame", "@index, the names lo, m, id"),
        ("columns", "@name, @index, @index_names"),
        ("pint", "@unit"),
        ("xarray", "@dims, @coords"),
        ("ordered", "the order of its keys, @name"),
    ],
)
def test_a_failure_says_whether_the_numbers_match_and_what_is_new(project, name, lacks):
    test = f"test_suite.py::test_value[{name}]"
    project.pytest(test, hardware=RECORDED).expect(1, f"the numbers match; the golden lacks {lacks}", ADVICE)
    project.pytest(test, N=2, hardware=RECORDED).expect(1, f"the numbers differ too; the golden lacks {lacks}")


def test_numbers_that_cannot_be_lined_up_are_not_said_to_match(project):
    result = project.pytest("-k", "polars or astropy", hardware=RECORDED).expect(1, "2 failed")
    assert "not all of the numbers could be compared" in result.output and "numbers match" not in result.output


def test_an_update_records_the_rest(project):
    before = project.files()
    project.update("-k", "plain", hardware=RECORDED).expect(0, "1 passed")
    assert project.files() == before
    project.update(hardware=RECORDED).expect(0, "9 changed")
    project.pytest(hardware=RECORDED).expect(0, "10 passed")
    project.pytest(UNIT="km", hardware=RECORDED).expect(1, "7 failed", "3 passed")
    project.snapshot("verify").expect(0)


def test_a_golden_still_says_so_once_its_store_has_been_rewritten(project):
    project.snapshot("accept", BARE / "pending").expect(0, "2 changed")
    project.pytest("-k", "frame or pint", N=2, hardware=RECORDED).expect(1, "2 failed", "the numbers match", ADVICE)


def test_a_review_compares_the_numbers(project):
    project.pytest("-k", "frame or pint", N=2, hardware=RECORDED).expect(1)
    project.pytest("-k", "xarray or ordered", hardware=RECORDED).expect(1)
    said = ("6 of 9 elements", "6 of 6 elements", "the numbers differ too", "the numbers match; the golden lacks @dims")
    project.snapshot("diff", "--pending").expect(0, *said)
    for form in ("html", "markdown", "json"):
        project.snapshot("diff", "--pending", "--format", form, "--output", f"report.{form}").expect(0)
    assert "the numbers match" in (project.root / "report.html").read_text("utf-8")


def test_an_old_calibration_holds_for_the_numbers(project):
    chosen = ("-k", "calibrated")
    project.pytest(*chosen, NOISE=1e-3, hardware="cuda-sm80-a100").expect(1, "the numbers match")
    project.pytest(*chosen, NOISE=0.1, hardware="cuda-sm80-a100").expect(1, "numbers differ too", "tolerances.toml")
