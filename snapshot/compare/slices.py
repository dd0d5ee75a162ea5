"""Judge each slice of an array by its own numbers, so that it cannot hide behind the rest.

A slice is a row, a column, a channel, a run of neighbours, or the whole array. Three kinds get a tighter bound:

- A small slice, such as scores beside coordinates, is held to its own size. It gets more room, though only a little of
  that size, if the large elements moved as far.
- Noise swamps an element only by chance, so it does not swamp most of a slice.
- On a large offset, such as a pressure near 101325, the signal is the variation. Errors must stay well below it.

The first two spare a slice that is nothing but rounding residue, such as the padding after a convolution by FFT.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from snapshot.compare.defaults import check_default, is_narrow, noise_unit
from snapshot.compare.tolerance import Tolerance
from snapshot.compare.witnesses import (
    BEYOND_WITNESSES,
    MASK_FROM,
    SWAMPED,
    Witnesses,
    are_no_masks,
    is_residue_of,
    largest,
    least_swamping,
)
from snapshot.values.dtypes import FLOATS
from snapshot.values.statistics import finite_count, statistics_of
from snapshot.values.stored_form import Array, stored_dtype
from snapshot.values.tree import Leaf

_SMALL = 1 / 8  # A slice is small if it stays below this share of the array's scale.
_ENOUGH = 8  # Fewer elements may be small by chance, unless they are most of a row or a column.
_FEWEST = 3  # A row or a column with fewer elements is no slice.
_MOST_SLICES = 1 << 19  # This bounds the memory. An axis that is longer is not cut.
_BEYOND_NEIGHBOURS = 16.0  # How many times as far as the others of a small run one element may move.
# A variation may be noise itself if it is within this many units of noise, or, if it is smooth, this many eps.
_FLAT, _FLAT_IF_SMOOTH = 32.0, 8.0

Cause = Literal["size", "variation", "swamped"]


class Slice(NamedTuple):
    """The slice that tightened an element's bound."""

    place: tuple[int | None, ...]  # Its index, with None along the axes that it spans.
    cause: Cause
    low: float  # The smallest and the largest magnitude in it.
    high: float


class _Cut:
    """One way to cut an array. The element at a flat position lies in slice `position // step % count`.

    The entries of a sparse array lie anywhere, so there `numbers` has the slice of each.
    """

    def __init__(self, axes: range, step: int, count: int, leaf: Leaf, numbers: Array | None = None) -> None:
        self.axes = axes
        self.entries = leaf.length // count if numbers is None else np.bincount(numbers)
        self.members = self.entries if numbers is None else np.maximum(self.entries, _ENOUGH)
        # The smallest and the largest magnitude in each slice, masks aside.
        self.low, self.high = (_not_a_number(leaf.kind).repeat(count) for _ in range(2))
        self.masks, self.swamped = np.zeros(count), np.zeros(count)  # How many of each it has.
        self.swamping = np.zeros(count)  # The largest error of a swamped element.
        self._step, self._count, self._numbers = step, count, numbers

    def of(self, positions: Array) -> Array:
        found: Array = positions // self._step % self._count if self._numbers is None else self._numbers[positions]
        return found

    def gather(self, reduce: np.ufunc, table: Array, start: int, block: Array) -> None:
        """Fold a block into a table that has an entry for each slice."""
        if self._numbers is not None:
            reduce.at(table, self._numbers[start : start + block.size], block)
            return
        if self._count == 1:
            reduce(table, reduce.reduce(block), out=table)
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
def _not_a_number(kind: str) -> Array:
    """Return one NaN of the dtype that the magnitudes of this kind's blocks have."""
    found: Array = np.abs(np.full(1, np.nan, np.promote_types(stored_dtype(kind), np.float32)))
    return found


