"""The statistics that a store records for an array, and the two numbers that say how far it is from another."""

import math
import sys
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from snapshot.values.dtypes import FLOATS
from snapshot.values.stored_form import Array
from snapshot.values.tree import BLOCK, Leaf, Statistics

_SAMPLE_SIZE = 1 << 14
# A mask is a number such as -1e4, -1e9 or the dtype's limit, perhaps with a score added. It shows as a narrow
# cluster of large magnitudes, far from all the others.
_MASK_FROM, _MASK_WIDTH, _MASK_GAP = 9000.0, 4.0, 32.0
_SURE_MASK = -9.9e8  # It is a little above -1e9, which bfloat16 rounds.


def statistics_of(leaf: Leaf) -> Statistics | None:
    """Return the statistics of a leaf, or None if it holds no numbers."""
    if leaf.statistics or not leaf.is_numeric:
        return leaf.statistics
    lows, highs, samples = [], [], []
    mean, finite, nans = 0.0, 0, 0
    with np.errstate(all="ignore"):
        for number, block in enumerate(leaf.numbers()):
            real = _real(block)
            samples.append(np.abs(sampled(real, number, leaf.length), dtype=np.float64))
            good = np.isfinite(real)
            if np.count_nonzero(good) < good.size:
                nans += int(np.count_nonzero(np.isnan(block)))
                real = real[good]
            if real.size:
                lows.append(_json_number(real[real.argmin()]))
                highs.append(_json_number(real[real.argmax()]))
                mean += float(np.divide(real, leaf.length, dtype=np.float64).sum())
                finite += real.size
    if not finite:
        return Statistics(None, None, None, 0.0, nans, leaf.length - nans)
    rounded = float(f"{_json_number(np.float64(mean * (leaf.length / finite))):.6g}")
    scale = _typical_magnitude(samples)
    return Statistics(min(lows), max(highs), rounded, scale, nans, leaf.length - finite - nans)


def finite_count(leaf: Leaf) -> int:
    statistics = statistics_of(leaf)
    return math.prod(leaf.shape) - (statistics.nans + statistics.infinities if statistics else 0)


def scale_of(leaf: Leaf, dtype: str) -> float:
    """Return the size that errors in a float leaf are measured against.

    Subnormal numbers all have the same spacing, so it is at least the smallest normal number of `dtype`.
    """
    statistics = statistics_of(leaf)
    assert statistics
    return max(statistics.scale, FLOATS[dtype].smallest)


def mask_limit(kind: str) -> float:
    """Return the number at or below which an element stands for minus infinity, as in masked logits."""
    return float(np.finfo(np.float16).min) if kind == "float16" else _SURE_MASK


class Deviation(NamedTuple):
    """The maximum and the root mean square of |actual - golden| / (|golden| + scale), as measured or as allowed.

    For log-probabilities, the error is just |actual - golden|.
    """

    largest: float
    rms: float | None = None  # None if it is not measured or has no bound.


def widest(deviations: Iterable[Deviation]) -> Deviation | None:
    """Return the maximum of each field over the deviations, or None if there are none."""
    if not (found := list(deviations)):
        return None
    return Deviation(max(one.largest for one in found), max((one.rms for one in found if one.rms), default=None))


def sampled(block: Array, number: int, length: int, size: int = _SAMPLE_SIZE) -> Array:
    """Return the elements that the block with this number adds to a bounded sample of a leaf with this length."""
    stride = length // size + 1
    while stride > 1 and math.gcd(stride, length) > 1:  # A common factor would sample only some columns.
        stride += 1
    return block[-number * BLOCK % stride :: stride]


def _real(block: Array) -> Array:
    """Convert a block to real numbers that JSON can hold.

    Every step is exactly rounded, so every CPU gives the same result.
    """
    if block.dtype.kind == "c":
        a, b = np.abs(block.real), np.abs(block.imag)
        large = np.maximum(a, b)
        size = large * np.sqrt(1 + np.square(np.minimum(a, b) / large))
        usual = np.isfinite(large) & (large > 0)
        block = np.where(usual, np.minimum(size, np.finfo(size.dtype).max), large)
    if block.dtype.char == "g":
        limit = sys.float_info.max
        block = np.where(np.isfinite(block), block.clip(-limit, limit), block).astype(np.float64)
    return block


def _json_number(number: np.generic) -> float:
    plain: float = number.item()
    return max(-sys.float_info.max, min(plain, sys.float_info.max)) + 0  # Adding 0 turns -0.0 into 0.0.


def _typical_magnitude(samples: list[Array]) -> float:
    """Return the lower median of the distinct, finite, non-zero magnitudes, leaving out masks."""
    ordered = np.sort(np.concatenate(samples))
    ordered = ordered[ordered.searchsorted(0, "right") : ordered.searchsorted(math.inf)]  # NaN sorts last.
    distinct = np.concatenate((ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]))
    while distinct.size:
        first = int(distinct.searchsorted(distinct[-1] / _MASK_WIDTH))
        if distinct[first] < _MASK_FROM or (first and distinct[first] / _MASK_GAP < distinct[first - 1]):
            return float(distinct[(distinct.size - 1) // 2])
        distinct = distinct[:first]
    return 0.0
