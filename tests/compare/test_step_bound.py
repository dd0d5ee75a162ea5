"""The default bound of a trace's steps, on made-up noise and bugs."""

import ml_dtypes
import numpy as np
import pytest

from snapshot.compare.explain import explain
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.report.details import Steps
from snapshot.values.statistics import statistics_of
from snapshot.values.steps import Step, placed, trace_of
from support.values import value

EXACT = np.random.default_rng(0).normal(size=20_000)
NOISE = np.random.default_rng(1).normal(size=EXACT.size)
HALVES = [np.float16, ml_dtypes.bfloat16]


def trace(array, precision=""):
    return trace_of(
        [placed(Step("x", None, precision), value(array).leaves), placed(Step("result"), value(None).leaves)]
    )


def failure(golden, actual, precision=""):
    was = trace(golden, precision)
    failures = compare(was, trace(actual), Policy()).failures
    return "\n".join(Steps(was, explain(failures)).first_lines({})) if failures else None


@pytest.mark.parametrize(("dtype", "passes", "fails"), [*((half, 0.7, 1.2) for half in HALVES), (np.float32, 55, 75)])
def test_noise_passes_up_to_the_bound(dtype, passes, fails):
    golden = EXACT.astype(dtype)
    step = float(ml_dtypes.finfo(dtype).eps) * (np.abs(EXACT) + statistics_of(value(golden).leaves[0]).scale) * NOISE
    assert failure(golden, (EXACT + passes * step).astype(dtype)) is None
    assert "RMS error" in failure(golden, (EXACT + fails * step).astype(dtype))


@pytest.mark.parametrize("size", [1, 8, 100, 20_000])
@pytest.mark.parametrize("dtype", [*HALVES, np.float32, np.float64, np.complex64])
def test_two_percent_fails_at_any_size(dtype, size):
    assert failure(EXACT[:size].astype(dtype), (EXACT[:size] * 1.02).astype(dtype))


def test_a_common_factor_fails_below_the_noise():
    golden, actual = (array.astype(ml_dtypes.bfloat16) for array in (EXACT, EXACT * 1.005))
    assert "but it is 1.005 times the golden" in failure(golden, actual)


def test_a_cast_fails_below_the_noise_unless_the_golden_had_it_too():
    golden = EXACT[:500].astype(np.float16)
    cast = golden.astype(np.float32).astype(ml_dtypes.bfloat16).astype(np.float32).astype(np.float16)
    assert "rounded to less than float16" in failure(golden, cast)
    flipped = cast.copy()
    flipped[0] += np.spacing(flipped[0]) * 8
    assert failure(cast, flipped) is None


@pytest.mark.parametrize("dtype", [*HALVES, np.float32])
@pytest.mark.parametrize("wild", [0.0, np.nan, np.inf])
def test_one_wild_element_fails(dtype, wild):
    actual = np.where(np.abs(EXACT) == np.abs(EXACT).max(), wild, EXACT)
    said = "on one side in 1 element" if wild else "1 element outside tolerance"
    assert said in failure(EXACT.astype(dtype), actual.astype(dtype))


def test_a_step_that_holds_wider_floats_goes_by_the_precision_that_its_golden_was_computed_in():
    golden, actual = EXACT.astype(np.float32), (EXACT + 1e-4 * NOISE).astype(np.float32)
    assert failure(golden, actual, "float16") is None
    assert compare(trace(golden), trace(actual, "float16"), Policy()).failures
