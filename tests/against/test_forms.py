"""Values in other containers and dtypes than their reference, and the options `rel_rms` and `where`."""

from collections import OrderedDict, namedtuple
from dataclasses import make_dataclass

import ml_dtypes
import numpy as np
import pytest

from snapshot.compare.reference import compare_with_reference
from snapshot.compare.tolerance import Policy
from snapshot.errors import OptionError
from snapshot.plugin.options import Settings
from snapshot.values.flatten import flatten

X, Y = np.random.default_rng(0).normal(size=(2, 40, 1000)).astype(np.float32)
MASK = np.arange(40) % 3 == 0
Named, Swapped = namedtuple("Named", "x y"), namedtuple("Swapped", "y x")
Record = make_dataclass("Record", ["x", "y"])
FORMS = [
    lambda x, y: (x, y),
    lambda x, y: [x, y, None],
    lambda x, y: {"x": x, "y": y},
    lambda x, y: OrderedDict(x=x, y=y),
    Named,
    Record,
]


def passes(reference, actual, **options):
    policy = Policy(Settings().overridden(options, "the call").option_sets, is_reference=True)
    return compare_with_reference(flatten(reference)[0], flatten(actual)[0], policy).passed


@pytest.mark.parametrize("numbers", [(X[0], Y[0]), (1.5, 2.5)], ids=["arrays", "numbers"])
@pytest.mark.parametrize("second", FORMS)
@pytest.mark.parametrize("first", FORMS)
def test_containers_may_differ_and_their_contents_may_not(first, second, numbers):
    x, y = numbers
    assert passes(first(x, y), second(x, y))
    assert not passes(first(x, y), second(y, x))
    assert not passes(first(x, y), second(x, y * 1.001))


def test_names_count_where_both_sides_have_them():
    assert passes(Named(X, Y), Swapped(x=X, y=Y))
    assert not passes(Named(X, Y), Swapped(X, Y))
    assert not passes({"x": X, "y": Y}, {"x": X, "z": Y})


@pytest.mark.parametrize("less", [X, (X,), (X, None), {"x": X}, {"x": X, "y": None}, None, ()])
def test_an_array_that_one_side_lacks_fails(less):
    assert not passes(Named(X, Y), less)
    assert not passes(less, Named(X, Y))


