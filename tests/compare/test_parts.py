"""No small part of an array hides below the rest."""

from importlib import import_module

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snapshot.compare.tolerance import Calibrated, Policy
from snapshot.compare.verdict import compare
from snapshot.values.deviation import Deviation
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
    "half of the array is no larger than 0.001": (CROWD, scaled(CROWD, np.s_[3:], 0)),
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
    assert passes(*(sparse.diags([*np.arange(1.0, 21.0), residue]) for residue in (1e-17, -3e-17)))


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


@quick(150)
@given(st.data())
def test_the_verdict_is_that_of_the_rule_written_out(data):
    shape = data.draw(
        st.sampled_from([(30,), (9, 3), (2, 9), (3, 4, 9), (2, 1, 8, 5), (11, 7001), (40001, 2), (3, 5, 2500)])
    )
    rng = np.random.default_rng(data.draw(st.integers(0, 999)))
    golden = rng.uniform(1, 2, shape)
    index = tuple(data.draw(st.integers(0, size - 1)) for size in shape)
    small = tuple(at if data.draw(st.booleans()) else slice(None) for at in index)
    golden[small] *= 1e-4
    holders = [np.take(golden, at, axis) for axis, at in enumerate(index)] + [golden[index[:-1]]] * (len(shape) > 2)
    cap = min([np.median(golden), *(part.max() for part in holders if np.size(part) >= 8)])
    for factor, expected in ((0.4, True), (2.5, False)):
        actual = golden.copy()
        actual[index] += factor * 1024 * np.finfo(float).eps * (golden[index] + cap)
        if 0.4 < np.mean(golden < 1) < 0.6:  # The median could be on either side.
            return
        assert passes(golden, actual) == expected
