"""Decide whether noise can have swamped an element, that is, moved it by more than a quarter of its size.

Noise does that to numbers that are small by chance, like a sum that nearly cancels. But then it shows on other
elements too, which are its witnesses. A tiny probability or a score that was set to zero has none.
"""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from snapshot.compare.defaults import is_narrow
from snapshot.compare.tolerance import Tolerance
from snapshot.values.dtypes import FLOATS
from snapshot.values.stored_form import Array

Blocks = Callable[[], Iterable[tuple[int, Array, Array]]]  # It reads both arrays, and gives each block's start too.

SWAMPED = 0.25
BEYOND_WITNESSES = 4.0  # How many times as far as its witnesses an element may move.
# The peers of a swamped element are the others that are at most this many times as large as its error. If it is small
# by chance, many of them are too, and they carry the same noise.
_REACH = 4096.0
_OWN_ROUNDING = 2.0  # In eps. So much of a witness's error says nothing about the other elements.
# Where terms cancel exactly, they leave about one eps of their size. They are taken to be as large as the largest
# element, but between these multiples of the scale.
_SMALLEST_TERMS, _LARGEST_TERMS = 4.0, 64.0
_FAR_BELOW, _FAR_BELOW_IF_UNSIGNED = 2.0**-10, 2.0**-6  # What is below this share of that is no residue.
_CROWD, _ALIKE = 8, 0.1  # So many swamped elements do not move in nearly the same way by chance.
_FEW = 5  # So few numbers may all keep their bits on other kernels.
_LEAST_RESIDUE = 1 / 64  # As a share of the noise of the large elements.
MASK_FROM = 999.0
_MOST_WAITING = 1 << 12  # In elements.
_EXPONENTS = 1100  # The powers of two that are told apart, on each side of 1.


def sizes_and_errors(golden: Array, actual: Array) -> tuple[Array, Array, bool]:
    """Also return whether all are finite. What is not is no evidence, and counts as a zero that has not moved."""
    sizes, errors = np.abs(golden), np.abs(actual - golden)
    # A complex modulus can overflow although the error is finite.
    if not (is_finite := largest(errors) < math.inf and (golden.dtype.kind != "c" or largest(sizes) < math.inf)):
        unknown = ~(np.isfinite(errors) & np.isfinite(sizes))
        sizes[unknown] = errors[unknown] = 0
    return sizes, errors, is_finite


def largest(block: Array) -> float:
    """On a short array, this takes a fifth of the time of `max`."""
    return float(block[block.argmax()])


def least_swamping(tolerance: Tolerance, sizes: Array) -> Array:
    """Return the errors above which elements of these sizes are swamped."""
    share = max(SWAMPED, _OWN_ROUNDING * FLOATS[tolerance.precision].eps)
    return np.maximum(share * sizes, tolerance.least_move)


def are_no_masks(sizes: Array, errors: Array) -> Array:
    """A zero or a large number may be a mask or a fill value, unless it has moved."""
    found: Array = (errors > 0) | ((sizes > 0) & (sizes < MASK_FROM))
    return found


def is_residue_of(noise: float, sizes: Array | float) -> Any:
    """Return which sizes are about those of the residue that comes with this noise of larger numbers."""
    return (sizes > _LEAST_RESIDUE * noise) & (sizes < BEYOND_WITNESSES * noise)


