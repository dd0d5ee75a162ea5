"""Judge each part of an array by its own numbers, so that it cannot hide behind the rest.

A part is a row, a column, a channel, a run of neighbours, or the whole array. Its size is that of its elements that
moved, so a mask value or a fixed boundary in it changes nothing. Three kinds of part get a tighter bound:

- A small part, such as scores beside coordinates, is held to its own size. It gets more room, though only a little of
  that size, if the large elements moved as far.
- On a large offset, such as a pressure near 101325, the signal is the variation. Errors must stay well below it.
- Noise swamps an element only by chance, so it does not swamp most of a part.
"""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from snapshot.compare.defaults import check_default, is_narrow, noise_unit
from snapshot.compare.tolerance import Tolerance
from snapshot.compare.witnesses import BEYOND_WITNESSES, SWAMPED, least_swamping
from snapshot.values.stored_form import Array

_SMALL = 1 / 8  # A part is small if it stays below this share of the array's scale.
_ENOUGH = 8  # Fewer elements may be small by chance, unless they are most of a row or a column.
_FEWEST = 3  # A row or a column with fewer elements is no part.
_MOST_SLICES = 1 << 19  # This bounds the memory. An axis that is longer is not cut.
_BEYOND_NEIGHBOURS = 16.0  # How many times as far as the others of a small run one element may move.
_FLAT = 16.0  # In units of noise. A variation within this may be noise itself.

Cause = Literal["size", "variation", "swamped"]


class Part(NamedTuple):
    """The part that tightened an element's bound."""

    place: tuple[int | None, ...]  # Its index, with None along the axes that it spans.
    cause: Cause
    low: float  # The smallest and the largest magnitude of its elements that moved.
    high: float


class _Slices:
    """One way to cut an array. The element at a flat position lies in slice `position // step % count`.

    The entries of a sparse array lie anywhere, so there `numbers` has the slice of each.
    """

    def __init__(self, axes: range, step: int, count: int, length: int, numbers: Array | None = None) -> None:
        self.axes = axes
        self.members = length // count if numbers is None else np.maximum(np.bincount(numbers), _ENOUGH)
        self.low, self.high = np.full((2, count), np.nan)
        self.moved, self.swamped = np.zeros((2, count))
        self._step, self._count, self._numbers = step, count, numbers

    def of(self, positions: Array) -> Array:
        found: Array = positions // self._step % self._count if self._numbers is None else self._numbers[positions]
        return found

    def gather(self, reduce: np.ufunc, table: Array, start: int, block: Array) -> None:
        """Fold a block into a table that has an entry for each slice."""
        if self._numbers is not None:
            reduce.at(table, self._numbers[start : start + block.size], block)
            return
        if self._step > 1:
            block = reduce.reduceat(block, np.maximum(np.arange(-(start % self._step), block.size, self._step), 0))
        first = start // self._step % self._count
        head, rest = block[: self._count - first], block[self._count - first :]
        whole = rest.size - rest.size % self._count
        rounds = reduce.reduce(rest[:whole].reshape(-1, self._count)) if whole else rest[:0]
        for at, run in ((first, head), (0, rounds), (0, rest[whole:])):
            if run.size:
                reduce(table[at : at + run.size], run, out=table[at : at + run.size])