@lru_cache
def _ways_to_cut(shape: tuple[int, ...]) -> list[tuple[range, int, int]]:
    """Return each way to cut an array into slices: their axes, the step from one to the next, and their number."""
    length = math.prod(shape)
    groups = [range(axis, axis + 1) for axis in range(len(shape))]
    groups += [range(len(shape) - 1)] if len(shape) > 2 else []  # The rows of every matrix in a batch.
    counts = {axes: math.prod(shape[axes.start : axes.stop]) for axes in groups}
    most = min(_MOST_SLICES, length // _FEWEST)
    cuts = [(axes, math.prod(shape[axes.stop :]), count) for axes, count in counts.items() if 1 < count <= most]
    cuts = list({way[1:]: way for way in reversed(cuts)}.values())  # With a batch of one, two of them are the same.
    return [(range(0), length, 1), *reversed(cuts)] if length >= _FEWEST else []


class Slices:
    """Call `add` with each block, then `finish`, and then `caps`, all under np.errstate(all="ignore")."""

    def __init__(self, golden: Leaf, tolerance: Tolerance, witnesses: Witnesses) -> None:
        shape = self._shape = golden.shape
        self._golden, self._tolerance, self._witnesses = golden, tolerance, witnesses
        self._rtol = max(check_default(tolerance.precision).largest, 2 * tolerance.measured_noise)
        self._places = tolerance.places() if tolerance.places else None
        self._cuts = [_Cut(*way, golden) for way in _ways_to_cut(shape)]
        for axis, along in enumerate(() if self._places is None else self._places.T):
            names, numbers = np.unique(along, return_inverse=True)
            self._cuts.append(_Cut(range(axis, axis + 1), 1, names.size, golden, numbers))
        self._caps: list[tuple[_Cut, Cause, Array]] = []
        self.least_cap = math.inf  # The smallest cap of a row, a column or the whole.

    @property
    def caps_by_variation(self) -> bool:
        return any(cause == "variation" for _, cause, _ in self._caps)

    def add(self, start: int, sizes: Array, errors: Array, swamped: Array) -> None:
        """`swamped` has the positions of those elements."""
        if not sizes[sizes.argmin()] or largest(sizes) >= MASK_FROM:
            counted = are_no_masks(sizes, errors).astype(sizes.dtype)
            sizes, masks = sizes * counted / counted, 1 - counted  # A mask's size is NaN, which fmin and fmax skip.
            for cut in self._cuts:
                cut.gather(np.add, cut.masks, start, masks)
        for cut in self._cuts:
            cut.gather(np.fmin, cut.low, start, sizes)
            cut.gather(np.fmax, cut.high, start, sizes)
            if swamped.size:
                np.add.at(cut.swamped, numbers := cut.of(start + swamped), 1.0)
                np.maximum.at(cut.swamping, numbers, errors[swamped].astype(np.float64))

    def has_small_run(self, sizes: Array) -> bool:
        is_small = sizes < _SMALL * self._tolerance.scale
        runs = is_small[: sizes.size - sizes.size % _ENOUGH].view(np.uint64)  # Each is the _ENOUGH booleans of a run.
        return bool(np.count_nonzero(runs == 0x0101010101010101)) or all(is_small[-_ENOUGH:].tolist())

    def finish(self, largest_error: float) -> None:
        for cut in self._cuts:
            if not cut.axes:
                self._span_the_golden(cut)
            tables = self._tables(cut, largest_error)
            self._caps += [(cut, cause, table) for cause, table in tables if table.min() < largest_error]
        self.least_cap = min((float(table.min()) for *_, table in self._caps), default=math.inf)

    def _tables(self, cut: _Cut, largest_error: float) -> Iterator[tuple[Cause, Array]]:
        """Yield the cap of each slice, for each cause that some slice may have."""
        tolerance, is_wide = self._tolerance, not is_narrow(self._tolerance.precision)
        if np.count_nonzero(is_small := cut.high < _SMALL * tolerance.scale):
            is_small &= self._have_enough(cut)
            # Inside a block in half precision, a small channel carries the noise of the large ones.
            little = SWAMPED if tolerance.step and not is_wide else math.sqrt(self._rtol)
            is_small &= ~self._is_residue(cut.high, cut.swamped > 1)
            yield "size", self._cap_by_size(cut.high, is_small, little * cut.high)
        if self._witnesses.swamped and (is_swamped := cut.swamped >= self._most(cut)).any():
            yield "swamped", np.where(is_swamped & ~self._is_residue(cut.swamping, is_swamped), 0, np.inf)
        # The share is a quarter in float32. float64's bound is mostly room for a solver's noise, so there it is less.
        variation = cut.high - cut.low
        caps = min(SWAMPED, 64 * math.sqrt(self._rtol)) * variation
        if is_wide and np.count_nonzero(is_on_offset := caps < largest_error):
            is_on_offset &= self._have_enough(cut) & (variation < cut.low)
            is_on_offset &= variation > self._flat(cut) * cut.high
            is_on_offset &= ~self._is_residue(cut.high, is_on_offset)
            two_ulp = np.maximum(2 * FLOATS[tolerance.precision].eps * cut.high, tolerance.least_move)
            yield "variation", np.where(is_on_offset, np.maximum(caps, two_ulp), np.inf)

    def _most(self, cut: _Cut) -> Array:
        """Return how many elements are most of each slice."""
        found: Array = np.maximum(cut.members / 2, _FEWEST + is_narrow(self._tolerance.precision))
        return found

    def _have_enough(self, cut: _Cut) -> Array:
        found: Array = cut.entries - cut.masks >= np.minimum(self._most(cut), _ENOUGH)
        return found

    def _span_the_golden(self, whole: _Cut) -> None:
        """If only a few large numbers moved, the golden's statistics say how they vary."""
        is_unknown = self._golden.length - whole.masks[0] < _ENOUGH and not is_narrow(self._tolerance.precision)
        found = statistics_of(self._golden) if is_unknown else None
        if found and found.low and found.high and found.low * found.high > 0:
            whole.low[0], whole.high[0] = sorted((abs(found.low), abs(found.high)))
            whole.masks[0] = self._golden.length - finite_count(self._golden)

    def _flat(self, cut: _Cut) -> float:
        """Return the variation, as a share of the size, that may be noise itself."""
        precision, flat = self._tolerance.precision, 8 * self._tolerance.measured_noise
        # Neighbours in noise are about a fifth of its range apart.
        steps = max(1.01, cut.members / 16) if not cut.axes and len(self._shape) == 1 else 0
        if steps and self._shape[0] > 4 and self._witnesses.census.path <= steps * (cut.high - cut.low)[0]:
            return max(flat, _FLAT_IF_SMOOTH * FLOATS[precision].eps)
        return max(flat, _FLAT * noise_unit(precision))

    def caps(self, start: int, sizes: Array, errors: Array, at: Array) -> Array:
        """Return how far each of the elements `at` in a block may move."""
        caps, is_swamped = self._by_run(sizes, errors, at)
        for cut, cause, table in self._caps:
            if cause == "swamped":
                is_swamped |= table[cut.of(start + at)] < np.inf
            else:
                caps = np.minimum(caps, table[cut.of(start + at)])
        return np.where(is_swamped, np.minimum(caps, least_swamping(self._tolerance, sizes[at])), caps)

    def slice_of(self, index: tuple[int, ...], error: float) -> Slice | None:
        """Return the row, column or whole array that does not allow an element this error, if there is one."""
        position = np.array(np.ravel_multi_index(index, self._shape))
        index = index if self._places is None else tuple(self._places[position].tolist())
        for cut, cause, table in sorted(self._caps, key=lambda one: (one[1] == "swamped", not one[0].axes)):
            if error > table[number := cut.of(position)]:
                place = tuple(at if axis in cut.axes else None for axis, at in enumerate(index))
                return Slice(place, cause, float(cut.low[number]), float(cut.high[number]))
        return None

    def _by_run(self, sizes: Array, errors: Array, at: Array) -> tuple[Array, Array]:
        """Return each element's cap by the size of its run, and whether most of that run is swamped.

        A run is _ENOUGH neighbours that are not zero, and of which at least half have moved.
        """
        if sizes.size < _ENOUGH:
            return np.full(at.size, np.inf), np.zeros(at.size, bool)
        starts = np.minimum(at - at % _ENOUGH, sizes.size - _ENOUGH)
        is_first = np.append(True, starts[1:] != starts[:-1])
        run = starts[is_first] + np.arange(_ENOUGH)[:, None]
        sizes, errors = sizes[run], errors[run]
        high, (second, first) = sizes.max(axis=0), np.sort(errors, axis=0)[-2:]
        is_run = sizes.all(axis=0) & (np.count_nonzero(errors, axis=0) >= _ENOUGH / 2)
        is_small = is_run & (high < _SMALL * self._tolerance.scale)
        is_swamped = is_run & ((errors > least_swamping(self._tolerance, sizes)).sum(axis=0) >= _ENOUGH * 3 / 4)
        is_even = first < _BEYOND_NEIGHBOURS * second
        is_small &= ~self._is_residue(high, is_small & is_even)
        is_swamped &= ~self._is_residue(first, is_swamped & is_even)
        # A smooth curve is small wherever it crosses zero, so a run may carry more noise than a row or a column.
        caps = self._cap_by_size(high, is_small, np.minimum(SWAMPED * high, _BEYOND_NEIGHBOURS * second))
        numbers = np.cumsum(is_first) - 1
        return caps[numbers], is_swamped[numbers]

    def _cap_by_size(self, high: Array, among: Array, little: Array) -> Array:
        noise = self._witnesses.census.noise_of_large if among.any() else 0.0
        caps = np.maximum(2 * self._rtol * high, np.minimum(BEYOND_WITNESSES * noise, little))
        return np.where(among, np.maximum(caps, self._tolerance.least_move), np.inf)

    def _is_residue(self, high: Array, among: Array) -> Array:
        """Residue is about as large as the noise of the large elements, and moves every which way."""
        if not among.any() or self._witnesses.moved_alike or not (census := self._witnesses.census).has_negatives:
            return np.zeros_like(among)
        noise = census.noise_of_large
        if is_narrow(self._tolerance.precision):  # There, the large elements show their own rounding instead.
            noise = census.residue if noise else 0.0
        found: Array = among & is_residue_of(noise, high)
        if self._tolerance.is_repeated:  # A training run keeps the residue of earlier steps, as in a key's bias.
            found |= among & (high < census.residue)
        return found
