import tracemalloc

import ml_dtypes
import numpy as np
import pytest

from snapshot.compare.diagnosis import diagnose
from snapshot.compare.patterns import SMALL_ARRAY
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from support.values import report, value, verdict

SMALL, LARGE = (40, 40), (384, 384)


def normal(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def looks(was, now, **options):
    text = report(was, now, **options)
    assert text, "it passed"
    return text.partition("looks like: ")[2] or None


def put(array, where, numbers):
    changed = array.copy()
    changed[where] = numbers
    return changed


def other(array):
    return normal(array.shape, seed=1).astype(array.dtype)


def shuffled(array):
    return np.random.default_rng(2).permutation(array.reshape(-1)).reshape(array.shape)


BUGS = {
    "transposed, to the order of axes (1, 0)": lambda x: x.T,
    "permuted, the same numbers in another order": shuffled,
    "shifted by one along axis 1, towards the end": lambda x: np.roll(x, 1, axis=1),
    "shifted by one along axis 0, towards the start": lambda x: put(np.roll(x, -1, axis=0), -1, 0),
    "scaled by 0.125": lambda x: x / 8,
    "scaled by -2": lambda x: x * -2,
    "offset by 3": lambda x: x + 3,
    "sign flipped": lambda x: -x,
    "sign flipped in some elements": np.abs,
    "sign flipped in some elements, confined to column 5": lambda x: put(x, np.s_[:, 5], -x[:, 5]),
    "all zeros": np.zeros_like,
    "zeros, confined to the tail, the last 4 columns": lambda x: put(x, np.s_[:, -4:], 0),
    "new NaN in 1 element": lambda x: put(x, (7, 9), np.nan),
    "new NaN in 1 element and new infinity in 2 elements": lambda x: put(
        x, ([1, 20, 30], [2, 9, 33]), [np.nan, np.inf, -np.inf]
    ),
    "new NaN in 8 elements, confined to row 3": lambda x: put(x, np.s_[3, :8], np.nan),
    "confined to row 17": lambda x: put(x, 17, other(x)[17]),
    "confined to column 0": lambda x: put(x, np.s_[:, 0], other(x)[:, 0]),
    "confined to the tail, the last 3 rows": lambda x: put(x, np.s_[-3:], other(x)[-3:]),
    "confined to the tail, the last 7 elements": lambda x: put(x, np.s_[-1, -7:], 9),
}


def test_the_large_shape_is_sampled():
    assert np.prod(SMALL) < SMALL_ARRAY < np.prod(LARGE)


@pytest.mark.parametrize(
    ("shape", "dtype"), [(SMALL, np.float32), (SMALL, np.float64), (SMALL, ml_dtypes.bfloat16), (LARGE, np.float32)]
)
@pytest.mark.parametrize("expected", BUGS)
def test_each_kind_is_named(expected, shape, dtype):
    x = normal(shape).astype(dtype)
    found = looks(x, BUGS[expected](x).astype(dtype))
    assert found == expected


@pytest.mark.parametrize("expected", [name for name in BUGS if name.startswith(("tr", "sh", "sc", "of", "co"))])
def test_a_kind_shows_through_harmless_noise(expected):
    x = normal(SMALL)
    assert looks(x, BUGS[expected](x * (1 + 2e-7 * other(x)))) == expected


@pytest.mark.parametrize("shape", [SMALL, LARGE])
@pytest.mark.parametrize("lower", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.bfloat16, np.float16])
def test_rounding_names_its_precision(lower, shape):
    x = normal(shape)
    expected = f"rounded to a lower precision, that of {np.dtype(lower).name}"
    assert looks(x, x.astype(lower).astype(np.float32)) == expected


def test_truncation_and_single_precision_are_rounding_too():
    x = normal(SMALL) * 1e-6  # float16 would lose most of these
    assert looks(x, (x.view(np.uint32) & 0xFFFFE000).view(np.float32)).endswith("that of TF32")
    wide = np.random.default_rng(0).random(50)
    assert looks(wide, wide.astype(np.float32).astype(np.float64)).endswith("that of float32")


