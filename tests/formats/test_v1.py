"""Format version 1 is frozen. The files in v1/ were written once, and every release must go on reading them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from snapshot.errors import StoreError
from snapshot.store.model import all_stores
from snapshot.store.reader import Store
from support.stores import assert_rewritten_whole

V1 = Path(__file__).with_name("v1")
RECORDED = "cuda-sm90-h100"


@pytest.fixture
def project(project):
    shutil.copy(V1 / "suite.py", project.root / "test_suite.py")
    shutil.copytree(V1 / "goldens", project.root / "goldens")
    return project


def test_the_goldens_are_the_suites_values_bit_for_bit(project):
    """The run shows that the digests are those of the values, and `verify` that they are those of the data."""
    project.configure("[[tool.snapshot.tolerance]]\nexact = true")
    project.pytest(hardware=RECORDED).expect(0, "6 passed", "42 passed")
    project.snapshot("verify").expect(0, "verified 42 goldens")


def test_the_pending_values_can_be_accepted(project):
    project.pytest(N=2, hardware=RECORDED).expect(1, "2 failed", "3 of 4 elements")
    project.snapshot("accept", V1 / "pending").expect(0, "2 added, 2 changed")
    project.pytest(N=2, hardware=RECORDED).expect(0, "6 passed")
    project.snapshot("verify").expect(0, "verified 44 goldens")


def test_the_calibrated_tolerance_holds(project):
    project.pytest(NOISE=1e-3, hardware="cuda-sm80-a100").expect(0, "6 passed")
    project.pytest(NOISE=0.1, hardware="cuda-sm80-a100").expect(1, "1 failed", "tolerances.toml")


def test_rewriting_the_store_changes_no_golden():
    """Else a new HDF5 or numpy would show up as changes in users' repositories."""
    (path,) = all_stores(V1 / "goldens")
    assert_rewritten_whole(path)


def test_x87_numbers_are_read_or_refused_by_name():
    (path,) = all_stores(V1 / "x87")
    with Store.open(path) as store:
        if np.finfo(np.longdouble).nmant == 63:
            _, real, imaginary = store.goldens()[0].value.leaves
            assert (real.array(), imaginary.array()) == (np.longdouble(1) / 3, np.clongdouble(1j) / 3)
        else:
            with pytest.raises(StoreError, match="float80, which this machine lacks"):
                store.goldens()[0].value.leaves[1].array()
