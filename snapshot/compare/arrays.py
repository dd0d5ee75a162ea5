"""The one comparison of two arrays with the same shape and dtype. It holds one block at a time.

Verdicts, reports, diagnoses and calibration all go through `Pair.blocks`, so they cannot disagree about an element.
"""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from snapshot.compare.elements import Judged, judge
from snapshot.compare.slices import Slice
from snapshot.compare.survey import Survey
from snapshot.compare.tolerance import ANY_ERROR, Tolerance
from snapshot.values.dtypes import FLOATS
from snapshot.values.statistics import Deviation, finite_count, mask_limit, scale_of, statistics_of
from snapshot.values.stored_form import ENCODED, Array
from snapshot.values.tree import BLOCK, Leaf

_ROUNDED_EACH_WAY = 8  # Fewer elements than this could all land on round numbers by chance.
# Rough noise may make this share of the elements suspect, and this share of it may be a factor that they all have.
_ROUGH_SUSPECTS, ROUGH_LEAN = 0.01, 0.25
_FEWEST_ZEROED, _BY_CHANCE = 8, 2  # In elements. Even a short array may have so many that are small by chance.
_MASK_GAP = 32  # Where typical numbers come nearer to a mask than this factor, it may be one of them.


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
            yield Block(start, golden, actual, self._judged(start, golden, actual, survey, brief=brief))

    @cached_property
    def overall(self) -> "Overall | None":
        """The figures of the array as a whole, if the tolerance bounds them."""
        if self.tolerance.rms is None and self.tolerance.absolute_rms is None:
            return None
        return Overall(self.golden, self.tolerance, _numbers(self.golden, self.actual))

    @cached_property
    def relative_rms(self) -> float:
        """The RMS error as a share of the golden's RMS. A NaN or an infinity on one side only makes it infinite.

        A mask that both sides have is left out like an infinity, since it would dwarf every error.
        """
        statistics, limit = statistics_of(self.golden), mask_limit(self.golden.kind)
        assert statistics
        low, high = statistics.low or 0.0, statistics.high or 0.0
        has_masks = low <= limit and 0 < statistics.scale < -limit / _MASK_GAP
        unit = statistics.scale if has_masks else max(abs(low), abs(high))  # Squares in it stay within range.
        errors = sizes = 0.0
        with np.errstate(all="ignore"):
            for _, golden, actual in _numbers(self.golden, self.actual):
                was = golden.astype(np.promote_types(golden.dtype, np.float64))
                moves = actual - was
                if not (finite := np.isfinite(moves)).all() or not unit:
                    doubtful = ~finite if unit else slice(None)
                    if not np.array_equal(golden[doubtful], actual[doubtful], equal_nan=True):
                        return math.inf
                if has_masks:
                    was[(was <= limit) & (moves == 0)] = 0
                moves, was = moves / unit, was / unit
                errors, sizes = errors + dot(moves, moves), sizes + dot(was, was)
        return math.inf if math.isinf(errors) else math.sqrt(errors / sizes) if sizes else 0.0

    def outliers_used(self) -> int | None:
        """Return how many of the allowed outliers the arrays need to pass, or None if they fail."""
        allowed, used = self._allowed_outliers(), 0
        if self.overall and self.overall.ratio > 1:
            return None
        if self.tolerance.rel_rms is not None and self.relative_rms > self.tolerance.rel_rms:
            return None
        # Evidence only narrows the bounds, so an array that fails without it is spared the weighing.
        if self._survey and (start := self._survey.suspect_block) is not None:
            judged = self._judged(*self._numbers_at(start), None, brief=True)
            if np.count_nonzero(judged.outside) > allowed:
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

    def slice_of(self, index: tuple[int, ...], error: float) -> Slice | None:
        """Return the slice that does not allow an element this error, if there is one."""
        return self._survey.slices.slice_of(index, error) if self._survey else None

    def _allowed_outliers(self) -> int:
        if not (outliers := self.tolerance.outliers):
            return 0
        present = max(finite_count(self.golden) - self.tolerance.absent, 1)
        if isinstance(outliers, int):  # They never excuse every element, or a scalar could not fail.
            return min(outliers, present - 1)
        # Go through text so that 0.29 of 100 is 29, not 28.
        return math.floor(Fraction(str(outliers)) * present)

    def _judged(self, start: int, golden: Array, actual: Array, survey: Survey | None, *, brief: bool) -> Judged:
        with np.errstate(all="ignore"):
            caps = survey.caps(start, golden, actual) if survey else None
            if self.tolerance.is_for_scalars:
                caps = self._caps_of_ids(golden, actual)
            places = self.tolerance.last_places
            floors = places.numbers_at(start, start + golden.size) if places else None
            return judge(self.golden.kind, golden, actual, self.tolerance, caps, floors, brief=brief)

    def _caps_of_ids(self, golden: Array, actual: Array) -> Array:
        """A scalar that is whole on both sides, although it has room for a fraction, may move by one ULP."""
        kind, held, sizes = self.golden.kind, self.tolerance.held, np.abs(golden)
        is_id = (golden % 1 == 0) & (actual % 1 == 0) & (sizes < 1 / (2 * FLOATS[kind].eps))
        return np.where(is_id, FLOATS[held if held == self.tolerance.dtype else kind].eps * sizes, np.inf)

    def _numbers_at(self, start: int) -> tuple[int, Array, Array]:
        stop = min(start + BLOCK, self.golden.length)
        return start, self.golden.numbers_at(start, stop), self.actual.numbers_at(start, stop)

    @cached_property
    def _survey(self) -> Survey | None:
        if not self.tolerance.precision or self.tolerance.is_for_scalars:
            return None
        with np.errstate(all="ignore"):
            survey = Survey(self.golden, self.tolerance, partial(_numbers, self.golden, self.actual))
            if not (self.tolerance.step and self.tolerance.step.is_rough):
                return survey
            return survey if self._convicts(survey) else None

    def _convicts(self, survey: Survey) -> bool:
        """Rough noise swamps a few small channels. But it sets them to zero only at the kink of a ReLU."""
        suspects = zeroed = 0
        worst = 0.0
        for start, golden, actual in map(self._numbers_at, survey.doubtful_blocks):
            errors = np.abs(actual - golden)
            is_suspect = errors > survey.caps(start, golden, actual)
            suspects += int(np.count_nonzero(is_suspect))
            zeroed += int(np.count_nonzero(is_suspect & (actual == 0)))
            worst = max(worst, float(errors[is_suspect].max(initial=0)))
        statistics = statistics_of(self.golden)
        if zeroed >= _FEWEST_ZEROED and statistics and (statistics.low or 0.0) < 0:
            return True
        is_by_chance = suspects <= _BY_CHANCE and not zeroed and worst <= self.tolerance.typical.atol
        return suspects > _ROUGH_SUSPECTS * finite_count(self.golden) and not is_by_chance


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