class Census:
    """What all elements together say. Only an array with a suspect needs it, so it takes a pass of its own."""

    def __init__(self, tolerance: Tolerance, blocks: Blocks) -> None:
        counts, high = np.zeros(2 * _EXPONENTS), 0.0
        self.has_negatives = False  # Without them, as among probabilities, a cancellation is unlikely.
        self.noise_of_large = 0.0  # The largest error of an element of at least the typical size.
        self.noise_of_huge = 0.0  # The same for those that are thousands of times as large.
        self.noise_of_all = 0.0  # The largest error, beyond its own rounding, of an element that is not swamped.
        self.moved = 0
        self.path = 0.0  # The distances between neighbours, added up.
        for _, golden, actual in blocks():
            sizes, errors, _ = sizes_and_errors(golden, actual)
            counts += np.bincount(_bins(sizes[sizes > tolerance.least_move]), minlength=counts.size)
            high = max(high, largest(sizes))
            # Residue has either sign. A number that was just negated is no sign of it.
            is_negative = (golden.real < 0) | ((actual.real < 0) & (np.abs(actual + golden) > sizes / 8))
            self.has_negatives = self.has_negatives or bool((is_negative & are_no_masks(sizes, errors)).any())
            self.noise_of_huge = max(self.noise_of_huge, largest(errors * (sizes > _REACH * tolerance.scale)))
            self.noise_of_large = max(self.noise_of_large, largest(errors * (sizes >= tolerance.scale)))
            noise = _beyond_rounding(tolerance, sizes, errors) * (errors <= least_swamping(tolerance, sizes))
            self.noise_of_all = max(self.noise_of_all, largest(noise))
            self.moved += int(np.count_nonzero(errors))
            self.path += float(np.abs(np.diff(sizes[sizes > 0])).sum())
        self.counts = counts.cumsum()  # How many numbers lie between zero and each power of two.
        terms = min(max(high, _SMALLEST_TERMS * tolerance.scale), _LARGEST_TERMS * tolerance.scale)
        self.residue = min(FLOATS[tolerance.precision].eps, FLOATS["float32"].eps) * terms