@pytest.mark.parametrize("shape", [(100,), SMALL, LARGE])
def test_noise(shape):
    x = normal(shape)
    assert looks(x, x + 5e-3 * np.sign(other(x))) == "noise everywhere, about 0.005 of the numbers' size"
    assert looks(x, x * (1 + 1e-2 * other(x))).startswith("noise everywhere")


def test_a_product_of_rounded_inputs_is_noise():
    a, b = normal((32, 256)), normal((256, 32), seed=1)
    low_a, low_b = (x.astype(ml_dtypes.bfloat16).astype(np.float32) for x in (a, b))
    assert looks(a @ b, low_a @ low_b) == "noise everywhere, about 0.002 of the numbers' size"


def test_a_factor_near_one_keeps_its_digits():
    x = normal(SMALL).astype(np.float64)
    assert looks(x, x * 1.000002) == "scaled by 1.000002"


@pytest.mark.parametrize("shape", [(2, 3), (1, 5), (300, 500)])
def test_a_swapped_shape_with_the_same_numbers_is_transposed(shape):
    x = normal(shape)
    assert "another shape" in report(x, x.T)
    assert looks(x, x.T) == looks(x, x.T * np.float32(1 + 2e-7)) == "transposed, to the order of axes (1, 0)"
    assert looks(x, other(x).T) is None


def test_other_orders_of_axes():
    x = normal((2, 3, 4, 5))
    assert looks(x, x.transpose(0, 2, 3, 1)) == "transposed, to the order of axes (0, 2, 3, 1)"
    assert looks(x, x.reshape(6, 20)) == "reshaped, the same numbers in the same order"
    assert looks(x[0, 0], x[0, 0].reshape(5, 4)) == "reshaped, the same numbers in the same order"
    heads = normal((2, 4, 4, 3))
    assert looks(heads, heads.swapaxes(1, 2)) == "transposed, to the order of axes (0, 2, 1, 3)"


def test_regions_of_more_axes():
    x = normal((4, 6, 10))
    assert looks(x, put(x, 2, other(x)[2])) == "confined to [2, :, :]"
    assert looks(x, put(x, (1, 3), 5)) == "confined to [1, 3, :]"
    assert looks(x, put(x, np.s_[..., -1], 5)) == "confined to [:, :, 9]"


def test_a_wrong_tail_shows_through_a_softmax():
    weights = np.exp(normal((8, 200)))
    was, now = (x / x.sum(1, keepdims=True) for x in (weights, put(weights, np.s_[:, -1], 5)))
    assert looks(was, now) == "nearly all of the error is in the last column (column 199)"


def test_masks_do_not_hide_a_kind():
    x = np.where(np.tri(40, dtype=bool), normal(SMALL), -np.inf)
    assert looks(x, x.T).startswith("transposed")
    assert looks(x, x * 2) == "scaled by 2"
    assert looks(x, x + 1) == "offset by 1"


def test_integers_booleans_and_complex_numbers():
    tokens = np.array([464, 3290, 318, 257, 922, 2933, 13])
    assert looks(tokens, tokens + 1) == "offset by 1"
    assert looks(tokens, tokens * 3) == "scaled by 3"
    assert looks(tokens, np.append(0, tokens[:-1])).startswith("shifted by one along axis 0")
    assert looks(tokens, np.sort(tokens)).startswith("permuted")
    assert looks(np.tri(5, dtype=bool), np.tri(5, dtype=bool).T).startswith("transposed")
    z = normal(SMALL) + 1j * normal(SMALL, seed=1)
    assert looks(z, z.conj()).startswith("conjugated")
    assert looks(z, z * (1 + 2j)) == "scaled by 1+2j"