@lru_cache
def _cuts(shape: tuple[int, ...]) -> list[tuple[range, int, int]]:
    """Return each way to cut an array into slices: their axes, the step from one to the next, and their number."""
    length = math.prod(shape)
    groups = [range(axis, axis + 1) for axis in range(len(shape))]
    groups += [range(len(shape) - 1)] if len(shape) > 2 else []  # The rows of every matrix in a batch.
    counts = {axes: math.prod(shape[axes.start : axes.stop]) for axes in groups}
    most = min(_MOST_SLICES, length // _FEWEST)
    cuts = [(axes, math.prod(shape[axes.stop :]), count) for axes, count in counts.items() if 1 < count <= most]
    return [(range(0), length, 1), *cuts] if length >= _FEWEST else []


class Parts:
    """Call `add` with each block, then `finish`, and then `caps`, all under np.errstate(all="ignore")."""

    def __init__(self, shape: tuple[int, ...], tolerance: Tolerance) -> None:
        self._shape, self._tolerance = shape, tolerance
        self._places = tolerance.places() if tolerance.places else None
        self._slices = [_Slices(*cut, math.prod(shape)) for cut in _cuts(shape)]
        for axis, along in enumerate(() if self._places is None else self._places.T):
            names, numbers = np.unique(along, return_inverse=True)
            self._slices.append(_Slices(range(axis, axis + 1), 1, names.size, numbers.size, numbers))
        self._rtol = max(check_default(tolerance.precision).largest, tolerance.measured_noise)
        self._noise_of_large = self._largest_error = 0.0
        self._caps: list[tuple[_Slices, Cause, Array]] = []
        self.sure = min(self._rtol, SWAMPED)  # An element that moved by less than this share of its size has no cap.

    def add(self, start: int, sizes: Array, errors: Array, swamped: Array) -> None:
        self._largest_error = max(self._largest_error, float(errors.max()))
        self._noise_of_large = max(self._noise_of_large, float((errors * (sizes >= self._tolerance.scale)).max()))
        of_moved, moved = sizes * (errors / errors), np.sign(errors)  # The former is NaN where nothing moved.
        for slices in self._slices:
            slices.gather(np.fmin, slices.low, start, of_moved)
            slices.gather(np.fmax, slices.high, start, of_moved)
            slices.gather(np.add, slices.moved, start, moved)
            if swamped.any():
                slices.gather(np.add, slices.swamped, start, moved * swamped)

    def finish(self) -> None:
        is_wide, least = not is_narrow(self._tolerance.precision), self._tolerance.least_move
        flat = _FLAT * noise_unit(self._tolerance.precision)
        for slices in self._slices:
            most = np.maximum(slices.members / 2, _FEWEST if is_wide else _FEWEST + 1)
            # Half precision hides the noise of large elements, so there a few small ones that moved are no part.
            counts = slices.moved >= (np.minimum(most, _ENOUGH) if is_wide else most)
            variation = slices.high - slices.low
            varies = counts & is_wide & (variation > flat * slices.high)
            tables: dict[Cause, Array] = {
                "size": np.where(counts, self._cap_by_size(slices.high, math.sqrt(self._rtol) * slices.high), np.inf),
                "variation": np.where(varies, np.maximum(SWAMPED * variation, least), np.inf),
                "swamped": np.where(slices.swamped >= most, least, np.inf),
            }
            self._caps += [(slices, *table) for table in tables.items() if table[1].min() < self._largest_error]
        if any(cause == "variation" for _, cause, _ in self._caps):
            self.sure = min(self.sure, SWAMPED * flat)

    def caps(self, start: int, sizes: Array, errors: Array, at: Array) -> Array:
        """Return how far each of the elements `at` in a block may move."""
        caps = self._caps_by_run(sizes, errors, at)
        for slices, _, table in self._caps:
            caps = np.minimum(caps, table[slices.of(start + at)])
        return caps

    def part_of(self, index: tuple[int, ...], error: float) -> Part | None:
        """Return the row, column or whole array that does not allow an element this error, if there is one."""
        position = np.array(np.ravel_multi_index(index, self._shape))
        index = index if self._places is None else tuple(self._places[position].tolist())
        for slices, cause, table in sorted(self._caps, key=lambda one: (one[1] == "swamped", not one[0].axes)):
            if error > table[number := slices.of(position)]:
                place = tuple(at if axis in slices.axes else None for axis, at in enumerate(index))
                return Part(place, cause, float(slices.low[number]), float(slices.high[number]))
        return None

    def _caps_by_run(self, sizes: Array, errors: Array, at: Array) -> Array:
        """A run is _ENOUGH neighbours that are not zero and have all moved."""
        caps = np.full(at.size, np.inf)
        if sizes.size < _ENOUGH:
            return caps
        run = np.minimum(at - at % _ENOUGH, sizes.size - _ENOUGH) + np.arange(_ENOUGH)[:, None]
        sizes, errors = sizes[run], errors[run]
        if (among := np.flatnonzero(np.minimum(sizes, errors).all(axis=0))).size:
            sizes, errors = sizes[:, among], errors[:, among]
            high, second = sizes.max(axis=0), np.partition(errors, -2, axis=0)[-2]
            # A smooth curve is small wherever it crosses zero, so a run may carry more noise than a row or a column.
            by_size = self._cap_by_size(high, np.minimum(SWAMPED * high, _BEYOND_NEIGHBOURS * second))
            swamped = np.count_nonzero(errors > least_swamping(self._tolerance, sizes), axis=0)
            caps[among] = np.where(swamped >= _ENOUGH * 3 / 4, self._tolerance.least_move, by_size)
        return caps

    def _cap_by_size(self, high: Array, little: Array) -> Array:
        excused = np.minimum(BEYOND_WITNESSES * self._noise_of_large, little)
        caps = np.maximum(np.maximum(2 * self._rtol * high, excused), self._tolerance.least_move)
        return np.where(high < _SMALL * self._tolerance.scale, caps, np.inf)
