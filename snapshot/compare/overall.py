"""The bounds that hold for an array as a whole. It can fail on one of them with no element outside its tolerance."""

import math
from collections.abc import Iterable

import numpy as np

from snapshot.compare.tolerance import Tolerance
from snapshot.values.dtypes import FLOATS
from snapshot.values.statistics import finite_count
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf

_ROUNDED_EACH_WAY = 8  # Fewer elements than this could all land on round numbers by chance.


class Overall:
    """Errors are absolute under `rms=`, and else shares of |golden| + scale."""

    def __init__(self, golden: Leaf, tolerance: Tolerance, blocks: Iterable[tuple[int, Array, Array]]) -> None:
        self._tolerance = tolerance
        self._is_absolute = tolerance.absolute_rms is not None
        self._count = max(finite_count(golden) - (tolerance.absent if self._is_absolute else 0), 1)
        self._squares = self._products = self._weights = self.largest = 0.0
        step = tolerance.step
        # The last two bits that the step's dtype has, and all below them, in a float32. It is 0 once one is seen set.
        bits = FLOATS[tolerance.precision].mantissa_bits if step and step.needs_all_bits else None
        self._low_bits = 2 ** (25 - bits) - 1 if bits else 0
        self._grew = self._shrank = 0
        self._is_within_one_ulp = step is not None
        with np.errstate(all="ignore"):
            for _, was, now in blocks:
                self._add(was, now)

    def _add(self, golden: Array, actual: Array) -> None:
        if self._is_absolute:
            errors = np.subtract(actual, golden, dtype=np.promote_types(golden.dtype, np.float64))
        else:
            errors, sizes = actual - golden, np.abs(golden)
            if self._is_within_one_ulp:
                held = FLOATS[self._tolerance.held]
                self._is_within_one_ulp = not (np.abs(errors) > held.eps * np.maximum(sizes, held.smallest)).any()
            sizes += self._tolerance.scale
            errors /= sizes
            if self._tolerance.step:
                weights = golden / sizes
                self._products += dot(errors, weights)
                self._weights += dot(weights, weights)
        self._squares += dot(errors, errors)
        self.largest = float(np.fmax.reduce(np.abs(errors), initial=self.largest))
        if self._low_bits:
            self._add_bits(golden, actual)

    def _add_bits(self, golden: Array, actual: Array) -> None:
        if actual.dtype != np.float32 or (actual.view(np.uint32) & self._low_bits).any():
            self._low_bits = self._grew = self._shrank = 0
            return
        finer = (golden.view(np.uint32) & self._low_bits) != 0
        moves = np.abs(actual[finer]) - np.abs(golden[finer])
        self._grew += int(np.count_nonzero(moves > 0))
        self._shrank += int(np.count_nonzero(moves < 0))

    @property
    def rms(self) -> float:
        return math.sqrt(self._squares / self._count)

    @property
    def factor(self) -> float:
        """How far the factor that best turns the golden into the actual is from 1."""
        return self._products / self._weights if self._weights else 0.0

    @property
    def lost_bits(self) -> bool:
        """Whether every element has been rounded to a lower precision than the golden has."""
        return min(self._grew, self._shrank) >= _ROUNDED_EACH_WAY

    @property
    def ratio(self) -> float:
        """The largest of the figures as a multiple of its bound. The array passes up to 1."""
        tolerance = self._tolerance
        bounded = [(self.rms, tolerance.absolute_rms if self._is_absolute else tolerance.rms)]
        bounded.append((abs(self.factor), tolerance.step.factor if tolerance.step else None))
        ratio = max(figure / bound if bound else math.inf if figure and bound == 0 else 0 for figure, bound in bounded)
        if self._is_within_one_ulp:
            return min(ratio, 1.0)
        return math.inf if self.lost_bits and ratio <= 1 else ratio


def dot(first: Array, second: Array) -> float:
    """Leave out what is not finite, which is judged element by element."""
    if first.dtype.kind == "c":
        return dot(first.real, second.real) + dot(first.imag, second.imag)
    total = float(np.einsum("i,i", first, second))
    if math.isfinite(total):
        return total
    finite = np.isfinite(first) & np.isfinite(second)
    return float(np.multiply(first[finite], second[finite], dtype=np.float64, casting="unsafe").sum())
