"""Judge the calls of one step together.

Handing on the golden hides any change that is small in each call, even one that removes the whole update. But such
errors follow the golden's motion from call to call, or add up over the calls, and noise does neither.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from snapshot.compare.arrays import ROUGH_LEAN, dot
from snapshot.compare.defaults import is_narrow, noise_unit
from snapshot.compare.differences import ArrayDifference, Motion
from snapshot.compare.tolerance import Tolerance
from snapshot.values.dtypes import FLOATS
from snapshot.values.statistics import sampled, scale_of
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf

# How much of the motion the errors may take away or add. Rounding that always goes one way is a fair share of a motion
# below _SLOW eps, and one element says less than all, so those get the wider bound.
_SHARE, _WIDER_SHARE, _SLOW = 0.05, 0.25, 8.0
# A golden that is at rest but for rounding seems to move, and errors follow that motion. They scatter as much, though.
_SCATTER = 1.5
# How many standard deviations the errors must lean by. One call or one element is one of many tries, so it needs more.
_SURE_OF_ALL, _SURE_OF_ONE = 2.5, 5.0
_LEAST_MOTION = 2.0  # In eps. One call or one element must move this much to count.
_LEAST_MEAN = 1 / 16  # The mean error gets at least this share of the bound on one call's RMS error.
_LEAST_FACTOR = 4.0  # In units of noise. A factor that all calls share may be at least this far from 1.
_GAIN = 1.2  # In multiples of the bound on a factor that all elements of a step share.
_LONGEST_ROUND = 256  # The most arrays of one name and shape that one round of a loop may tap.
_FOLLOWED = 2048  # So many elements of a large array are followed singly.


class _Sums(NamedTuple):
    """Sums of products of the error e and the golden's motion d, both as shares of |golden| + scale."""

    ed: Array
    dd: Array
    ee: Array
    eded: Array

    def leans(self, share: float, sure: float, least: float = 0.0) -> Array:
        """Return where the errors are explained by the motion. `least` is the smallest `dd` that counts."""
        lean, scatter = np.abs(self.ed), self.ee - self.ed**2 / self.dd
        found: Array = (lean > share * self.dd + _SCATTER * scatter) & (lean**2 > sure**2 * self.eded)
        return found & (self.dd > least)


