"""Measure how far one array is from another, in two numbers that do not depend on its size or unit."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from snapshot.values.statistics import statistics_of
from snapshot.values.tree import Leaf


class Deviation(NamedTuple):
    """The maximum and the root mean square of |actual - golden| / (|golden| + scale), as measured or as allowed.

    For log-probabilities, the error is just |actual - golden|.
    """

    largest: float
    rms: float | None = None  # None if it is not measured or has no bound.


def widest(deviations: Iterable[Deviation]) -> Deviation | None:
    """Return the maximum of each field over the deviations, or None if there are none."""
    if not (found := list(deviations)):
        return None
    return Deviation(max(one.largest for one in found), max((one.rms for one in found if one.rms), default=None))


def deviation(golden: Leaf, actual: Leaf, *, absolute: bool = False) -> Deviation | None:
    """Measure the deviation between two float arrays of the same shape.

    Return None if a NaN or an infinity is on one side only.
    """
    statistics = statistics_of(golden)
    assert statistics
    largest = squares = 0.0
    with np.errstate(all="ignore"):
        for g, a in zip(golden.numbers(), actual.numbers(), strict=True):
            finite = np.isfinite(g) & np.isfinite(a)
            if not finite.all():
                was, now = g[~finite], a[~finite]
                if not all(np.array_equal(part(was), part(now), equal_nan=True) for part in (np.real, np.imag)):
                    return None
            moved = finite & (g != a)
            if moved.any():
                wide = np.promote_types(g.dtype, np.float64)
                was = g[moved].astype(wide)
                errors = np.abs(a[moved] - was) / (1 if absolute else np.abs(was) + statistics.scale)
                errors[np.isnan(errors)] = np.inf  # The subtraction overflowed.
                largest, squares = max(largest, float(errors.max())), squares + float(np.square(errors).sum())
    return Deviation(largest, None if absolute else math.sqrt(squares / max(finite_count(golden), 1)))


def finite_count(leaf: Leaf) -> int:
    statistics = statistics_of(leaf)
    return math.prod(leaf.shape) - (statistics.nans + statistics.infinities if statistics else 0)
