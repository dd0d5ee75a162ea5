"""Test whether the failing elements of an array are confined to one row, one column or a tail."""

import math
from dataclasses import dataclass

import numpy as np

from snapshot.compare.diagnose.evidence import Failing, coordinates, rms
from snapshot.values.stored_form import Array

_MAX_CHANCE = 0.01  # The highest accepted probability that scattered elements share an index by chance.


@dataclass(frozen=True)
class Region:
    """The lowest and the highest index on some axes. For a tail of the flattened array, `shape` has one axis."""

    shape: tuple[int, ...]
    spans: dict[int, tuple[int, int]]


def region_of(shape: tuple[int, ...], found: Failing, at: Array, errors: Array) -> Region | None:
    """Return the region that holds the failing elements, if any.

    `errors` are the errors at the positions `at`. The rest of the array must be far better than the region, not just
    inside the bound.
    """
    if found.count < 2 or not (region := _flat_tail(shape, found) or _on_axes(shape, found)):
        return None
    inside = np.ones(at.size, bool)
    for axis, (low, high) in region.spans.items():
        along = coordinates(at, region.shape, axis)
        inside &= (low <= along) & (along <= high)
    return region if 10 * rms(errors[~inside]) < rms(errors[inside]) else None


def dominant_index(shape: tuple[int, ...], at: Array, errors: Array) -> Region | None:
    """Return the row or column with nearly all of the error, as when a normalisation has spread a little of it."""
    if at.size < math.prod(shape) or not np.isfinite(errors).all():
        return None
    for axis, size in enumerate(shape):
        if size >= 8 and at.size >= 4 * size:
            along = coordinates(at, shape, axis)
            squares = np.bincount(along, np.square(errors / errors.max()))
            inside = along == (index := int(squares.argmax()))
            if squares[index] > 0.95 * squares.sum() and np.median(errors[inside]) > 10 * rms(errors[~inside]):
                return Region(shape, {axis: (index, index)})
    return None


def _flat_tail(shape: tuple[int, ...], found: Failing) -> Region | None:
    length, first = math.prod(shape), int(found.at[0])
    whole_rows = shape[-1] < length and (length - first) % shape[-1] == 0
    if whole_rows or 2 * first < length or found.at[-1] != length - 1 or 4 * found.count < 3 * (length - first):
        return None
    return Region((length,), {0: (first, length - 1)})


def _on_axes(shape: tuple[int, ...], found: Failing) -> Region | None:
    spans = {axis: (low, high) for axis, (low, high) in found.spans.items() if high in (low, shape[axis] - 1)}
    share = math.prod((high - low + 1) / shape[axis] for axis, (low, high) in spans.items())
    if 4 * found.count < 3 * share * math.prod(shape):  # Too few of its elements fail to call it a tail.
        spans = {axis: (low, high) for axis, (low, high) in spans.items() if low == high}
        if math.prod(1 / shape[axis] for axis in spans) ** (found.count - 1) > _MAX_CHANCE:
            return None
    return Region(shape, spans) if spans else None