class Overall:
    """The bounds on an array as a whole. It can fail on one of them with no element outside its tolerance.

    Errors are absolute under `rms=`, and else shares of |golden| + scale.
    """

    def __init__(self, golden: Leaf, tolerance: Tolerance, blocks: Iterable[tuple[int, Array, Array]]) -> None:
        self._tolerance = tolerance
        self._is_absolute = tolerance.absolute_rms is not None
        self._count = max(finite_count(golden) - (tolerance.absent if self._is_absolute else 0), 1)
        self._squares = self._products = self._weights = self.largest = 0.0
        step = tolerance.step
        # The last two bits that the step's dtype has, and all below them, in a float32. It is 0 once one is seen set.
        bits = FLOATS[tolerance.precision].mantissa_bits if step and step.needs_all_bits else None
        self._low_bits = 2 ** (25 - bits) - 1 if bits else 0
        self._grew = self._shrank = self._beyond = self._present = 0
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
                if median := self._tolerance.step.median:
                    self._beyond += int(np.count_nonzero(np.abs(errors) > median))
                    self._present += int(np.count_nonzero((np.abs(weights) > 0) | (np.abs(errors) > 0)))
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
    def beyond_median(self) -> float:
        """The share of the elements that moved by more than most of them may. Zeros that stayed do not count."""
        return self._beyond / self._present if self._present else 0.0

    @property
    def allowed_factor(self) -> float | None:
        if not (step := self._tolerance.step):
            return None
        noise = math.sqrt(self._squares / self._weights) if step.is_rough and self._weights else 0.0
        return max(step.factor, ROUGH_LEAN * noise)

    @property
    def lost_bits(self) -> bool:
        """Whether every element has been rounded to a lower precision than the golden has."""
        return min(self._grew, self._shrank) >= _ROUNDED_EACH_WAY

    @property
    def ratio(self) -> float:
        """The largest of the figures as a multiple of its bound. The array passes up to 1."""
        tolerance = self._tolerance
        bounded = [(self.rms, tolerance.absolute_rms if self._is_absolute else tolerance.rms)]
        bounded.append((abs(self.factor), self.allowed_factor))
        bounded.append((self.beyond_median, 0.5))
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