class Calls:
    """The calls of one array of one step. `goldens` has its golden in each."""

    def __init__(self, name: str, goldens: Sequence[Leaf], tolerance: Tolerance) -> None:
        self._name, self._goldens, self._tolerance = name, goldens, tolerance
        self._unseen = set(range(1, len(goldens)))  # The calls that have not differed.
        self._totals = np.zeros(6)  # The four sums, and two for the factor that all elements share.
        self._elements: Array | None = None  # The four sums of each followed element, and that of its errors.
        self._count = 0
        self._distinct: set[tuple[str, str]] = set()

    @property
    def is_empty(self) -> bool:
        return not self._count

    def add(self, call: int, difference: ArrayDifference) -> Motion | None:
        """Add the call with this position, and return what is wrong with its motion alone, if anything is."""
        self._unseen.discard(call)
        golden, tolerance = difference.golden, difference.tolerance
        if not (sums := self._sums(call, difference.actual, tolerance.scale)):
            return None
        least = golden.length * (_LEAST_MOTION * noise_unit(tolerance.precision)) ** 2
        with np.errstate(all="ignore"):
            if _Sums(*sums[0][:4]).leans(_WIDER_SHARE, _SURE_OF_ONE, least):
                return Motion(self._name, 1, share=1 + sums[0][0] / sums[0][1])
        if difference.passed:
            self._include(golden, difference.actual, *sums)
            self._tolerance = max(self._tolerance, tolerance, key=lambda one: one.measured_noise)
        return None

    def gain(self, difference: ArrayDifference) -> Motion | None:
        """Of two blocks that follow each other, return whether the second adds too much or too little to the first.

        A block that is added to its input changes that only a little, so a wrong factor in it hides in the whole.
        """
        tolerance, found = difference.tolerance, self._sums(1, difference.actual, difference.tolerance.scale)
        assert found and tolerance.step
        sums, allowed = _Sums(*found[0][:4]), _GAIN * tolerance.step.factor
        least = difference.golden.length * (_SLOW * FLOATS[tolerance.precision].eps) ** 2
        with np.errstate(all="ignore"):
            is_wrong = sums.leans(allowed, _SURE_OF_ONE, least) and sums.ed**2 > ROUGH_LEAN**2 * sums.ee * sums.dd
        return Motion(self._name, 1, factor=float(sums.ed / sums.dd), allowed=allowed) if is_wrong else None

    def fault(self) -> Motion | None:
        """Return what is wrong with the calls together, once the run has ended."""
        if self._fault():  # The calls that were identical can only speak for the others, so they are read only now.
            while self._unseen:
                golden = self._goldens[call := self._unseen.pop()]
                if sums := self._sums(call, golden, scale_of(golden, self._tolerance.held)):
                    self._include(golden, golden, *sums)
        return self._fault()

    def _fault(self) -> Motion | None:
        if self._elements is None:
            return None
        tolerance, totals, elements = self._tolerance, _Sums(*self._totals[:4]), _Sums(*self._elements[:4])
        unit = max(noise_unit(tolerance.precision), FLOATS[tolerance.precision].eps)
        with np.errstate(all="ignore"):
            slow = self._count * self._goldens[0].length * (_SLOW * noise_unit(tolerance.precision)) ** 2
            if totals.leans(_SHARE if totals.dd > slow else _WIDER_SHARE, _SURE_OF_ALL):
                return Motion(self._name, self._count, share=1 + float(totals.ed / totals.dd))
            leaning = elements.leans(
                _WIDER_SHARE, _SURE_OF_ONE, self._count * max(_LEAST_MOTION * unit, 4 * tolerance.measured_noise) ** 2
            )
        # In half precision, whatever adds up shows in each call. Calibration has measured how large errors may be.
        if tolerance.rms and not is_narrow(tolerance.precision) and not tolerance.measured_noise:
            mean = math.sqrt(dot(self._elements[4], self._elements[4]) / self._elements[4].size) / self._count
            if mean > (allowed := tolerance.rms * max(1 / math.sqrt(self._count), _LEAST_MEAN)):
                return Motion(self._name, self._count, mean=mean, allowed=allowed)
            factor = float(self._totals[4] / self._totals[5]) if self._totals[5] else 0.0
            allowed = _LEAST_FACTOR * unit + 2 * tolerance.rms / math.sqrt(self._count * self._goldens[0].length)
            if abs(factor) > allowed:
                return Motion(self._name, self._count, factor=factor, allowed=allowed)
        if not leaning.any():
            return None
        worst = np.abs(elements.ed * leaning).argmax()
        return Motion(self._name, self._count, 1 + float(elements.ed[worst] / elements.dd[worst]), is_partial=True)

    def _include(self, golden: Leaf, actual: Leaf, totals: Array, elements: Array) -> None:
        before = len(self._distinct)
        self._distinct.add((golden.digest, actual.digest))
        # A call that repeats an earlier one repeats its rounding too, and is no further evidence.
        if len(self._distinct) > before:
            self._count += 1
            self._totals += totals
            self._elements = elements if self._elements is None else self._elements + elements

    def _sums(self, call: int, actual: Leaf, scale: float) -> tuple[Array, Array] | None:
        """Return one call's sums over all elements, and its terms for each followed element."""
        before, golden = self._goldens[call - 1], self._goldens[call]
        if not call:
            return None
        totals, followed = np.zeros(6), []
        with np.errstate(all="ignore"):
            for number, (b, g, a) in enumerate(zip(before.numbers(), golden.numbers(), actual.numbers(), strict=True)):
                moves = np.array([a - g, g - b, g]) / (np.abs(g) + scale)
                moves = moves.astype(np.complex128 if g.dtype.kind == "c" else np.float64)
                moves[:, ~np.isfinite(moves).all(axis=0)] = 0
                e, d, w = moves
                ed = (e * d.conj()).real
                terms = np.array([ed, (d * d.conj()).real, (e * e.conj()).real, ed * ed, e.real + e.imag])
                totals += *terms[:4].sum(axis=1), dot(e, w), dot(w, w)
                followed.append(sampled(terms.T, number, golden.length, _FOLLOWED).T)
        return totals, np.concatenate(followed, axis=1)


def series_of(goldens: Sequence[Leaf]) -> list[Sequence[Leaf]]:
    """Split arrays of one name and shape into those that follow each other.

    A loop may tap several arrays under one name. Then each is far nearer to the one of the round before.
    """
    if not (last := min(len(goldens) - 1, _LONGEST_ROUND)):
        return [goldens]
    heads = np.array([leaf.numbers_at(0, min(leaf.length, 256)) for leaf in goldens[: last + 1]])
    with np.errstate(all="ignore"):
        distances = np.nan_to_num(np.abs(heads[:last] - heads[last]), posinf=0).sum(axis=1)[::-1]
        period = int(np.argmax(distances <= 100 * distances.min())) + 1
    return [goldens[first::period] for first in range(period)]
