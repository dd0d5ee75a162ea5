import tracemalloc

import numpy as np
import pytest

from snapshot import Generation
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.review.figures import BLANK, SHADES, figures_of
from support.values import value


def figures(was, now):
    old, new = value(was), value(now)
    return figures_of(old, new, compare(old, new, Policy()).differences)


def test_one_outlier_among_millions_shows_in_its_place_without_a_copy_of_the_array():
    was = np.ones((4, 480, 3200), np.float32)
    now = was.copy()
    now[3, 479, 1600], now[0, 0, 0] = 3, np.nextafter(np.float32(1), np.float32(2))
    tracemalloc.start()
    (figure,) = figures(was, now)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < was.nbytes / 4
    assert np.argwhere(figure.error.shades).tolist() == [[0, 0], [47, 32]]
    assert (figure.error.high, figure.actual.shades[47, 32], figure.golden.shades[47, 32]) == (2, SHADES - 1, 0)
    first, *between, last = figure.bars
    assert (first.within, first.outside, last.within, last.outside) == (1, 0, 0, 1)
    assert first.low <= 2**-23 < first.high and last.low <= 2 < last.high
    assert not any(bar.within or bar.outside for bar in between)


def test_nan_has_a_colour_of_its_own_and_masks_do_not_set_the_range():
    was = np.array([-1e9, 0, 1, 2, np.nan])
    (figure,) = figures(was, np.array([-1e9, 0, np.nan, 2, np.nan]))
    assert (figure.golden.low, figure.golden.high) == (0, 2)
    assert figure.actual.shades.tolist() == [[0, 0, SHADES, SHADES - 1, SHADES]]
    assert figure.error.shades.tolist() == [[0, 0, SHADES, 0, 0]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "f8", "g", "c8"])
@pytest.mark.parametrize("shape", [(2,), (101,), (70, 1), (3, 1, 200)])
def test_the_extremes_of_every_dtype_can_be_drawn(dtype, shape):
    was, now = np.zeros(shape, dtype), np.zeros(shape, dtype)
    limits = (np.iinfo if was.dtype.kind in "iu" else np.finfo)(dtype) if dtype != "?" else None
    was.flat[-1], now.flat[-1] = (limits.min, limits.max) if limits else (False, True)
    (figure,) = figures(was, now)
    assert np.count_nonzero(figure.error.shades % BLANK) == 1


def test_texts_differ_token_by_token():
    was = Generation("The cat sat down.", tokens=[1, 2, 3, 4])
    words, ids = figures({"g": was}, {"g": Generation("The cart sat down!", tokens=[1, 9, 3, 4])})
    assert words.runs[:4] == (("same", "The"), ("gone", " cat"), ("new", " cart"), ("same", " sat down"))
    assert ids.runs == (("same", "1 "), ("gone", "2 "), ("new", "9 "), ("same", "3 4 "))


def test_a_long_text_is_shown_from_its_first_difference():
    before, after = (" ".join(map(str, range(start, start + 50_000))) for start in (0, 50_000))
    (figure,) = figures(f"{before} old {after}", f"{before} new {after}")
    assert figure.cut_before and figure.cut_after
    assert [run for run in figure.runs if run[0] != "same"] == [("gone", " old"), ("new", " new")]


def test_the_end_of_a_wrapped_vector_is_blank():
    (figure,) = figures(np.arange(64.0), np.arange(64.0) + 1)
    for heatmap in (figure.golden, figure.actual, figure.error):
        assert np.flatnonzero(heatmap.shades == BLANK).tolist() == list(range(64, 70))
