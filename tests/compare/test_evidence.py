"""The default weighs the whole array. Each case has noise that passes, and a change that fails with and without it."""

import json

import ml_dtypes
import numpy as np
import pytest

from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.values.steps import Step, placed, trace_of
from support.values import passes, report, value

f16, f32, bf16 = np.float16, np.float32, ml_dtypes.bfloat16
RNG = np.random.default_rng(0)
WAVE = np.sin(np.linspace(0, 20, 200))


def one_ulp(array):
    return np.where(array == 0, array, np.nextafter(array, array.dtype.type(np.inf)))


def put(index, numbers):
    def change(array):
        result = array.copy()
        result[index] = numbers(array[index]) if callable(numbers) else numbers
        return result

    return change


def as_step(golden, actual):
    sides = (
        [placed(Step("x"), value(one).leaves), placed(Step("result"), value(None).leaves)] for one in (golden, actual)
    )
    return compare(*map(trace_of, sides), Policy()).passed


def boxes(count):
    return f16(RNG.uniform(0.6, 1, (count, 5)) * [1280, 720, 1280, 720, 0.4])


LARGE_THEN_SMALL = f32(RNG.normal(size=10_000) * np.repeat([1, 1e-6], [6000, 4000]))
SHUFFLED = RNG.permutation(LARGE_THEN_SMALL * np.repeat(f32([1, 0.1]), [6000, 4000]))
MASKED = f32(RNG.uniform(1, 2, (40, 3)) * [1e4, 1e4, 1e-3])
MASKED[::4, 2] = -1e9
SOFTMAX = f32(np.exp(5 * RNG.normal(size=500)))
SOFTMAX /= SOFTMAX.sum()
CASES = {
    "scores beside seven boxes": (boxes(7), put(np.s_[:, 4], 0)),
    "scores beside a hundred boxes": (boxes(100), put(np.s_[:, 4], 0)),
    "one score": (boxes(100), put((3, 4), 0)),
    "small after large": (LARGE_THEN_SMALL, put(np.s_[6000:], 0)),
    "small after large, reversed": (LARGE_THEN_SMALL, put(np.s_[6000:], np.flip)),
    "small among large": (SHUFFLED, put(np.abs(SHUFFLED) < 1e-6, np.negative)),
    "a p-value": (np.array([2.0, 150.0, 0.99, 1e-80, 1.3]), put(3, 1e-13)),
    "a p-value that stays tiny": (np.array([2.0, 150.0, 0.99, 1e-80, 1.3]), put(3, 1e-60)),
    "the smallest probability": (SOFTMAX, put(SOFTMAX.argmin(), 0)),
    "the last of four probabilities": (f32([0.5, 0.3, 0.2, 1e-9]), put(3, 0)),
    "one cell of a small column by 10%": (MASKED, put((1, 2), lambda cell: 1.1 * cell)),
    "a small number beside huge ones by 20%": (np.array([2.5e9, 1.3e8, 0.0012]), put(2, 0.00145)),
    "timestamps, reversed": (1.7e9 + np.arange(100) / 1000, np.flip),
    "timestamps, late by one": (1.7e9 + np.arange(100) / 10, put(np.s_[:], lambda times: times + 0.1)),
    "one element of a field on an offset": (f32(101325 + 2 * WAVE), put(14, lambda one: one - 2.5)),
    "a zero among masks": (f32([0, -999, -999]), put(0, 0.03)),
    "a small column with a mask": (MASKED, put(np.s_[:, 2], lambda column: np.where(column > 0, 0, column))),
    "that column by 2%": (MASKED, put(np.s_[:, 2], lambda column: np.where(column > 0, 1.02 * column, column))),
    "a field on an offset": (f32(101325 + 2 * WAVE), put(np.s_[:], 101325)),
    "that field, raised": (f32(101325 + 2 * WAVE), put(np.s_[:], lambda field: field + 2)),
    "that field in a column": (f32([101325 + 2 * WAVE, 5e4 * (2 + WAVE)]).T, put(np.s_[:, 0], 101325)),
}


