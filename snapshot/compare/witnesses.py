"""Decide whether noise can have swamped an element, that is, moved it by more than a quarter of its size.

Noise does that to numbers that are small by chance, like a sum that nearly cancels. But then it shows on other
elements too, which are its witnesses. A tiny probability or a score that was set to zero has none.
"""

import math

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


class Witnesses:
    """Call `add` with each block, and then `caps`, both under np.errstate(all="ignore")."""

    def __init__(self, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self._eps = FLOATS[tolerance.precision].eps
        self._reach = min(_REACH, 1 / (4 * self._eps))
        # For each power of two: how many elements of that size are not swamped, and the largest of their errors.
        self._counts, self._noise = np.zeros((2, 2 * _EXPONENTS))
        self._factors = np.zeros(3)  # The count, the sum and the sum of squares of actual / golden where swamped.
        self._swamped = self._noisy = 0
        self._has_negatives = False

    def add(self, golden: Array, actual: Array, sizes: Array, errors: Array, swamped: Array) -> None:
        self._has_negatives = self._has_negatives or bool((golden.real < 0).any())
        spared = ~swamped & (sizes > self._tolerance.least_move)
        peers = sizes[spared & (sizes < self._reach * self._tolerance.atol)]
        self._counts += np.bincount(_bins(peers), minlength=self._counts.size)
        beyond_rounding = errors - _OWN_ROUNDING * self._eps * sizes
        noisy = np.flatnonzero(spared & (beyond_rounding > 0))
        self._noisy += noisy.size
        np.maximum.at(self._noise, _bins(sizes[noisy]), beyond_rounding[noisy].astype(np.float64))
        if (at := np.flatnonzero(swamped)).size:
            self._swamped += at.size
            factors = (actual[at] / golden[at]).real[sizes[at] > 0].clip(-1000, 1000).astype(np.float64)
            self._factors += factors.size, factors.sum(), np.square(factors).sum()

    def caps(self, sizes: Array, errors: Array) -> Array:
        """Return how far each of these swamped elements may move."""
        tolerance, is_half = self._tolerance, is_narrow(self._tolerance.precision)
        reach, noise = _bins(self._reach * errors), np.maximum.accumulate(self._noise)
        if is_half and self._noisy < self._swamped:  # Noise shows on more elements than it swamps.
            noise[:] = 0
        allowed = BEYOND_WITNESSES * noise[reach]
        # One with hardly any peers that stood still may be what is left where large numbers cancel exactly, like the
        # sine of pi, unless it is far too small for that. Then any element can be its witness.
        residue = min(self._eps, FLOATS["float32"].eps) * tolerance.scale
        still = np.cumsum(self._counts)[reach] - 2 * (self._swamped - 1)
        still[(sizes > 0) & (np.maximum(sizes, errors) < _LEAST_RESIDUE * residue)] = np.inf
        # Without negative numbers, as among probabilities, a cancellation is unlikely, and one such peer rules it out.
        few, fewer = (_CROWD, 3) if self._has_negatives else (1, 1)
        allowed[still < few] += BEYOND_WITNESSES * noise[-1]
        allowed[still < fewer] += (_MOST_RESIDUE_IN_HALF if is_half else _MOST_RESIDUE) * residue
        if is_half and self._has_negatives and tolerance.is_later_call:
            # Such noise strikes few elements, so in a long run it now and then strikes one that has no witness.
            allowed += self._eps * tolerance.scale
        if self._share_a_factor():
            allowed[sizes > 0] = 0
        return np.maximum(allowed, least_swamping(tolerance, sizes))

    def _share_a_factor(self) -> bool:
        count, total, squares = self._factors.tolist()
        return bool(count >= _CROWD and math.sqrt(max(squares / count - (total / count) ** 2, 0)) < _ALIKE)


def _bins(sizes: Array) -> Array:
    bins: Array = np.frexp(sizes)[1].clip(-_EXPONENTS, _EXPONENTS - 1) + _EXPONENTS
    return bins
