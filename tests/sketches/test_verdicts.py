"""What a sketch sees. The arrays come from exactly rounded steps, so every machine judges the same numbers."""

import ml_dtypes
import numpy as np
import pytest

from snapshot.compare.explain import explain
from snapshot.compare.options import OptionSet, parse_options
from snapshot.compare.sketches import with_sketches
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.errors import OptionError
from snapshot.report.details import leaves_lines
from snapshot.values.sketches import groups_of, sample_positions, sketch_of, sketched
from snapshot.values.steps import Step, placed
from snapshot.values.tree import value_of
from support.optional import require
from support.values import value

SHAPE = 2000, 100
AT = 1234, 56
FLOATS = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16]


def uniform(seed, shape=SHAPE):
    """Numbers between -1 and 1."""
    return (np.random.PCG64(seed).random_raw(shape) >> np.uint64(11)) * 2.0**-52 - 1


BASE = (uniform(0) + uniform(1)).astype(np.float32)
BASE[AT] = 0.75


def sketch(obj):
    return sketched(value(obj), lambda _: True, sketch_of)


def policy(**options):
    return Policy((OptionSet(parse_options(options), "the call"),) if options else ())


def verdict(was, now, **options):
    assert any(leaf.kind == "sketch" for leaf in sketch(was).leaves)
    return compare(sketch(was), sketch(now), policy(**options))


def passes(was, now, **options):
    return verdict(was, now, **options).passed


def report(was, now, **options):
    return "\n".join(leaves_lines(explain(verdict(was, now, **options).failures), {}, 0))


def noisy(array):
    """Move every ordinary float32 by up to two ULP."""
    return np.where(np.abs(array) < 1e4, array * (1 + 2e-7 * uniform(2, array.shape)), array).astype(array.dtype)


def with_(array, index, new):
    changed = array.copy()
    changed[index] = new
    return changed


def test_the_changed_places_are_not_in_the_sample():
    assert AT[0] not in sample_positions(BASE.size) // SHAPE[1]


@pytest.mark.parametrize("dtype", FLOATS)
def test_one_ulp_everywhere_passes_and_one_element_fails(dtype):
    was = (BASE.astype(np.float64) * 1.1).astype(dtype)
    bits = was.view(f"u{was.itemsize}")
    for share in (1, 0.1, 0.001):
        now = (bits + (np.abs(uniform(3)) < share).astype(bits.dtype)).view(dtype)
        assert passes(was, now)
        assert not passes(was, with_(now, AT, -4))


def test_noise_of_sums_passes_and_one_percent_in_one_element_is_located():
    now = (BASE + 2e-6 * uniform(2)).astype(np.float32)
    assert passes(BASE, now)
    text = report(BASE, with_(now, AT, 0.7575))
    assert "a sketch of float32 (2000, 100)" in text
    assert "seen at [1234, 56]" in text


def test_a_row_is_located():
    assert "in rows 1230 to 1234" in report(BASE, with_(noisy(BASE), AT[0], BASE[AT[0]] * 1.001))


def test_a_factor_is_named():
    assert "looks like: scaled by 1.02" in report(BASE, BASE * np.float32(1.02))


@pytest.mark.parametrize("table", range(4))
def test_errors_that_cancel_in_one_table_show_in_the_others(table):
    was = with_(BASE, np.abs(BASE) < 0.1, 0.5).reshape(-1)
    groups = groups_of(np.arange(was.size))[:, table]
    first, second = np.setdiff1d(np.flatnonzero(groups == 7), sample_positions(was.size))[:2]
    was[[first, second]] = 0.5
    for sign in (1, -1):
        assert not passes(was, with_(was, [first, second], [0.501, 0.5 + sign * 0.001]))