UNCLEAR = {
    "unrelated numbers": other,
    "one element": lambda x: put(x, (3, 4), 9),
    "scattered elements": lambda x: put(x, ([3, 11, 30], [4, 25, 17]), 9),
    "scaled and offset": lambda x: 2 * x + 1,
    "another function": lambda x: x + 0.05 * np.tanh(3 * x),
    "an offset for each row": lambda x: x + 0.05 * other(x)[:, :1],
    "an offset for each column": lambda x: x + 0.05 * other(x)[:1],
    "noise in half of it": lambda x: put(x, np.s_[:, :20], (x + 0.05 * other(x))[:, :20]),
    "noise and an outlier": lambda x: put(x + 0.03 * other(x), (13, 17), 50),
    "scaled but for one element": lambda x: put(2 * x, (13, 17), 50),
    "transposed but for one element": lambda x: put(x.T, (13, 17), 50),
    "clipped": lambda x: np.clip(x, -1, 1),
    "a constant": np.ones_like,
}


@pytest.mark.parametrize(("shape", "dtype"), [(SMALL, np.float32), (SMALL, ml_dtypes.bfloat16), (LARGE, np.float32)])
@pytest.mark.parametrize("change", UNCLEAR)
def test_it_is_silent_without_clear_evidence(change, shape, dtype):
    x = normal(shape)
    assert looks(x.astype(dtype), UNCLEAR[change](x).astype(dtype)) is None


def test_smooth_data_with_noise_is_not_shifted_or_permuted():
    ramp = np.linspace(1, 1.01, 4000, dtype=np.float32)
    assert looks(ramp, ramp + 2e-5 * other(ramp)).startswith("noise")


def test_a_row_that_is_only_a_little_worse_than_the_rest_is_not_named():
    x = normal(SMALL)
    moved = x + np.float32(0.009) * np.sign(other(x))
    assert looks(x, put(moved, 3, x[3] + 0.011), atol=0.01).startswith("noise everywhere")


@pytest.mark.parametrize(
    ("was", "now"),
    [
        (1.0, 2.0),
        ([1.0, 2.0], [2.0, 4.0]),
        ([0.0, 0.0, 0.0], [0.0, 1.0, 0.0]),
        ([np.nan] * 4, [1.0, 2.0, 3.0, 4.0]),
        ([1e308, -1e308, 1e307], [-1.7e308, 1e300, 3.0]),
        ([2**60, 2**60 + 5, 2**60 + 9], [2**60 + 1, 2**60 + 2, 2**60 + 9]),
        ([2**80, 1], [1, 2**80]),
        (np.array(["a", "b"]), np.array(["b", "a"])),
        (np.zeros((0, 2)), np.zeros((2, 0))),
        (np.array([1, 2], "M8[D]"), np.array([2, 1], "M8[D]")),
    ],
)
def test_odd_values_get_no_line(was, now):
    assert looks(was, now) is None


def test_a_change_within_tolerance_is_diagnosed_for_a_review():
    x = normal(SMALL)
    (difference,) = verdict(x, x * 1.001, rtol=0.01).differences
    assert difference.passed
    assert diagnose(difference).kind == "scaled"


@pytest.mark.parametrize("kind", ["transposed", "permuted"])
def test_memory_does_not_grow_with_the_array(kind):
    x = normal((2048, 2048))
    (difference,) = compare(value(x), value(x.T if kind == "transposed" else x[::-1]), Policy()).failures
    tracemalloc.start()
    try:
        assert diagnose(difference).kind == kind
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 4
    finally:
        tracemalloc.stop()


def test_numbers_that_all_overflow_are_not_called_scaled():
    was = normal(SMALL)
    assert looks(was, was * np.float32(np.inf)) == "new infinity in 1,600 elements"


@pytest.mark.parametrize("bug", [np.negative, lambda x: 2 * x, lambda x: x + 1, lambda x: np.roll(x, 1)])
def test_an_explanation_that_fits_only_the_first_elements_is_refused(bug):
    was = normal(1600)
    assert looks(was, put(other(was), slice(100), bug(was)[:100])) is None
