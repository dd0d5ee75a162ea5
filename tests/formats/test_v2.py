"""Format version 2 is frozen. The files in v2/ were written once, and every release must go on reading them."""

import shutil
from pathlib import Path

import h5py
import pytest

from snapshot.store.model import all_stores
from support.commands import command
from support.optional import require
from support.repository import start
from support.stores import assert_identical, assert_rewritten_whole

V2 = Path(__file__).with_name("v2")
RECORDED = "cuda-sm90-h100+linux"


@pytest.fixture
def project(project):
    shutil.copy(V2 / "suite.py", project.root / "test_suite.py")
    shutil.copytree(V2 / "goldens", project.root / "goldens")
    return project


def test_the_goldens_are_the_suites_values_bit_for_bit(project):
    command(project, "verify").expect(0, "verified 7 goldens")
    assert_identical(project, RECORDED, "not libraries", 5)


@pytest.mark.slow
def test_so_are_those_of_other_libraries(project):
    require("pandas", "pint", "scipy", "xarray", "PIL")
    assert_identical(project, RECORDED, "libraries", 1)


def test_the_pending_value_remembers_its_code_and_can_be_accepted(project):
    (path,) = (V2 / "pending").rglob("*.h5")
    with h5py.File(path) as file:
        assert file.attrs["format_version"] == 2
    start(project)
    project.write("test_suite.py", (V2 / "suite.py").read_text() + "# An edit.\n")
    project.git("add", "test_suite.py").expect(0)
    command(project, "accept", V2 / "pending").expect(1, "test_suite.py")
    command(project, "accept", "--force", V2 / "pending").expect(0, "1 changed")
    project.pytest("-k", "trace", N=2, hardware=RECORDED).expect(0)


def test_rewriting_a_store_changes_no_golden():
    for path in all_stores(V2 / "goldens"):
        assert_rewritten_whole(path)
