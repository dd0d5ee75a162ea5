"""Decide whether noise can have swamped an element, that is, moved it by more than a quarter of its size.

Noise does that to numbers that are small by chance, like a sum that nearly cancels. But then it shows on other
elements too, which are its witnesses. A tiny probability or a score that was set to zero has none.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from snapshot.compare.defaults import is_narrow
from snapshot.compare.tolerance import Tolerance
from snapshot.values.dtypes import FLOATS
from snapshot.values.stored_form import Array

SWAMPED = 0.25
BEYOND_WITNESSES = 4.0  # How many times as far as its witnesses an element may move.
# The peers of a swamped element are the others that are at most this many times as large as its error. If it is small
# by chance, many of them are too, and they carry the same noise.
_REACH = 4096.0
_OWN_ROUNDING = 2.0  # In eps. So much of a witness's error says nothing about the other elements.
# What an exact cancellation leaves behind, in eps of the scale. Half precision counts in float32's eps.
_LEAST_RESIDUE, _MOST_RESIDUE, _MOST_RESIDUE_IN_HALF = 2.0**-8, 4.0, 32.0
_CROWD, _ALIKE = 8, 0.1  # So many swamped elements are not multiplied by nearly the same factor by chance.
_EXPONENTS = 1100  # The powers of two that are told apart, on each side of 1.


def least_swamping(tolerance: Tolerance, sizes: Array) -> Array:
    """Return the errors above which elements of these sizes are swamped."""
    share = max(SWAMPED, _OWN_ROUNDING * FLOATS[tolerance.precision].eps)
    return np.maximum(share * sizes, tolerance.least_move)


class Census:
    """What all elements together say. Only an array with a suspect needs it, so it takes a pass of its own."""

    def __init__(self, tolerance: Tolerance, blocks: Iterable[tuple[Array, Array, Array]]) -> None:
        """`blocks` yields the golden's numbers, their sizes and their errors."""
        counts = np.zeros(2 * _EXPONENTS)
        self.has_negatives = False
        self.noise_of_large = 0.0  # The largest error of an element of at least the typical size.
        self.noise_of_all = 0.0  # The largest error, beyond its own rounding, of an element that is not swamped.
        for golden, sizes, errors in blocks:
            counts += np.bincount(_bins(sizes[sizes > tolerance.least_move]), minlength=counts.size)
            self.has_negatives = self.has_negatives or bool((golden.real < 0).any())
            self.noise_of_large = max(self.noise_of_large, float((errors * (sizes >= tolerance.scale)).max()))
            noise = _beyond_rounding(tolerance, sizes, errors) * (errors <= least_swamping(tolerance, sizes))
            self.noise_of_all = max(self.noise_of_all, float(noise.max()))
        self.counts = counts.cumsum()  # How many numbers lie between zero and each power of two.


class Witnesses:
    """Call `add` for each block, and then `caps`, both under np.errstate(all="ignore")."""

    def __init__(self, tolerance: Tolerance, census: Callable[[], Census]) -> None:
        self._tolerance, self._census = tolerance, census
        self._eps = FLOATS[tolerance.precision].eps
        self._reach = min(_REACH, 1 / (4 * self._eps))
        self._noise = np.zeros(2 * _EXPONENTS)  # The largest error of the witnesses of each size.
        self._factors = np.zeros(3)  # The count, the sum and the sum of squares of actual / golden where swamped.
        self._swamped = self._noisy = 0

    def add(self, golden: Array, actual: Array, sizes: Array, errors: Array, is_swamped: Array) -> None:
        """Add the elements that moved by enough of their size to be swamped, or a witness to a peer."""
        noise = _beyond_rounding(self._tolerance, sizes, errors)
        noisy = ~is_swamped & (noise > 0)
        np.maximum.at(self._noise, _bins(sizes[noisy]), noise[noisy].astype(np.float64))
        self._noisy += int(np.count_nonzero(noisy))
        if swamped := int(np.count_nonzero(is_swamped)):
            self._swamped += swamped
            factors = (actual / golden).real[is_swamped & (sizes > 0)].clip(-1000, 1000)
            self._factors += factors.size, float(factors.sum()), float(np.square(factors).sum())

    def caps(self, sizes: Array, errors: Array) -> Array:
        """Return how far each of these swamped elements may move."""
        tolerance, is_half = self._tolerance, is_narrow(self._tolerance.precision)
        # In half precision, noise shows on more elements than it swamps.
        leeway = 0.0 if is_half and self._noisy < self._swamped else BEYOND_WITNESSES
        reach = _bins(self._reach * errors)
        allowed = leeway * np.maximum.accumulate(self._noise)[reach]
        if (errors > allowed).any():
            allowed += self._without_peers(sizes, errors, reach, leeway)
        if self._share_a_factor():
            allowed[sizes > 0] = 0
        return np.maximum(allowed, least_swamping(tolerance, sizes))

    def _without_peers(self, sizes: Array, errors: Array, reach: Array, leeway: float) -> Array:
        """Return the room of those that have hardly any peers which stood still.

        Such an element may be what is left where large numbers cancel exactly, like the sine of pi, unless it is far
        too small for that. Any element can be its witness.
        """
        tolerance, is_half = self._tolerance, is_narrow(self._tolerance.precision)
        census = self._census()
        residue = min(self._eps, FLOATS["float32"].eps) * tolerance.scale
        still = census.counts[reach] - (sizes > 0) - 3 * (self._swamped - 1.0)
        still[(sizes > 0) & (np.maximum(sizes, errors) < _LEAST_RESIDUE * residue)] = np.inf
        # Without negative numbers, as among probabilities, a cancellation is unlikely, and one such peer rules it out.
        few, fewer = (_CROWD, 3) if census.has_negatives else (1, 1)
        most = _MOST_RESIDUE_IN_HALF if is_half else _MOST_RESIDUE
        room: Array = leeway * census.noise_of_all * (still < few) + most * residue * (still < fewer)
        # Noise in half precision strikes few elements. In a long run, it now and then strikes one that has no witness.
        is_unlucky = is_half and census.has_negatives and tolerance.is_later_call
        return room + self._eps * tolerance.scale if is_unlucky else room

    def _share_a_factor(self) -> bool:
        count, total, squares = self._factors.tolist()
        return bool(count >= _CROWD and math.sqrt(max(squares / count - (total / count) ** 2, 0)) < _ALIKE)


def _beyond_rounding(tolerance: Tolerance, sizes: Array, errors: Array) -> Array:
    beyond: Array = errors - _OWN_ROUNDING * FLOATS[tolerance.precision].eps * sizes
    return beyond


def _bins(sizes: Array) -> Array:
    bins: Array = np.minimum(np.maximum(np.frexp(sizes)[1] + _EXPONENTS, 0), 2 * _EXPONENTS - 1)
    return bins