@pytest.mark.parametrize("dtype", [np.float64, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_floats_are_compared_at_the_coarser_precision(dtype):
    for sides in (X, X.astype(dtype)), (X.astype(dtype), X):
        assert passes(*sides, exact=True)
        assert not passes(sides[0], (sides[1] * 1.25).astype(sides[1].dtype))


def test_one_wrong_element_fails_in_half_precision():
    wrong = X.copy()
    wrong[0, np.abs(X[0] - 1).argmin()] *= 1.2
    assert not passes(X, wrong.astype(ml_dtypes.bfloat16))


def test_a_few_small_numbers_may_carry_the_noise_of_the_others_but_a_column_may_not_vanish():
    noisy = np.maximum(X + np.float32(5e-4) * Y, 0)
    reference = np.maximum(X, 0)
    reference[0, :8], noisy[0, :8] = 1e-4, 6e-4
    assert passes(reference, noisy.astype(np.float16))
    small = np.float32(np.arange(1000) < 999) + np.float32(1e-3)
    assert passes(X * small, (X * small).astype(ml_dtypes.bfloat16) + (Y / 4096).astype(ml_dtypes.bfloat16))
    assert not passes(X * small, (X * np.floor(small) * small).astype(ml_dtypes.bfloat16))
    boxes = np.float32(np.random.default_rng(0).uniform(0.2, 1, (7, 5)) * [1280, 720, 1280, 720, 0.4])
    assert passes(boxes, np.nextafter(boxes.astype(np.float16), np.float16(0)))
    assert not passes(boxes, (boxes * [1, 1, 1, 1, 0]).astype(np.float16))


def test_one_small_number_of_few_may_move_as_far_as_the_others_but_not_vanish():
    reference = np.float32([1.1, -0.7, 0.9, 1e-3, -1.3])
    assert passes(reference, np.float16([1.1, -0.7, 0.9, 2e-3, -1.3]))
    assert not passes(reference, np.float16([1.1, -0.7, 0.9, 0, -1.3]))
    assert not passes(reference, np.float16([1.1, -0.7, 0.9, 5e-3, -1.3]))


def test_an_overflow_fails_and_the_lowest_number_of_each_dtype_is_one_mask():
    assert not passes(np.float32([1.5, 1e6]), np.float16([1.5, np.inf]))
    assert passes(np.float32([1.5, np.finfo(np.float32).min]), np.float16([1.5, np.finfo(np.float16).min]))


@pytest.mark.parametrize("numbers", [[1.5, 1e6], [1.5, -1e6], [-1e10, -3e11, -2e13]])
def test_a_side_that_clamps_what_its_dtype_cannot_hold_fails(numbers):
    whole, clamped = np.float32(numbers), np.float16(np.clip(numbers, -65504, 65504))
    for options in {}, {"rel_rms": 0.02}:
        assert not passes(whole, clamped, **options)
        assert not passes(clamped, whole, **options)
    assert passes(whole, whole.astype(ml_dtypes.bfloat16))


def test_the_largest_number_of_each_dtype_is_one_sentinel():
    assert passes(np.float64([1.5, np.finfo(np.float64).max]), np.float32([1.5, np.finfo(np.float32).max]))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("mask", [-1e9, -np.finfo(np.float64).max])
def test_a_mask_hides_no_error_from_rel_rms(mask, dtype):
    def logits(x, dtype, kept=Y > 0):
        return np.where(kept, x, np.float64(max(mask, float(ml_dtypes.finfo(dtype).min)))).astype(dtype)

    reference = logits(X, np.float64)
    assert passes(reference, logits(X * 1.01, dtype), rel_rms=0.02)
    assert not passes(reference, logits(X * 1.03, dtype), rel_rms=0.02)
    assert not passes(reference, logits(X, dtype, Y > -1), rel_rms=0.02)
    assert not passes(reference, logits(X, dtype, Y > 1), rel_rms=0.02)


def test_integers_are_compared_by_value_and_never_with_floats():
    assert passes(np.int64([1, 2]), np.int32([1, 2]))
    assert not passes(np.int64([1, 2 + 2**32]), np.int32([1, 2]))
    assert not passes(np.uint64([2**63]), np.int64([-(2**63)]))
    assert not passes(np.int64([1, 2]), np.float32([1, 2]))
    assert not passes(np.complex64([1 + 1j]), np.float16([1]))


@pytest.mark.parametrize("size", [1e-200, 1.0, 1e200])
def test_rel_rms_bounds_the_error_as_a_share_of_the_goldens_rms(size):
    golden = np.array([3.0, 4.0]) * size
    assert passes(golden, golden + np.array([0.099, 0]) * size, rel_rms=0.02)
    assert not passes(golden, golden + np.array([0.101, 0]) * size, rel_rms=0.02)


def test_rel_rms_excuses_no_nan_no_integer_beside_floats_and_nothing_beside_zeros():
    assert not passes([1.0, 2.0], [1.0, np.nan], rel_rms=0.5)
    assert passes([1.0, np.nan, np.inf], [1.1, np.nan, np.inf], rel_rms=0.5)
    assert not passes(np.zeros(2), np.array([0, 1e-30]), rel_rms=0.5)
    assert not passes({"x": 1.5, "id": 1000}, {"x": 1.5, "id": 1001}, rel_rms=0.5)
    assert not passes(X, X * 1.01, rel_rms=0.02, atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_where_compares_only_what_it_selects(dtype):
    def padded(x, padding):
        return np.where(MASK[:, None], x, np.float32(padding))

    assert passes(padded(X, 1e4), padded(X, np.nan).astype(dtype), where=MASK)
    assert not passes(padded(X, 1e4), padded(X * 1.03, 1e4).astype(dtype), where=MASK)
    assert not passes(padded(X, 1e4), padded(X * 1.03, 1e4).astype(dtype), where=MASK, rel_rms=0.025)


def test_where_leaves_whole_what_it_does_not_fit():
    assert passes(np.arange(40), np.arange(40) * MASK, where=MASK.tolist())
    assert not passes(np.arange(40), np.arange(40) * ~MASK, where=MASK)
    assert not passes(X.T, (X * MASK[:, None]).T, where=MASK)


@pytest.mark.parametrize("mask", [True, [0.0, -np.inf], [0, 2], [False, False], "all", {"a": [True]}])
def test_what_is_no_mask_is_refused(mask):
    with pytest.raises(OptionError, match=r"^where "):
        passes(X, X, where=mask)


def test_where_needs_no_reference_and_rel_rms_may_come_from_a_rule(project):
    project.configure('[[tool.snapshot.tolerance]]\nname = "loose"\nrel_rms = 0.02')
    project.test("""
        def test_it(snapshot):
            x = np.array([float(os.environ.get("FIRST", 1.5)), float(os.environ.get("PADDING", 0.5))])
            snapshot.check(x, where=[True, False])
            snapshot.check(x[0], name="loose")
    """)
    project.update()
    project.pytest(PADDING=7).expect(0, "2 passed")
    project.pytest(FIRST=1.51).expect(1, "1 passed, 1 differed")
    project.pytest(FIRST=1.545).expect(1, "2 differed", "3% of the golden's RMS, allowed 2%", "with rel_rms=0.03")


def test_diff_takes_rel_rms(project):
    np.save(project.root / "a.npy", X)
    np.save(project.root / "b.npy", X * np.float32(1.01))
    project.snapshot("diff", "a.npy", "b.npy", "--exit-code", "--rel-rms", "0.02").expect(0)
    project.snapshot("diff", "a.npy", "b.npy", "--exit-code", "--rel-rms", "0.005").expect(1, "rel_rms=0.005")
