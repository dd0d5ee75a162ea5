"""Recognise series and pictures, and say where they changed in their own terms. None of this affects a verdict."""

import math
from typing import NamedTuple

import numpy as np

from snapshot.compare.differences import ArrayDifference, Difference
from snapshot.compare.elements import ulps_between
from snapshot.compare.measure import Element
from snapshot.values.dtypes import FLOATS, REALS
from snapshot.values.statistics import statistics_of
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf

_SHORTEST_SERIES = 5
_SHORTEST_SIDE, _WIDEST_ASPECT = 16, 8
_CHANNELS = {1: ("grey",), 3: ("red", "green", "blue"), 4: ("red", "green", "blue", "alpha")}


class Departure(NamedTuple):
    """Where a series that matched until then leaves its golden."""

    position: int
    element: Element
    first_moved: int  # This is earlier if the series began to move within its tolerance.


class Picture(NamedTuple):
    """How an array holds one picture, or a batch of them."""

    batch: int
    height: int
    width: int
    channels: int
    channel_axis: int | None  # None if a grey picture has no such axis.
    channels_first: bool = False

    @property
    def channel_names(self) -> tuple[str, ...]:
        return _CHANNELS[self.channels]


class Pixels(NamedTuple):
    """Where pictures changed. Each range holds its first and its last index."""

    changed: int
    total: int
    pictures: tuple[int, ...]
    rows: tuple[int, int]
    columns: tuple[int, int]
    channels: tuple[str, ...]


def is_series(leaf: Leaf) -> bool:
    """Return whether a leaf holds numbers along one axis only."""
    return leaf.is_numeric and leaf.length >= _SHORTEST_SERIES and leaf.length in leaf.shape


def is_sparse(difference: Difference) -> bool:
    """Return whether it is about the entries of a sparse array, whose index is not that of the user's array."""
    return isinstance(difference, ArrayDifference) and bool(difference.labels and difference.labels[0].is_sparse)


def departure_of(series: ArrayDifference) -> Departure | None:
    """Find the first element outside the tolerance, or the first that moved if none is outside.

    Return None if the series has not matched until then. A leading zero does not show that, since it fits any factor.
    """
    found = None
    for start, golden, actual, judged in series.pair.blocks():
        is_outside = judged.outside.any()
        if is_outside or (judged.at.size and not found):
            first = int(judged.outside.argmax())
            at = int(judged.at[first])
            error = None if judged.error is None or np.isnan(judged.error[first]) else float(judged.error[first])
            index = tuple(start + at if size > 1 else 0 for size in series.golden.shape)
            ulps = None if error is None else _ulps(series, golden[[at]], actual[[at]])
            first_moved: int = found.first_moved if found else start + int(judged.at[0])
            found = Departure(start + at, Element(index, golden[at], actual[at], error, ulps), first_moved)
        if is_outside:
            break
    if not found or not found.position or (found.position == 1 and not series.golden.numbers_at(0, 1).any()):
        return None
    return found


def _ulps(series: ArrayDifference, golden: Array, actual: Array) -> int | None:
    if series.golden.kind not in FLOATS:
        return None
    with np.errstate(all="ignore"):
        steps = ulps_between(FLOATS[series.tolerance.dtype or series.golden.kind], golden, actual)[0]
    return int(np.ceil(steps)) if np.isfinite(steps) else None


def picture_of(leaf: Leaf) -> Picture | None:
    """Return how a leaf holds pictures: (H, W), (H, W, C) or (C, H, W), the last two also behind a batch axis."""
    shape, rank = leaf.shape, len(leaf.shape)
    if not (leaf.kind in REALS or leaf.kind in ("uint8", "uint16")) or not 2 <= rank <= 4 or not leaf.length:
        return None
    batch = math.prod(shape[:-3])
    if rank == 2:
        picture = Picture(1, shape[0], shape[1], 1, None)
    elif shape[-1] in _CHANNELS:
        picture = Picture(batch, shape[-3], shape[-2], shape[-1], rank - 1)
    elif shape[-3] in _CHANNELS:
        picture = Picture(batch, shape[-2], shape[-1], shape[-3], rank - 3, channels_first=True)
    else:
        return None
    short, long = sorted((picture.height, picture.width))
    if short < _SHORTEST_SIDE or long > _WIDEST_ASPECT * short:
        return None
    is_colour = picture.channels == 3 or (picture.channels == 4 and not picture.channels_first)
    return picture if is_colour or _holds_intensities(leaf) else None


def _holds_intensities(leaf: Leaf) -> bool:
    """Tell a picture from a matrix or from four heads of attention, which have the same shapes."""
    if leaf.kind not in REALS:
        return True
    found = statistics_of(leaf)
    if not found or found.low is None or found.high is None or found.mean is None:
        return False
    # Probabilities over a side of a picture's length have a smaller mean.
    return found.low >= 0 and found.high <= 1 and found.mean > 1.1 / _SHORTEST_SIDE


def changed_pixels(difference: ArrayDifference) -> Pixels | None:
    """Return the pixels outside the tolerance, or those that moved if none is. Return None if it is no picture."""
    if not (picture := picture_of(difference.golden)):
        return None
    plane = picture.height * picture.width
    # The first of each pair is for elements that moved, and the second for those outside.
    pixels, channels = np.zeros((2, picture.batch * plane), bool), np.zeros((2, picture.channels), bool)
    for start, _, _, judged in difference.pair.blocks():
        for side, at in enumerate((start + judged.at, start + judged.at[judged.outside])):
            if picture.channels_first:
                number, channel = np.divmod(at // plane, picture.channels)
                pixel = number * plane + at % plane
            else:
                pixel, channel = np.divmod(at, picture.channels)
            pixels[side, pixel] = channels[side, channel] = True
    side = int(channels[1].any())
    if not channels[side].any():
        return None
    marked = pixels[side].reshape(picture.batch, picture.height, picture.width)
    numbers, rows, columns = (np.flatnonzero(marked.any(axis=axes)).tolist() for axes in ((1, 2), (0, 2), (0, 1)))
    names = tuple(name for name, changed in zip(picture.channel_names, channels[side], strict=True) if changed)
    box = (rows[0], rows[-1]), (columns[0], columns[-1])
    return Pixels(int(np.count_nonzero(marked)), marked.size, tuple(numbers), *box, names)