@pytest.mark.parametrize("count", [2, 100, 600])
def test_many_wrong_elements_are_not_taken_for_noise(count):
    unsampled = np.setdiff1d(np.arange(BASE.size), sample_positions(BASE.size))
    now = noisy(BASE)
    now.reshape(-1)[unsampled[:: unsampled.size // count]] += 0.001
    assert not passes(BASE, now)


@pytest.mark.parametrize("mask", [-1e9, np.finfo(np.float32).min, -np.inf, np.nan])
def test_masks_swamp_no_other_element(mask):
    was = with_(with_(BASE, uniform(4) > 0, mask), AT, 0.75)
    assert passes(was, noisy(was))
    assert not passes(was, with_(noisy(was), AT, 0.7575))
    assert not passes(was, with_(was, AT, mask))


def test_a_huge_element_may_move_by_its_own_size_and_no_further():
    was = with_(BASE, AT, 1e30)
    assert passes(was, with_(was, AT, 1.000001e30))
    assert not passes(was, with_(was, AT, 1.001e30))


@pytest.mark.parametrize("size", [1e308, 1e-300])
def test_nothing_overflows_or_vanishes(size):
    was = uniform(5) * size
    assert passes(was, was * (1 + 1e-14))
    assert not passes(was, with_(was, AT, was[AT] * 0.999))


@pytest.mark.parametrize("part", [np.s_[AT[0]], np.s_[:, AT[1]]])
@pytest.mark.parametrize(("size", "factor"), [(1e-3, 1.02), (1e-9, 1.02), (1e-9, 0), (1e-6, 0)])
def test_a_small_row_or_column_is_judged_by_its_own_size(part, size, factor):
    was = with_(BASE, part, BASE[part] * size)
    assert passes(was, noisy(was))
    for now in (was, noisy(was)):
        assert not passes(was, with_(now, part, was[part] * factor))


def test_tiny_elements_cannot_be_zeroed():
    was = with_(BASE, AT, 1e-9)
    assert "small" in report(was, with_(was, AT, 0))
    assert not passes(was, with_(was, AT, -1e-9))
    unsampled = np.setdiff1d(np.arange(BASE.size), sample_positions(BASE.size))[::2000]
    was.reshape(-1)[unsampled] = 1e-9
    assert not passes(was, with_(noisy(was), was == np.float32(1e-9), 0))


def test_a_tiny_probability_counts_under_noise():
    was = with_(np.ldexp(np.abs(BASE) + 1, (uniform(4) * 10 - 12).astype(int)), AT, 1e-20)
    assert passes(was, noisy(was))
    assert not passes(was, with_(noisy(was), AT, 1e-18))


def test_the_variation_on_an_offset_counts():
    was = 101325 + BASE
    assert passes(was, np.nextafter(was, np.float32(0)))
    assert not passes(was, with_(was, AT, was[AT] + 2))
    times = 1.7e9 + 50 * uniform(5)
    assert passes(times, np.nextafter(times, 0))
    assert not passes(times, with_(times, AT, times[AT] + 0.2))


def test_swaps_fail():
    for index in (np.s_[[AT[0], 7]], np.s_[:, [3, 4]], np.s_[AT[0], [AT[1], 0]]):
        swapped = np.flip(BASE[index], axis=int(BASE[index].shape[-1] == 2 and BASE[index].ndim == 2))
        assert not passes(BASE, with_(noisy(BASE), index, swapped))


def test_the_places_and_kinds_of_what_is_not_finite_must_be_equal():
    was = with_(BASE, AT, np.inf)
    for now in (with_(was, AT, -np.inf), with_(was, AT, np.nan), with_(BASE, (0, 0), np.inf), with_(was, AT, 0)):
        assert "NaN" in report(was, now, rms=1e6)
    assert passes(with_(BASE, AT, np.nan), with_(BASE, AT, -np.nan))


def test_complex_numbers_count_in_both_parts():
    was = (BASE + 1j * BASE[::-1]).astype(np.complex64)
    for options in ({}, {"rel_rms": 1e-6}):
        assert passes(was, was * np.complex64(1 + 2e-7j), **options)
        for wrong in (was[AT].conjugate(), was[AT] * 1j, was[AT] + 0.01j):
            assert "seen at [1234, 56]" in report(was, with_(was, AT, wrong), **options)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float64])
def test_integers_and_whole_numbers_must_be_equal(dtype):
    offset = {np.int64: 2**62, np.float64: 10**14}.get(dtype, 0)
    was = with_((np.abs(BASE) * 100).astype(np.int64) + offset, AT, offset).astype(dtype)
    assert passes(was, was.copy())
    assert not passes(was, with_(was, AT, offset + 1))
    sparse = with_(np.zeros_like(was), AT, offset)
    assert not passes(sparse, with_(sparse, AT, offset + 1))


@pytest.mark.parametrize("options", [{"exact": True}, {"rtol": 0}, {"rms": 1e-20}])
def test_a_tolerance_finer_than_the_sums_allows_no_change(options):
    was = uniform(5)
    assert not passes(was, with_(was, AT, np.nextafter(was[AT], 2)), **options)


@pytest.mark.parametrize("options", [{"atol": 1e-3}, {"rtol": 1e-3}, {"rms": 1, "atol": 1e-3}, {"preset": "torch"}])
def test_a_bound_on_each_element_is_refused_and_never_passes(options):
    with pytest.raises(OptionError, match=r"the call.* needs every element.*rms or rel_rms"):
        with_sketches(value(BASE), policy(sketch=True, **options))
    # `snapshot diff` may be given one for goldens that are sketches already.
    assert "must be equal" in report(BASE, with_(noisy(BASE), AT, 0.7515), **options)


