"""Test whether the actual follows from the golden by a simple rule, such as a factor, a transposition or noise.

Call these functions under np.errstate(all="ignore"). Arrays that they take hold both sides at the same positions.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import Literal

import numpy as np

from snapshot.compare.defaults import fits
from snapshot.compare.tolerance import Tolerance
from snapshot.values.dtypes import FLOATS, TF32, FloatFormat
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf

SMALL_ARRAY = 1 << 17  # An array up to this length is examined in full.
_TRIED_FIRST = 32  # Most orders of axes and most shifts are wrong, and this many elements show it with little reading.
_MAX_PERMUTED_AXES = 4  # With more axes than this, only swaps of two axes are tried.
# These go from coarse to fine, because a number that fits one format also fits most of the later ones.
_LOWER_FORMATS = {
    name: FLOATS[name] for name in ("float8_e5m2", "float8_e4m3fn", "bfloat16", "float16", TF32, "float32")
}
_NOISE_MIN_ELEMENTS = 32  # Fewer elements than this are never called noise.
_NOISE_MAX_SIZE = 0.1  # The largest noise, as a share of the numbers' size.


class Elements:
    """Reads a leaf's numbers by flat position, as float64 or complex128."""

    def __init__(self, leaf: Leaf) -> None:
        self._leaf = leaf
        self._all = leaf.numbers_at(0, leaf.length) if leaf.length <= SMALL_ARRAY else None

    def __getitem__(self, at: Array) -> Array:
        if self._all is None:
            found = np.array([self._leaf.numbers_at(position, position + 1)[0] for position in at.tolist()])
        else:
            found = self._all[at]
        return found.astype(np.complex128 if found.dtype.kind == "c" else np.float64)


def coordinates(at: Array, shape: tuple[int, ...], axis: int) -> Array:
    along: Array = at // math.prod(shape[axis + 1 :]) % shape[axis]
    return along


@dataclass(frozen=True)
class Slack:
    """How far the actual may be from what an explanation predicts: the tolerance, and at least some rounding."""

    rtol: float
    atol: float

    def holds(self, predicted: Array, actual: Array, gain: float = 1.0) -> bool:
        """Return whether the actual matches the prediction. `gain` is the factor that the explanation scales by."""
        error = distance(predicted, actual)
        bound = gain * self.atol + self.rtol * np.abs(np.where(np.isfinite(predicted), predicted, 0))
        return bool((error <= bound).all())


