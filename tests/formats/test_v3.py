"""Format version 3 is frozen. The files in v3/ were written once, and every release must go on reading them."""

import shutil
from pathlib import Path

import h5py
import pytest

from snapshot.store.model import all_stores
from support.commands import command
from support.optional import require
from support.stores import assert_identical, assert_rewritten_whole

V3 = Path(__file__).with_name("v3")
RECORDED = "cuda-sm90-h100"


@pytest.fixture
def project(project):
    shutil.copy(V3 / "suite.py", project.root / "test_suite.py")
    shutil.copytree(V3 / "goldens", project.root / "goldens")
    return project


def test_the_goldens_are_the_suites_values_bit_for_bit(project):
    command(project, "verify").expect(0, "verified 7 goldens")
    assert_identical(project, RECORDED, "not torch", 4)


@pytest.mark.slow
def test_so_is_the_trace_of_a_training_run(project):
    require("torch")
    project.pytest("-k", "torch", hardware=RECORDED, N=2).expect(1, "first differs at state#1")
    assert_identical(project, RECORDED, "torch", 1)


def test_the_pending_sketch_can_be_accepted(project):
    (path,) = (V3 / "pending").rglob("*.h5")
    with h5py.File(path) as file:
        assert file.attrs["format_version"] == 3
    project.pytest("-k", "sketches", N=2, hardware=RECORDED).expect(1, "seen at [100, 100]")
    command(project, "accept", V3 / "pending").expect(0, "1 changed")
    project.pytest("-k", "sketches", N=2, hardware=RECORDED).expect(0)


def test_rewriting_a_store_changes_no_golden():
    for path in all_stores(V3 / "goldens"):
        assert_rewritten_whole(path)
