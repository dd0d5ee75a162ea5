"""The one comparison of two arrays with the same shape and dtype. It holds one block at a time.

Verdicts, reports, diagnoses and calibration all go through `Pair.blocks`, so they cannot disagree about an element.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from snapshot.compare.elements import Judged, judge
from snapshot.compare.overall import Overall
from snapshot.compare.parts import Part
from snapshot.compare.survey import Survey
from snapshot.compare.tolerance import ANY_ERROR, Tolerance
from snapshot.values.statistics import Deviation, finite_count, scale_of
from snapshot.values.stored_form import ENCODED, Array
from snapshot.values.tree import BLOCK, Leaf


class Block(NamedTuple):
    start: int  # The flat position of its first element.
    golden: Array
    actual: Array
    judged: Judged


class Pair:
    """A golden array, an actual one, and the tolerance between them."""

    def __init__(self, golden: Leaf, actual: Leaf, tolerance: Tolerance) -> None:
        self.golden, self.actual, self.tolerance = golden, actual, tolerance

    def blocks(self, *, brief: bool = False) -> Iterator[Block]:
        """Yield each block with its elements that differ. `brief` leaves out what passes by a wide margin."""
        survey, numbers = self._survey, _numbers(self.golden, self.actual)
        if survey and brief:  # The survey has read all of the golden, and so checked it against its digest.
            numbers = map(self._numbers_at, survey.doubtful_blocks)
        for start, golden, actual in numbers:
            yield Block(start, golden, actual, self._judged(start, golden, actual, brief))

    @cached_property
    def overall(self) -> Overall | None:
        """The figures of the array as a whole, if the tolerance bounds them."""
        if self.tolerance.rms is None and self.tolerance.absolute_rms is None:
            return None
        return Overall(self.golden, self.tolerance, _numbers(self.golden, self.actual))

    def outliers_used(self) -> int | None:
        """Return how many of the allowed outliers the arrays need to pass, or None if they fail."""
        allowed, used = self._allowed_outliers(), 0
        if self.overall and self.overall.ratio > 1:
            return None
        for block in self.blocks(brief=True):
            used += int(np.count_nonzero(block.judged.outside))
            if used > allowed or block.judged.not_finite:
                return None
        return used

    def above_residue(self) -> "Pair | None":
        """Return the pair with another scale, if its own is only that of rounding residue."""
        with np.errstate(all="ignore"):
            scale = self._survey and self._survey.scale_above_residue(self.golden.length)
        return Pair(self.golden, self.actual, self.tolerance.with_scale(scale)) if scale else None

    def part_of(self, index: tuple[int, ...], error: float) -> Part | None:
        """Return the part that does not allow an element this error, if there is one."""
        return self._survey.parts.part_of(index, error) if self._survey else None

    def _allowed_outliers(self) -> int:
        if not (outliers := self.tolerance.outliers):
            return 0
        present = max(finite_count(self.golden) - self.tolerance.absent, 1)
        if isinstance(outliers, int):  # They never excuse every element, or a scalar could not fail.
            return min(outliers, present - 1)
        # Go through text so that 0.29 of 100 is 29, not 28.
        return math.floor(Fraction(str(outliers)) * present)

    def _judged(self, start: int, golden: Array, actual: Array, brief: bool) -> Judged:
        with np.errstate(all="ignore"):
            caps = self._survey.caps(start, golden, actual) if self._survey else None
            return judge(self.golden.kind, golden, actual, self.tolerance, caps, brief=brief)

    def _numbers_at(self, start: int) -> tuple[int, Array, Array]:
        stop = min(start + BLOCK, self.golden.length)
        return start, self.golden.numbers_at(start, stop), self.actual.numbers_at(start, stop)

    @cached_property
    def _survey(self) -> Survey | None:
        if not self.tolerance.precision:
            return None
        with np.errstate(all="ignore"):
            return Survey(self.golden, self.tolerance, partial(_numbers, self.golden, self.actual))


def _numbers(golden: Leaf, actual: Leaf) -> Iterator[tuple[int, Array, Array]]:
    if golden.kind in ENCODED:
        yield 0, golden.array().reshape(-1), actual.array().reshape(-1)
        return
    for number, (was, now) in enumerate(zip(golden.numbers(), actual.numbers(), strict=True)):
        yield number * BLOCK, was, now


def deviation(golden: Leaf, actual: Leaf, *, absolute: bool = False) -> Deviation | None:
    """Measure how far one float array is from another. Return None if a NaN or an infinity is on one side only."""
    anything = Tolerance("", rtol=ANY_ERROR, atol=ANY_ERROR, rms=math.inf, scale=scale_of(golden, golden.kind))
    pair = Pair(golden, actual, anything._replace(absolute_rms=math.inf) if absolute else anything)
    if pair.outliers_used() is None or not pair.overall:
        return None
    return Deviation(pair.overall.largest, None if absolute else pair.overall.rms)
