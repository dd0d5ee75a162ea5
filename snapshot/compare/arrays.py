"""The one comparison of two arrays with the same shape and dtype. It holds one block at a time.

Verdicts, reports, diagnoses and calibration all go through `Pair.blocks`, so they cannot disagree about an element.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from snapshot.compare.elements import Judged, judge
from snapshot.compare.overall import Overall
from snapshot.compare.parts import Part, Parts
from snapshot.compare.tolerance import ANY_ERROR, Tolerance
from snapshot.compare.witnesses import Witnesses, least_swamping
from snapshot.values.deviation import Deviation
from snapshot.values.dtypes import FLOATS
from snapshot.values.statistics import finite_count, scale_of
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

    def blocks(self, overall: Overall | None = None, *, brief: bool = False) -> Iterator[Block]:
        """Yield each block with its elements that differ. `brief` leaves out those that pass by a wide margin."""
        for start, golden, actual in self._numbers():
            with np.errstate(all="ignore"):
                if overall:
                    overall.add(golden, actual)
                caps = self._caps(start, golden, actual) if self.tolerance.precision else None
                judged = judge(self.golden.kind, golden, actual, self.tolerance, caps, brief=brief)
            yield Block(start, golden, actual, judged)

    def new_overall(self) -> Overall | None:
        """Return what `blocks` is to fill, if the tolerance bounds the array as a whole."""
        is_bounded = self.tolerance.rms is not None or self.tolerance.absolute_rms is not None
        return Overall(self.golden, self.tolerance) if is_bounded else None

    def outliers_used(self, overall: Overall | None = None) -> int | None:
        """Return how many of the allowed outliers the arrays need to pass, or None if they fail."""
        allowed, used, overall = self._allowed_outliers(), 0, overall or self.new_overall()
        for block in self.blocks(overall, brief=True):
            used += int(np.count_nonzero(block.judged.outside))
            if used > allowed or block.judged.not_finite:
                return None
        return None if overall and overall.ratio > 1 else used

    def part_of(self, index: tuple[int, ...], error: float) -> Part | None:
        """Return the part that does not allow an element this error, if there is one."""
        return self._survey[0].part_of(index, error)

    def _allowed_outliers(self) -> int:
        if not (outliers := self.tolerance.outliers):
            return 0
        present = max(finite_count(self.golden) - self.tolerance.absent, 1)
        if isinstance(outliers, int):  # They never excuse every element, or a scalar could not fail.
            return min(outliers, present - 1)
        # Go through text so that 0.29 of 100 is 29, not 28.
        return math.floor(Fraction(str(outliers)) * present)

    def _numbers(self) -> Iterator[tuple[int, Array, Array]]:
        if self.golden.kind in ENCODED:
            yield 0, self.golden.array().reshape(-1), self.actual.array().reshape(-1)
            return
        for number, (golden, actual) in enumerate(zip(self.golden.numbers(), self.actual.numbers(), strict=True)):
            yield number * BLOCK, golden, actual

    def _caps(self, start: int, golden: Array, actual: Array) -> Array | None:
        """Return how far the rest of the array allows each element of a block to move."""
        sizes, errors = _sizes_and_errors(golden, actual)
        if not (errors > FLOATS[self.tolerance.precision].eps * sizes).any():  # One ULP needs no evidence.
            return None
        parts, witnesses = self._survey
        at = np.flatnonzero(errors > max(parts.sure, FLOATS[self.tolerance.precision].eps) * sizes)
        caps = np.full(golden.size, np.inf, errors.dtype)
        caps[at] = parts.caps(start, sizes, errors, at)
        if (at := at[errors[at] > least_swamping(self.tolerance, sizes[at])]).size:
            caps[at] = np.minimum(caps[at], witnesses.caps(sizes[at], errors[at]))
        return caps

    @cached_property
    def _survey(self) -> tuple[Parts, Witnesses]:
        parts, witnesses = Parts(self.golden.shape, self.tolerance), Witnesses(self.tolerance)
        with np.errstate(all="ignore"):
            for start, golden, actual in self._numbers():
                sizes, errors = _sizes_and_errors(golden, actual)
                swamped = errors > least_swamping(self.tolerance, sizes)
                parts.add(start, sizes, errors, swamped)
                witnesses.add(golden, actual, sizes, errors, swamped)
            parts.finish()
        return parts, witnesses


def _sizes_and_errors(golden: Array, actual: Array) -> tuple[Array, Array]:
    """What is not finite is no evidence, so it counts as a zero that has not moved."""
    sizes, errors = np.abs(golden), np.abs(actual - golden)
    if not errors.max() + sizes.max() < np.inf:
        unknown = ~(np.isfinite(errors) & np.isfinite(sizes))
        sizes[unknown] = errors[unknown] = 0
    return sizes, errors


def deviation(golden: Leaf, actual: Leaf, *, absolute: bool = False) -> Deviation | None:
    """Measure how far one float array is from another. Return None if a NaN or an infinity is on one side only."""
    anything = Tolerance("", rtol=ANY_ERROR, atol=ANY_ERROR, scale=scale_of(golden, golden.kind))
    anything = anything._replace(absolute_rms=math.inf) if absolute else anything
    overall = Overall(golden, anything)
    if Pair(golden, actual, anything).outliers_used(overall) is None:
        return None
    return Deviation(overall.largest, None if absolute else overall.rms)
