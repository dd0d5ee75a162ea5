"""Measure how far one array is from another, in two numbers that do not depend on its size or unit."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from snapshot.values.statistics import statistics_of
from snapshot.values.stored_form import Array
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


class RunningRms:
    """Accumulates the `rms` of a deviation block by block, in the blocks' own precision and with reused buffers."""

    def __init__(self, golden: Leaf, scale: float) -> None:
        self._count = max(finite_count(golden), 1)
        self._scale = scale
        self._squares = 0.0
        self._buffers: tuple[Array, Array] | None = None

    def add(self, golden: Array, actual: Array) -> None:
        """Add a pair of blocks. Call this under np.errstate(all="ignore")."""
        if self._buffers is None:
            self._buffers = np.empty_like(golden), np.empty_like(golden.real)
        difference, errors = (buffer[: golden.size] for buffer in self._buffers)
        np.subtract(actual, golden, out=difference)
        np.abs(golden, out=errors)
        errors += self._scale
        np.divide(np.abs(difference) if golden.dtype.kind == "c" else difference, errors, out=errors)
        squares = float(np.einsum("i,i", errors, errors))
        if not math.isfinite(squares):  # Skip non-finite errors, which are judged element by element.
            squares = float(np.square(errors[np.isfinite(errors)], dtype=np.float64).sum())
        self._squares += squares

    @property
    def rms(self) -> float:
        return math.sqrt(self._squares / self._count)
