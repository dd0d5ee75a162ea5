"""The bounds that hold for an array as a whole. It can fail on one of them with no element outside its tolerance."""

import math

import numpy as np

from snapshot.compare.tolerance import Tolerance
from snapshot.values.deviation import finite_count
from snapshot.values.dtypes import FLOATS
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf

_ROUNDED_EACH_WAY = 8  # Fewer elements than this could all land on round numbers by chance.


class Overall:
    """Gathers its figures block by block, in the blocks' own precision and with reused buffers."""

    def __init__(self, golden: Leaf, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self._count = max(finite_count(golden), 1)
        self._buffers: tuple[Array, Array] | None = None
        self._squares = self._products = self._weights = self._absolute_squares = 0.0
        step = tolerance.step
        self._wants_factor = bool(step and step.factor is not None)
        # The last two bits that the step's dtype has, and all below them, in a float32. It is 0 once one is seen set.
        self._low_bits = 2 ** (25 - FLOATS[step.dtype].mantissa_bits) - 1 if step and step.needs_all_bits else 0
        self._grew = self._shrank = 0

    def add(self, golden: Array, actual: Array) -> None:
        """Add a pair of blocks. Call this under np.errstate(all="ignore")."""
        if self._tolerance.absolute_rms is not None:
            plain = np.subtract(actual, golden, dtype=np.promote_types(golden.dtype, np.float64))
            self._absolute_squares += _dot(plain, plain)
            return
        if self._buffers is None:
            self._buffers = np.empty_like(golden), np.empty_like(golden.real)
        errors, sizes = (buffer[: golden.size] for buffer in self._buffers)
        np.abs(golden, out=sizes)
        sizes += self._tolerance.scale
        np.subtract(actual, golden, out=errors)
        errors /= sizes
        self._squares += _dot(errors, errors)
        if self._wants_factor:
            weights = golden / sizes
            self._products += _dot(errors, weights)
            self._weights += _dot(weights, weights)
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
        """The root mean square of |actual - golden| / (|golden| + scale)."""
        return math.sqrt(self._squares / self._count)

    @property
    def absolute_rms(self) -> float:
        return math.sqrt(self._absolute_squares / max(self._count - self._tolerance.absent, 1))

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
        step = self._tolerance.step
        bounded = [(self.rms, self._tolerance.rms), (self.absolute_rms, self._tolerance.absolute_rms)]
        bounded.append((abs(self.factor), step.factor if step else None))
        ratio = max(figure / bound if bound else math.inf if figure and bound == 0 else 0 for figure, bound in bounded)
        return math.inf if self.lost_bits and ratio <= 1 else ratio


def overall_of(golden: Leaf, tolerance: Tolerance) -> Overall | None:
    return None if tolerance.rms is None and tolerance.absolute_rms is None else Overall(golden, tolerance)


def _dot(first: Array, second: Array) -> float:
    """Leave out what is not finite, which is judged element by element."""
    if first.dtype.kind == "c":
        return _dot(first.real, second.real) + _dot(first.imag, second.imag)
    total = float(np.einsum("i,i", first, second))
    if math.isfinite(total):
        return total
    finite = np.isfinite(first) & np.isfinite(second)
    return float(np.multiply(first[finite], second[finite], dtype=np.float64, casting="unsafe").sum())