def slack_of(kind: str, tolerance: Tolerance, golden: Array) -> Slack:
    if kind not in FLOATS:
        return Slack(0.0, tolerance.atol)
    sizes = np.unique(np.abs(golden[np.isfinite(golden)]))
    typical = float(sizes[(sizes.size - 1) // 2]) if sizes.size else 0.0
    rounding = max(2, tolerance.ulps or 0) * max(FLOATS[kind].eps, FLOATS["float64"].eps)
    return Slack(max(2 * tolerance.rtol, rounding), max(2 * tolerance.atol, rounding * typical))


def distance(first: Array, second: Array) -> Array:
    """Return |second - first|, which is 0 for two NaNs or equal infinities and infinite for other non-finite pairs."""
    error: Array = np.abs(second - first)
    same = (first == second) | (np.isnan(first) & np.isnan(second))
    return np.where(same, 0.0, np.where(np.isnan(error), np.inf, error))


def rms(errors: Array) -> float:
    sizes = np.abs(errors)
    largest = float(sizes.max(initial=0))
    if not 0 < largest < math.inf:
        return largest
    return largest * math.sqrt(np.square(sizes / largest).sum() / sizes.size)  # Unscaled squares could overflow.


def is_negated(golden: Array, actual: Array, slack: Slack) -> bool:
    # Noise can flip the sign of a number near zero, but seldom gives exactly its negative.
    return slack.holds(-golden, actual) and 100 * rms(distance(-golden, actual)) < rms(distance(golden, actual))


def factor_or_offset(golden: Array, actual: Array, slack: Slack) -> tuple[Literal["scaled", "offset"], complex] | None:
    """Return the factor or the offset that was applied to all elements, if one fits clearly better than the other."""
    if not (finite := np.isfinite(golden)).all():
        if distance(golden[~finite], actual[~finite]).any():
            return None
        golden, actual = golden[finite], actual[finite]
    if not np.isfinite(actual).all():  # An infinite factor would fit numbers that all overflowed.
        return None
    others = golden[golden != golden[:1]]
    if (others == others[:1]).all() or (actual == actual[0]).all():  # A line fits any two distinct numbers.
        return None
    unit = golden / np.abs(golden).max()
    factor = (unit.conj() * actual).sum() / (unit.conj() * golden).sum()
    term = (actual - golden).mean()
    # Allow for the rounding of the fit itself, which the slack of integers does not.
    slack = Slack(max(slack.rtol, 1e-14), slack.atol)
    scaled, offset, unexplained = (rms(distance(fit, actual)) for fit in (golden * factor, golden + term, golden))
    if 4 * scaled < min(offset, unexplained) and slack.holds(golden * factor, actual, abs(factor)):
        return "scaled", complex(factor)
    if 4 * offset < min(scaled, unexplained) and slack.holds(golden + term, actual):
        return "offset", complex(term)
    return None


def lower_precision(golden: Array, actual: Array) -> str | None:
    """Return the format that holds every actual number and that the golden rounds to, give or take a step."""
    was, now = (np.concatenate([side.real, side.imag]) if side.dtype.kind == "c" else side for side in (golden, actual))
    finite = np.isfinite(was) & np.isfinite(now)
    was, now = was[finite], now[finite]
    for name, format_ in _LOWER_FORMATS.items():
        if not fits(format_, now).all():
            continue
        if (np.abs(now - was) > np.maximum(_step(now, format_), _step(was, format_))).any():
            continue
        # Round numbers fit any format, so some must have needed the rounding, and be large enough to show it.
        rounded = ~fits(format_, was) & (np.abs(now) >= 2.0**format_.min_exponent)
        if np.unique(was[rounded]).size >= 3:
            return name
    return None


def _step(numbers: Array, format_: FloatFormat) -> Array:
    exponent = np.frexp(np.maximum(np.abs(numbers), 2.0**format_.min_exponent))[1] - 1
    step: Array = np.ldexp(1.0, exponent - format_.mantissa_bits)
    return step


def noise(golden: Array, actual: Array, columns: Array, largest: float) -> float | None:
    """Return the size of the errors relative to the numbers, if they are small, everywhere and without a pattern.

    `columns` has each element's index on the last axis, and `largest` is the largest error of the whole array.
    """
    real = np.isfinite(golden) & (golden != 0)
    golden, errors, columns = golden[real], (actual - golden)[real], columns[real]
    if golden.size < _NOISE_MIN_ELEMENTS or not np.isfinite(errors).all() or not (size := rms(errors)):
        return None
    if size > _NOISE_MAX_SIZE * rms(golden - golden.mean()) or largest > 10 * np.abs(errors).max():
        return None
    # Order by position, by column and by value. A bias, a wrong row and a wrong function each show in one of these.
    orders = [np.arange(golden.size), np.argsort(columns, kind="stable"), np.argsort(golden.real, kind="stable")]
    for candidate in (errors, errors / np.abs(golden)):  # Noise has a constant size, or grows with the numbers.
        standard = candidate / rms(candidate)
        if (np.abs(standard) ** 4).mean() < 7 and all(_is_patternless(standard[order]) for order in orders):
            return size / rms(golden)
    return None


def _is_patternless(errors: Array) -> bool:
    """Return whether neighbouring errors are uncorrelated and no stretch is free of them.

    The errors must be scaled to a mean square of 1.
    """
    if abs((errors[1:].conj() * errors[:-1]).sum()) / errors.size > max(0.1, 3 / math.sqrt(errors.size)):
        return False
    return min(map(rms, np.array_split(errors, min(8, errors.size // 16)))) > 0.3


def transposition(
    shapes: tuple[tuple[int, ...], tuple[int, ...]], golden: Elements, actual: Elements, at: Array, slack: Slack
) -> tuple[int, ...] | None:
    """Return the axes for numpy.transpose that turn the golden into the actual, if there are any."""
    was, now = shapes
    for axes in _orders(len(was)):
        if tuple(was[axis] for axis in axes) != now:
            continue
        for some in (at[:_TRIED_FIRST], at):
            source = np.zeros_like(some)
            for place, axis in enumerate(axes):
                source += coordinates(some, now, place) * math.prod(was[axis + 1 :])
            if not slack.holds(predicted := golden[source], found := actual[some]):
                break
        else:
            varies = not slack.holds(found[:1], found)
            if varies and (was != now or _fits_far_better(predicted, golden[at], found)):
                return axes
    return None


def _orders(count: int) -> Iterator[tuple[int, ...]]:
    """Yield the orders of axes to try. Swaps of two axes come first, starting with the last two."""
    for first, second in reversed(list(combinations(range(count), 2))):
        yield tuple({first: second, second: first}.get(axis, axis) for axis in range(count))
    if count <= _MAX_PERMUTED_AXES:
        yield from (axes for axes in permutations(range(count)) if sum(a != b for a, b in enumerate(axes)) > 2)


def shift(
    shape: tuple[int, ...], golden: Elements, actual: Elements, at: Array, slack: Slack
) -> tuple[int, int] | None:
    """Return the axis and the step of a shift, if exactly one fits. The elements shifted in at the edge are ignored."""
    fitting = []
    for axis, step in ((axis, step) for axis, size in enumerate(shape) if size > 2 for step in (1, -1)):
        for some in (at[:_TRIED_FIRST], at):
            inner = some[coordinates(some, shape, axis) != (0 if step > 0 else shape[axis] - 1)]
            predicted, found = golden[inner - step * math.prod(shape[axis + 1 :])], actual[inner]
            if not slack.holds(predicted, found):
                break
        else:
            in_place = golden[inner]
            if np.count_nonzero(distance(in_place, found)) >= 3 and _fits_far_better(predicted, in_place, found):
                fitting.append((axis, step))
    return fitting[0] if len(fitting) == 1 else None


def _fits_far_better(predicted: Array, in_place: Array, actual: Array) -> bool:
    """Return whether the prediction fits far better than the unmoved golden does.

    The slack alone is not enough, because neighbours in smooth data are always within it.
    """
    return 10 * rms(distance(predicted, actual)) < rms(distance(in_place, actual))


def is_permuted(golden: Leaf, actual: Leaf) -> bool:
    """Return whether the actual has the golden's numbers, bit for bit, in another order."""
    return _unordered_digest(golden) == _unordered_digest(actual)


def _unordered_digest(leaf: Leaf) -> int:
    total = 0
    for block in leaf.source.blocks():
        words = block.view(f"u{min(block.itemsize, 8)}").astype(np.uint64)
        for _ in range(2):
            words *= np.uint64(0x9E3779B97F4A7C15)
            words ^= words >> np.uint64(29)
        total += int(words.sum())
    return total % 2**64
