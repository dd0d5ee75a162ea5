"""Keep a small part of an array from hiding below the rest.

A default tolerance follows the array's typical magnitude, its `scale`. That is too much for a column of scores beside
columns of coordinates. So for each element the scale is capped by the array's plain median magnitude, and by the
largest magnitude of each row, column or channel that holds the element.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from snapshot.compare.elements import Judged
from snapshot.compare.tolerance import PartBound
from snapshot.values.statistics import ordered_sample, sampled
from snapshot.values.stored_form import Array
from snapshot.values.tree import BLOCK, Leaf

_LEAST = 8  # A slice with fewer elements may be small by chance.


class Part(NamedTuple):
    """The part that capped an element's scale."""

    place: tuple[int | None, ...] | None  # Its index, with None along the axes that it spans. The median has none.
    size: float


class _Slices(NamedTuple):
    """One way to cut an array. The element at a flat position lies in slice `position // step % len(largest)`."""

    axes: range  # Those along which a slice has one index.
    step: int
    largest: Array

    def at(self, positions: Array) -> Array:
        found: Array = self.largest[positions // self.step % self.largest.size]
        return found

    def add(self, start: int, sizes: Array) -> None:
        count = self.largest.size
        if self.step > 1:
            cuts = np.maximum(np.arange(-(start % self.step), sizes.size, self.step), 0)
            start, sizes = start // self.step, np.maximum.reduceat(sizes, cuts)
        first = start % count
        head, rest = sizes[: count - first], sizes[count - first :]
        rounds = rest.size // count
        runs = [(first, head), (0, rest[rounds * count :])]
        if rounds:
            runs.append((0, rest[: rounds * count].reshape(rounds, count).max(axis=0)))
        for at, run in runs:
            np.maximum(self.largest[at : at + run.size], run, out=self.largest[at : at + run.size])


class _Scattered(NamedTuple):
    """One way to cut the entries of a sparse array, or the items of a column of lists."""

    axes: range
    numbers: Array  # The slice of each element.
    largest: Array

    def at(self, positions: Array) -> Array:
        found: Array = self.largest[self.numbers[positions]]
        return found


def _scattered(golden: Leaf, places: Array, spares_zeros: bool) -> Iterator[_Scattered]:
    """Only what is stored counts here, or a sparse row of one small entry would be a part."""
    sizes = np.nan_to_num(np.abs(golden.array()), nan=0, posinf=0)
    for axis, along in enumerate(places.T):
        names, numbers = np.unique(along, return_inverse=True)
        largest = np.zeros(names.size, sizes.dtype)
        np.maximum.at(largest, numbers, np.where(sizes == 0, np.inf, sizes) if spares_zeros else sizes)
        largest[np.bincount(numbers[sizes > 0], minlength=names.size) < _LEAST] = np.inf
        yield _Scattered(range(axis, axis + 1), numbers, largest)


@lru_cache
def _cuts(shape: tuple[int, ...]) -> list[tuple[range, int, int]]:
    """Return each way to cut an array into slices: their axes, the step from one to the next, and their number."""
    if len(shape) < 2:
        return []
    groups = [range(axis, axis + 1) for axis in range(len(shape))]
    groups += [range(len(shape) - 1)] if len(shape) > 2 else []  # The rows of every matrix in a batch.
    counts = {axes: math.prod(shape[axes.start : axes.stop]) for axes in groups}
    return [
        (axes, math.prod(shape[axes.stop :]), count)
        for axes, count in counts.items()
        if count > 1 and math.prod(shape) >= _LEAST * count
    ]


def caps_exceed(sizes: Array, shape: tuple[int, ...], least: float) -> bool:
    """Return whether every cap is above `least`, given all of an array's magnitudes. False decides nothing."""
    sample = sampled(sizes, 0, sizes.size)
    if 2 * np.count_nonzero(sample > least) <= np.count_nonzero(sample):
        return False
    for _, step, count in _cuts(shape):
        if np.count_nonzero(np.logical_or.reduce(sizes.reshape(-1, count, step) > least, (0, 2))) < count:
            return False
    return True


class PartSurvey:
    """Gathers the sizes of a golden's parts from each of its blocks in turn. Use it under np.errstate(all="ignore")."""

    def __init__(self, golden: Leaf, bound: PartBound) -> None:
        self._shape = golden.shape
        self._spares_zeros = bound.spares_zeros
        self._length = golden.length
        self.samples: list[Array] = []
        self.slices: list[_Slices] = []

    def add(self, block: Array) -> None:
        start = len(self.samples) * BLOCK
        self.samples.append(np.abs(sampled(block, len(self.samples), self._length)))
        if not start:
            dtype = self.samples[0].dtype
            self.slices = [_Slices(axes, step, np.zeros(count, dtype)) for axes, step, count in _cuts(self._shape)]
        if self.slices:
            sizes = np.abs(block)
            if not math.isfinite(sizes[sizes.argmax()]):
                sizes[~np.isfinite(sizes)] = 0
            if self._spares_zeros:
                sizes[sizes == 0] = np.inf
            for slices in self.slices:
                slices.add(start, sizes)


class PartScales:
    """The caps of one golden. Without a finished `survey`, it reads the golden. Use it under np.errstate too."""

    def __init__(self, golden: Leaf, bound: PartBound, survey: PartSurvey | None = None) -> None:
        if survey is None:
            survey = PartSurvey(golden, bound)
            for block in golden.numbers():
                survey.add(block)
        self._shape = golden.shape
        self._rtol = bound.rtol
        self._places = bound.places() if bound.places else None
        self._slices: list[_Slices | _Scattered] = [*survey.slices]
        if self._places is not None:
            self._slices += _scattered(golden, self._places, bound.spares_zeros)
        sample = ordered_sample(survey.samples)
        self.smallest = self._median = float(sample[(sample.size - 1) // 2]) if sample.size else math.inf
        for slices in self._slices:
            self.smallest = min(self.smallest, float(slices.largest.min()))

    def narrowed(self, judged: Judged, start: int) -> Judged:
        """Judge the elements of the block at `start` again, each with its own cap in place of the scale."""
        assert judged.error is not None and judged.bound is not None and judged.size is not None
        caps = np.full(judged.at.size, self._median)
        for slices in self._slices:
            caps = np.minimum(caps, slices.at(start + judged.at))
        # The margin leaves an element whose scale is not capped to the exact verdict that it has had.
        bound = self._rtol * (judged.size + caps) * (1 + 1e-12)
        is_capped = bound < judged.bound
        outside = judged.outside | (is_capped & (judged.error > bound))
        return replace(judged, outside=outside, bound=np.where(is_capped, bound, judged.bound))

    def part_of(self, index: tuple[int, ...]) -> Part:
        position = np.array([np.ravel_multi_index(index, self._shape)])
        index = index if self._places is None else tuple(self._places[position[0]].tolist())
        parts = [Part(None, self._median)]
        for slices in self._slices:
            along = tuple(at if axis in slices.axes else None for axis, at in enumerate(index))
            parts.append(Part(along, float(slices.at(position)[0])))
        return min(reversed(parts), key=lambda part: part.size)