def unsampled_errors(every):
    errors = np.zeros(BASE.size)
    chosen = np.setdiff1d(np.arange(BASE.size), sample_positions(BASE.size))[::every]
    errors[chosen] = 1e-3 * uniform(2, chosen.shape)
    return errors.reshape(SHAPE)


WIDE, MOST = BASE.astype(np.float64), uniform(4) > -0.8
FORMS = {
    "plain": lambda array: array,
    "complex": lambda array: array + 1j * array[::-1],
    "infinities": lambda array: with_(array, MOST, -np.inf),
    "masks": lambda array: with_(array, MOST, -1e4),
    "masked": lambda array: np.ma.masked_array(array, MOST),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(
    "errors",
    [unsampled_errors(1), unsampled_errors(500), with_(np.zeros(BASE.size), sample_positions(BASE.size), 1e-3)],
    ids=["everywhere", "rare", "in the sample"],
)
def test_a_bound_on_the_rms_error_means_what_it_does_for_the_whole_array(form, errors):
    was, now = form(WIDE), form(WIDE + errors.reshape(SHAPE))
    sizes, moved = (np.ma.masked_invalid(side).compressed() for side in (was, now))
    rms, size = (np.sqrt(np.mean(np.abs(one) ** 2)) for one in (moved - sizes, sizes))
    for name, figure in ("rms", rms), ("rel_rms", rms / size):
        for share, expected in (0.99, False), (1.4, True):
            options = {name: float(figure * share)}
            assert compare(value(was), value(now), policy(**options)).passed == expected
            assert passes(was, now, **options) == expected


@pytest.mark.parametrize("mask", [-1e30, np.finfo(np.float64).min])
def test_no_rms_error_hides_in_the_rounding_of_a_sum(mask):
    was, now = (with_(side, MOST, mask) for side in (WIDE, WIDE + unsampled_errors(1)))
    assert "must be equal" in report(was, now, rms=1e-4)


def test_rms_judges_residue_of_any_size():
    was = WIDE * 1e-17
    assert passes(was, was[::-1] * 100, rms=1e-14)
    assert "times the bound" in report(was, was[::-1] * 100, rms=1e-16)


def test_the_advice_passes():
    for now in (with_(noisy(BASE), AT, 0.76), BASE * np.float32(1.01), with_(BASE, AT[0], 0)):
        rms = float(report(BASE, now).partition("would pass with rms=")[2].split()[0])
        assert passes(BASE, now, rms=rms)
        assert not passes(BASE, now, rms=rms / 2)


def test_a_scale_that_crosses_a_power_of_two_is_no_change():
    was = with_(1 + uniform(5) / 2, np.abs(uniform(5)) < 0.01, 1 - 1e-13)
    was /= sketch(was).leaves[3].array()[2] * (1 + 1e-13)
    now = was * (1 + 1e-12)
    floors = [{leaf.path: leaf.digest for leaf in sketch(one).leaves}["@floors"] for one in (was, now)]
    assert floors[0] != floors[1]
    assert passes(was, now)
    assert not passes(was, with_(now, AT, now[AT] * 1.001))
    assert "typical size" in report(was, was * 8)


def test_another_shape_or_dtype_fails():
    assert "a sketch of float32 (100, 2000)" in report(BASE, BASE.reshape(100, 2000))
    assert "a sketch of float64 (2000, 100)" in report(BASE, BASE.astype(np.float64))


def test_the_labels_of_a_table_stay_whole():
    require("pandas")
    import pandas as pd

    index = np.arange(BASE.size) * 0.5
    was = pd.DataFrame({"x": BASE.reshape(-1), "y": pd.array(BASE.reshape(-1), "Float32")}, index)
    assert passes(was, was * np.float32(1 + 2e-7))
    assert not passes(was, was.set_axis(with_(index, 77, 38.501)))
    assert not passes(was, was.rename(columns={"x": "z"}))
    assert not passes(was, was.assign(y=was.y.mask(was.index == 38.5)))
    assert "row" in report(was, was * 2**0.1)


@pytest.mark.parametrize(("kind", "is_sketched"), [("", True), ("choice", False)])
def test_a_choice_of_a_router_stays_whole(kind, is_sketched):
    step = value_of(placed(Step("gate", kind=kind), value({"scores": BASE}).leaves).leaves)
    stored = with_sketches(step, policy(sketch=True))
    assert (stored.nbytes < step.nbytes) == is_sketched


def test_a_mask_of_a_masked_array_counts():
    was = np.ma.masked_array(with_(BASE, AT, 0), BASE > 1.5)
    assert passes(was, was * np.float32(1 + 2e-7))
    assert not passes(was, np.ma.masked_array(was.data, with_(was.mask, AT, True)))