# The control is in this test: one ULP of noise passes.
@pytest.mark.parametrize("judged", [passes, as_step])
@pytest.mark.parametrize("case", CASES)
def test_noise_passes_and_a_change_within_the_plain_bound_fails(case, judged):
    golden, change = CASES[case]
    noisy = np.where(golden == -1e9, golden, one_ulp(golden)) if golden.dtype == f32 else one_ulp(golden)
    assert judged(golden, noisy)
    assert not judged(golden, change(golden))
    assert not judged(golden, change(noisy))


def test_residue_passes_only_where_other_numbers_moved_too():
    golden = f32([-1.3, 2.7, 3e-7, 0.8, -4.1, 1.9])
    assert passes(golden, put(2, -1e-7)(one_ulp(golden)))
    assert not passes(golden, put(2, 0)(golden))


def test_a_tolerance_of_the_users_means_what_it_says():
    golden, change = CASES["scores beside seven boxes"]
    assert passes(golden, change(golden), atol=0.5)


def test_each_failure_says_why():
    words = {
        "the smallest probability": "a small number moved too far for its size",
        "scores beside a hundred boxes": "[:, 4] reaches only 0.39",
        "that field in a column": "[:, 0] varies by only 4 near 101327",
    }
    for case, said in words.items():
        golden, change = CASES[case]
        assert said in report(golden, change(golden))


@pytest.mark.parametrize(("dtype", "first"), [(np.float64, 10**14), (np.float64, 10**7), (f32, 10**6)])
def test_whole_numbers_are_ids(dtype, first):
    ids = np.array([first, np.nan, first + 8], dtype)
    assert "whole numbers count as ids" in report(ids, put(0, first + 20)(ids))
    assert not passes(ids, put(0, first + 1)(ids))
    assert passes(ids, one_ulp(ids))


def test_numbers_that_are_whole_for_lack_of_bits_are_no_ids():
    large = f32(RNG.uniform(1e9, 2e9, 20))
    assert passes(large, large * f32(1 + 1e-6))
    assert not passes(large, large * f32(1 + 1e-3))


def test_python_floats_from_float32_count_as_that():
    losses = f32(RNG.uniform(1, 3, 20))
    assert passes(losses.tolist(), one_ulp(losses).tolist())
    assert not passes(losses.tolist(), (losses * f32(1.001)).tolist())
    assert 'pass dtype="float32"' in report(losses.mean(dtype=float), one_ulp(losses).mean(dtype=float))


@pytest.mark.parametrize(("golden", "actual"), [(100_000.0, 100_002.5), (19_999.5, 20_000.0), (80_000.25, 80_002.25)])
def test_round_python_floats_never_were_float32(golden, actual):
    assert not passes(golden, actual)
    assert passes(golden, golden * (1 + 1e-12))


def test_the_padding_of_a_convolution_by_fft_is_residue():
    signal, window = np.r_[RNG.normal(size=300), np.zeros(60)], RNG.normal(size=20)
    golden, other = (np.fft.irfft(np.fft.rfft(signal, n) * np.fft.rfft(window, n))[:379] for n in (384, 512))
    assert passes(golden, other) and as_step(golden, other)
    assert not passes(golden, put(np.s_[330:], 1e-12)(other))


@pytest.mark.parametrize("dtype", [f32, f16, bf16])
def test_the_tail_of_gelu_may_saturate_sooner(dtype):
    x = f32(2 * RNG.normal(size=(64, 256)))
    inner = f32(0.8) * (x + f32(0.045) * x**3)
    one, other = (
        (x * (1 + tanh) / 2).astype(dtype) for tanh in (np.tanh(inner), 1 - 2 / (np.exp(2 * inner.clip(max=40)) + 1))
    )
    assert passes(one, other) and passes(other, one)
    assert not passes(one, put(x < -3, 0)(other))


def test_a_solvers_noise_passes_and_a_trip_through_float32_fails():
    solution = RNG.normal(size=1000)
    assert passes(solution, solution + 1e-11 * RNG.normal(size=1000))
    assert as_step(solution, solution + 1e-11 * RNG.normal(size=1000))
    assert not passes(solution, solution.astype(f32).astype(float))
    assert not as_step(solution, solution.astype(f32).astype(float))


