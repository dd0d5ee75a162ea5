"""No small part of an array hides below the rest."""

from importlib import import_module

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snapshot.compare.tolerance import Calibrated, Policy
from snapshot.compare.verdict import compare
from snapshot.values.statistics import Deviation
from support.optional import require
from support.strategies import quick
from support.values import passes, report, value

RNG = np.random.default_rng(0)


def scaled(array, index, factor):
    result = array.astype(np.float64)
    result[index] *= factor
    return result.astype(array.dtype)


COLUMNS = (RNG.uniform(0.1, 2, (100, 4)) * [1e5, 1e5, 1e5, 1e-4]).astype(np.float32)
BOXES = (RNG.uniform(0.1, 1, (50, 6)) * [600, 600, 600, 600, 1, 80]).astype(ml_dtypes.bfloat16)
CROWD = np.float32([1e3, 2e3, 3e3, *[1e-3] * 9997])
CASES = {
    "[:, 3] reaches only 0.000": (COLUMNS, scaled(COLUMNS, np.s_[:, 3], 0)),
    "[:, 4] reaches only": (BOXES, scaled(BOXES, np.s_[:, 4], 0.2)),
    "the array reaches only 0.001": (CROWD, scaled(CROWD, np.s_[3:], 0)),
}


@pytest.mark.parametrize("words", CASES)
def test_a_small_part_fails_and_is_named_also_after_calibration(words):
    golden, actual = CASES[words]
    assert words in report(golden, actual)
    calibrated = Policy(calibration=lambda _: Calibrated("", Deviation(0.02, 0.01)))
    assert not compare(value(golden), value(actual), calibrated).passed


@pytest.mark.parametrize(
    ("module", "made"),
    [
        ("scipy.sparse", lambda library, array: library.csr_array(array)),
        ("polars", lambda library, array: library.DataFrame({"boxes": array})),
        ("pyarrow", lambda library, array: library.array(list(array))),
    ],
)
@pytest.mark.parametrize("factor", [0, 2])
def test_a_small_column_does_not_hide_among_sparse_entries_or_lists(module, made, factor):
    require(module.partition(".")[0])
    golden, changed, noisy = (
        made(import_module(module), array)
        for array in (COLUMNS, scaled(COLUMNS, np.s_[:, 3], factor), scaled(COLUMNS, np.s_[:], 1 + 1e-6))
    )
    assert "[:, 3] reaches only 0.000" in report(golden, changed)
    assert passes(golden, noisy)


def test_a_sparse_row_of_a_few_entries_may_be_residue():
    require("scipy")
    sparse = import_module("scipy.sparse")
    golden, noisy = (np.sqrt(np.arange(1.0, 21.0)) * factor for factor in (1, 1 + 1e-15))
    assert passes(sparse.diags([*golden, 1e-16]), sparse.diags([*noisy, -3e-16]))
    assert not passes(sparse.diags([*golden, 1e-16]), sparse.diags([*noisy, 1e-12]))


def test_a_float32_golden_does_not_excuse_a_small_part():
    twin = value(BOXES.astype(np.float32) * (1 + RNG.normal(0, 0.01, BOXES.shape)).astype(np.float32)).leaves[0]
    policy = Policy(dtype="bfloat16", float32_leaf=lambda _: twin)
    assert not compare(value(BOXES), value(scaled(BOXES, np.s_[:, 4], 0.2)), policy).passed


def test_residue_fails_with_the_atol_that_passes():
    golden = RNG.normal(size=(10, 10))
    golden[4] *= 1e-16
    actual = scaled(golden, 4, -1)
    text = report(golden, actual)
    assert "[4, :] reaches only" in text and "rounding residue" in text
    assert passes(golden, actual, atol=float(text.partition("would pass with atol=")[2].split()[0]))


@quick(100)
@given(st.data())
def test_a_small_row_column_or_run_is_held_to_its_own_size_across_blocks(data):
    shapes = [(64,), (9, 3), (3, 9), (3, 4, 9), (3, 1, 8, 5), (11, 7001), (40001, 3), (3, 5, 2500), (70_001,)]
    shape = data.draw(st.sampled_from(shapes))
    rng = np.random.default_rng(data.draw(st.integers(0, 999)))
    golden = rng.uniform(1, 2, shape).astype(np.float32)
    axis = data.draw(st.sampled_from([axis for axis, size in enumerate(shape) if size > 1]))
    width = 16 if len(shape) == 1 else 1
    first = data.draw(st.integers(0, shape[axis] - width))
    small = (slice(None),) * axis + (slice(first, first + width),)
    golden[small] *= 1e-4
    assert passes(golden, scaled(golden, small, 1 + 2e-5))
    assert not passes(golden, scaled(golden, small, 1 + 2e-4))
    # Once the large elements move as far, a little of its own size is noise, and half of it is not.
    noisy = golden * rng.uniform(1 - 4e-7, 1 + 4e-7, shape).astype(np.float32)
    assert passes(golden, scaled(noisy, small, 1 + 2e-4))
    assert not passes(golden, scaled(noisy, small, 1.5))
