import numpy as np
import pytest

from snapshot.compare.explain import Explained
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
    assert departure(was, noisy + np.maximum(0, np.arange(length) - start + 1)) == start
    assert departure(was, np.where(np.arange(length) < start, was, noisy)) == start
    assert departure(was, was + 1) is None
    assert departure(was.reshape(2, -1), np.append(was[:-2], [9, 9]).reshape(2, -1)) is None
