import numpy as np
import pytest

from snapshot.compare.explain import Explained
from snapshot.compare.shapes import Picture, Pixels, changed_pixels, picture_of
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from support.values import value


def difference(was, now):
    (found,) = compare(value(was), value(now), Policy()).differences
    return found


def departure(was, now):
    return Explained(difference(was, now)).departure


@pytest.mark.parametrize(("length", "start"), [(60, 24), (100_000, 70_000)])
def test_a_series_departs_where_it_first_leaves_its_tolerance(length, start):
    was = np.linspace(3, 1, length)
    noisy = np.nextafter(was, 9)
    assert departure(was, noisy + np.maximum(0, np.arange(length) - start + 1)).position == start
    assert departure(was, np.where(np.arange(length) < start, was, noisy)).position == start
    assert departure(was, was + 1) is None
    assert departure(was.reshape(2, -1), np.append(was[:-2], [9, 9]).reshape(2, -1)) is None


@pytest.mark.parametrize(
    ("shape", "fill", "expected"),
    [
        ((96, 128, 3), -2.0, Picture(1, 96, 128, 3, 2)),
        ((5, 3, 32, 48), 0.5, Picture(5, 32, 48, 3, 1, True)),
        ((4, 32, 48), 0.5, Picture(1, 32, 48, 4, 0, True)),
        ((28, 28), np.uint8(7), Picture(1, 28, 28, 1, None)),
        ((28, 28), -0.5, None),
        ((1, 4, 16, 16), 1 / 16, None),
        ((3, 20, 768), 0.5, None),
        ((1000, 3), 0.5, None),
        ((32, 32, 3), 1j, None),
        ((0, 32, 32, 3), 0.5, None),
    ],
)
def test_which_arrays_are_pictures(shape, fill, expected):
    assert picture_of(value(np.full(shape, fill)).leaves[0]) == expected


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_pixels_are_counted_once_whatever_the_layout(axes):
    was = np.zeros((3, 96, 128, 3), np.uint8)
    now = was.copy()
    now[2, 10:20, 30:35, ::2] = 9
    found = changed_pixels(difference(was.transpose(axes), now.transpose(axes)))
    assert found == Pixels(50, 3 * 96 * 128, (2,), (10, 19), (30, 34), ("red", "blue"))