@pytest.mark.parametrize("judged", [passes, as_step])
@pytest.mark.parametrize("dtype", [f16, bf16, f32, np.float64])
def test_one_ulp_passes_among_subnormals_too(dtype, judged):
    tiny = ml_dtypes.finfo(dtype).smallest_subnormal
    for golden in (np.array([0.75, 0.25, 3 * tiny], dtype), np.arange(1, 41).astype(dtype) * tiny):
        assert judged(golden, one_ulp(golden))
        assert not judged(golden, put(0, 0.5)(golden))


def test_nearly_dead_columns_carry_the_noise_of_the_others():
    x, w = f32(RNG.normal(size=(64, 256))), f32(RNG.normal(size=(256, 4096)))
    golden, reordered = (np.maximum(x[:, order] @ w[order] - 40, 0) for order in (np.arange(256), RNG.permutation(256)))
    assert not np.array_equal(golden, reordered) and passes(golden, reordered)
    column = np.where(golden.any(axis=0), golden.max(axis=0), np.inf).argmin()
    assert not passes(golden, put(np.s_[:, column], 0)(reordered))


def residues(order):
    rng = np.random.default_rng(1)
    q, x = f32(np.linalg.qr(rng.normal(size=(32, 32)))[0]), f32(rng.normal(size=32))
    normalised = (x - x.mean()) / x.std()
    return {
        "q.T @ q": q[order].T @ q[order],
        "residual": q[:, order] @ (x @ q)[order] - x,
        "mean": normalised[order].cumsum()[-1],
    }


@pytest.mark.parametrize("name", ["residual", "mean"])
def test_pure_residue_is_named_with_an_atol_that_passes(name):
    golden, actual = (residues(order)[name] for order in (np.arange(32), np.random.default_rng(2).permutation(32)))
    atol = float(
        report(golden, actual)
        .partition("may be rounding residue of larger numbers; if so, it would pass with atol=")[2]
        .split()[0]
    )
    assert passes(golden, actual, atol=atol)
    assert "residue" not in report(golden, actual + f32(0.01))


@pytest.mark.parametrize("judged", [passes, as_step])
def test_an_array_that_is_mostly_residue_passes_if_its_large_elements_carry_that_noise(judged):
    golden, other = (residues(order)["q.T @ q"] for order in (np.arange(32), np.random.default_rng(2).permutation(32)))
    assert judged(golden, other)
    for change in (put((3, 5), 1e-4), put((3, 3), 1.001), put(~np.eye(32, dtype=bool), 0)):
        assert not judged(golden, change(other))


def test_the_mean_among_a_few_statistics_may_be_residue_of_either_sign():
    for mean, other in ((2e-8, 5e-8), (2e-8, -1e-8), (-2e-8, 3e-8)):
        assert passes(f32([mean, 1.02, 3.1]), f32([other, 1.02, 3.1]))
        assert not passes(f32([mean, 1.02, 3.1]), f32([1e-5, 1.02, 3.1]))


def test_only_a_stated_dtype_loosens_float64(project):
    project.test("""
        MOVED = "MOVED" in os.environ
        VALUES = {"float32": np.arange(5) / 3 + 1.7e9 + 8 * 3600 * MOVED, "bfloat16": 0.9 if MOVED else 0.913}

        @pytest.mark.parametrize("dtype", VALUES)
        def test_parameter(snapshot, dtype):
            snapshot.check(VALUES[dtype])

        def test_stated(snapshot):
            snapshot.check(VALUES["bfloat16"], dtype="bfloat16")
    """)
    project.update()
    project.pytest(MOVED=1).expect(1, "2 failed, 1 passed", "the default for float64")
    project.update("--all", "--pending", MOVED=1)
    changes = json.loads(project.snapshot("diff", "--pending", "--format=json").stdout)
    assert [one["test"] for one in changes if one["within_tolerance"]] == ["test_stated"]