class _Moves:
    """What the elements that moved far say, without the others."""

    def __init__(self, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self.noise = np.zeros(2 * _EXPONENTS)  # The largest error of the witnesses of each size.
        self.noisy = 0  # How many witnesses there are.
        # The count, the sum and the sum of squares of the factors that swamped elements changed by, and of the shifts.
        self.factors, self.shifts = np.zeros((2, 3))

    def add(self, golden: Array, actual: Array) -> None:
        sizes, errors = np.abs(golden), np.abs(actual - golden)
        is_swamped = errors > least_swamping(self._tolerance, sizes)
        noise = _beyond_rounding(self._tolerance, sizes, errors)
        noisy = ~is_swamped & (noise > 0)
        np.maximum.at(self.noise, _bins(sizes[noisy]), noise[noisy].astype(np.float64))
        self.noisy += int(np.count_nonzero(noisy))
        at = np.flatnonzero(is_swamped & (sizes > 0))
        golden, actual = golden[at], actual[at]
        for sums, changes in (self.factors, actual / golden), (self.shifts, (actual - golden) / self._tolerance.scale):
            changes = changes.real.astype(np.float64).clip(-1000, 1000)
            sums += changes.size, changes.sum(), np.square(changes).sum()


class Witnesses:
    """Call `add` for each block, and then `caps`, both under np.errstate(all="ignore")."""

    def __init__(self, tolerance: Tolerance, blocks: Blocks) -> None:
        self._tolerance, self._blocks = tolerance, blocks
        self._weighed: _Moves | None = None
        self._waiting: list[tuple[Array, Array]] = []  # Most arrays have no suspect, so these wait until one asks.
        self._waiting_count = self.swamped = 0

    def add(self, golden: Array, actual: Array, swamped: int) -> None:
        """Add the elements that moved by enough of their size to be swamped, or a witness to a peer."""
        self._waiting.append((golden, actual))
        self._waiting_count += golden.size
        self.swamped += swamped
        if self._waiting_count > _MOST_WAITING:
            self._moves()

    def _moves(self) -> _Moves:
        self._weighed = self._weighed or _Moves(self._tolerance)
        if self._waiting:
            golden, actual = map(np.concatenate, zip(*self._waiting, strict=True))
            self._waiting, self._waiting_count = [], 0
            self._weighed.add(golden, actual)
        return self._weighed

    @cached_property
    def census(self) -> Census:
        return Census(self._tolerance, self._blocks)

    def caps(self, sizes: Array, errors: Array) -> Array:
        """Return how far each of these swamped elements may move."""
        tolerance, moves = self._tolerance, self._moves()
        eps, is_half = FLOATS[tolerance.precision].eps, is_narrow(tolerance.precision)
        # In half precision, noise shows on more elements than it swamps.
        leeway = 0.0 if is_half and moves.noisy < self.swamped else BEYOND_WITNESSES
        reach = _bins(min(_REACH, 1 / (4 * eps)) * errors)
        allowed: Array = leeway * np.maximum.accumulate(moves.noise)[reach]
        if (errors <= allowed).all() and not self.moved_alike:
            return allowed
        census = self.census
        # These are its peers that stood still. Residue is often left as it was, so each other swamped one offsets two.
        still = census.counts[reach] - (sizes > 0) - 3 * (self.swamped - 1.0)
        may_be_residue = self._may_be_residue(sizes, errors, still)
        # Residue, like the sine of pi, often has hardly any peers. Then any element can be its witness.
        allowed += may_be_residue * (census.residue + leeway * census.noise_of_all * (still < _CROWD))
        if is_half and census.has_negatives and tolerance.is_repeated:
            # Such noise strikes few elements, so in a long run it now and then strikes one that has no witness.
            allowed += eps * tolerance.scale
        elif is_half and census.has_negatives and tolerance.step and self.swamped < _CROWD:
            # A block's residual sum can cancel, and keep the one ULP by which a term moved, as large elements did.
            is_alone = np.count_nonzero(errors > allowed) == 1
            allowed += min(eps * tolerance.scale, census.noise_of_large) if is_alone else 0.0
        if self.moved_alike:
            # A function that saturates, such as GELU, may lose the end of its tail, but not most of the small numbers.
            is_scaled = abs(moves.factors[1]) > _ALIKE * moves.factors[0] and _are_alike(moves.factors, 1.0)
            allowed[(sizes > 0) & ((still < 0) | is_scaled)] = 0
        return np.maximum(allowed, least_swamping(tolerance, sizes))

    def _may_be_residue(self, sizes: Array, errors: Array, still: Array) -> Array:
        """Return which swamped elements may be what is left where larger numbers cancel exactly."""
        census = self.census
        # Other kernels move more than the residue. Half precision hides that, and a few numbers may stay by chance.
        if is_narrow(self._tolerance.precision):
            is_alone = census.moved == 1 and (still.min() >= _CROWD or not census.has_negatives)
        else:
            is_alone = (census.moved == 1 or not census.has_negatives) and not census.noise_of_large
            is_alone = is_alone and census.counts[-1] > _FEW
        least = (_FAR_BELOW if census.has_negatives else _FAR_BELOW_IF_UNSIGNED) * census.residue
        found: Array = (sizes == 0) | ((np.sqrt(sizes) * np.sqrt(errors) > least) & (not is_alone))
        return found if census.has_negatives else found & (still < 1)

    @property
    def moved_alike(self) -> bool:
        """Whether the swamped elements were all zeroed, negated, scaled or shifted in the same way."""
        if self.swamped < _CROWD or (moves := self._moves()).factors[0] < _CROWD:
            return False
        return _are_alike(moves.factors, 1.0) or _are_alike(moves.shifts, moves.shifts[1] / moves.shifts[0])


def _are_alike(sums: Array, unit: float) -> bool:
    count, total, squares = sums.tolist()
    return bool(squares / count - (total / count) ** 2 < (_ALIKE * unit) ** 2)


def _beyond_rounding(tolerance: Tolerance, sizes: Array, errors: Array) -> Array:
    beyond: Array = errors - _OWN_ROUNDING * FLOATS[tolerance.precision].eps * sizes
    return beyond


def _bins(sizes: Array) -> Array:
    bins: Array = np.minimum(np.maximum(np.frexp(sizes)[1] + _EXPONENTS, 0), 2 * _EXPONENTS - 1)
    return bins
