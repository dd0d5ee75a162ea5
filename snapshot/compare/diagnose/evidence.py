"""Gather the evidence for a diagnosis, from one pass over two arrays and a bounded sample of their elements."""

import math
from dataclasses import dataclass

import numpy as np

from snapshot.compare.arrays import Block, Pair
from snapshot.compare.tolerance import Tolerance
from snapshot.values.dtypes import FLOATS
from snapshot.values.stored_form import Array
from snapshot.values.tree import BLOCK, Leaf

WHOLE = 1 << 17  # An array up to this length is examined in full.
TRIED_FIRST = 32  # An explanation is tried on this many elements before the rest, since most are wrong.
_PROBES = 2048


class Elements:
    """Reads a leaf's numbers by flat position, as float64 or complex128."""

    def __init__(self, leaf: Leaf) -> None:
        self._leaf = leaf
        self._all = leaf.numbers_at(0, leaf.length) if leaf.length <= WHOLE else None

    def __getitem__(self, at: Array) -> Array:
        if self._all is None:
            found = np.array([self._leaf.numbers_at(position, position + 1)[0] for position in at.tolist()])
        else:
            found = self._all[at]
        return found.astype(np.complex128 if found.dtype.kind == "c" else np.float64)


def probes(length: int) -> Array:
    """Return the positions to sample: all of a small array, or some of a large one, spread over its columns."""
    if length <= WHOLE:
        return np.arange(length)
    return np.unique((np.arange(_PROBES) * (math.sqrt(5) - 1) / 2 % 1 * length).astype(np.int64))


def probes_after(first: Array, length: int) -> Array:
    """Return the positions `first`, followed by the other positions to sample."""
    if length <= WHOLE:
        return np.concatenate([first, np.delete(probes(length), first)])
    return np.concatenate([first, np.setdiff1d(probes(length), first, assume_unique=True)])


def coordinates(at: Array, shape: tuple[int, ...], axis: int) -> Array:
    along: Array = at // math.prod(shape[axis + 1 :]) % shape[axis]
    return along


@dataclass(frozen=True)
class Failing:
    """A summary of the elements that are outside the tolerance."""

    count: int
    at: Array  # Their positions. For a large array, a sample that includes the first, the last and the worst.
    spans: dict[int, tuple[int, int]]  # The lowest and highest index, for each axis where that range is narrow.
    nans: int  # How many more the actual has than the golden.
    infinities: int


def failing_elements(golden: Leaf, actual: Leaf, tolerance: Tolerance) -> Failing:
    """Find the elements that are outside the tolerance. Call this under np.errstate(all="ignore")."""
    shape, blocks = golden.shape, -(-golden.length // BLOCK)
    kept_per_block = BLOCK if golden.length <= WHOLE else max(1, _PROBES // blocks)
    spans = {axis: (size, -1) for axis, size in enumerate(shape) if size > 1}
    count = nans = infinities = 0
    kept: list[Array] = []
    worst, last = (-1.0, 0), 0
    for start, g, a, at, error in map(_outside, Pair(golden, actual, tolerance).blocks(brief=True)):
        if not at.size:
            continue
        if not np.isfinite(error[largest := int(error.argmax())]):
            nans += int(np.count_nonzero(np.isnan(a))) - int(np.count_nonzero(np.isnan(g)))
            infinities += int(np.count_nonzero(np.isinf(a))) - int(np.count_nonzero(np.isinf(g)))
        at += start
        count, last = count + at.size, int(at[-1])
        worst = max(worst, (float(np.nan_to_num(error[largest], nan=np.inf)), int(at[largest])))
        kept.append(at[:: -(-at.size // kept_per_block)].copy())
        for axis, (low, high) in list(spans.items()):
            along = coordinates(at, shape, axis)
            spans[axis] = low, high = min(low, int(along.min())), max(high, int(along.max()))
            if 2 * (high - low + 1) > shape[axis]:
                del spans[axis]
        del at, error  # The next block needs their memory.
    if not count:
        return Failing(0, np.empty(0, np.int64), {}, 0, 0)
    at = np.concatenate(kept)
    if golden.length > WHOLE:
        at = np.unique([*at[:: -(-at.size // _PROBES)], worst[1], last])
    return Failing(count, at, spans, nans, infinities)


def _outside(block: Block) -> tuple[int, Array, Array, Array, Array]:
    """Put the positions and errors of the elements that are outside in the place of all that a block says of them."""
    start, golden, actual, judged = block
    errors = judged.outside if judged.error is None else judged.error
    return start, golden, actual, judged.at[judged.outside], errors[judged.outside]


@dataclass(frozen=True)
class Slack:
    """How far the actual may be from what an explanation predicts: the tolerance, and at least some rounding."""

    rtol: float
    atol: float

    def holds(self, predicted: Array, actual: Array, gain: float = 1.0) -> bool:
        """Return whether the actual matches the prediction. `gain` is the factor that the explanation scales by."""
        error = distance(predicted, actual)
        bound = gain * self.atol + self.rtol * np.abs(np.where(np.isfinite(predicted), predicted, 0))
        return bool((error <= bound).all())


def slack_of(kind: str, tolerance: Tolerance, golden: Array) -> Slack:
    if kind not in FLOATS:
        return Slack(0.0, tolerance.atol)
    sizes = np.unique(np.abs(golden[np.isfinite(golden)]))
    typical = float(sizes[(sizes.size - 1) // 2]) if sizes.size else 0.0
    rounding = max(2, tolerance.ulps or 0) * max(FLOATS[kind].eps, FLOATS["float64"].eps)
    return Slack(max(2 * tolerance.rtol, rounding), max(2 * tolerance.atol, rounding * typical))


def distance(first: Array, second: Array) -> Array:
    """Return |second - first|, which is 0 for two NaNs or equal infinities and infinite for other non-finite pairs."""
    error: Array = np.abs(second - first)
    if error.max(initial=0) < np.inf:
        return error
    same = (first == second) | (np.isnan(first) & np.isnan(second))
    return np.where(same, 0.0, np.where(np.isnan(error), np.inf, error))


def rms(errors: Array) -> float:
    sizes = np.abs(errors)
    largest = float(sizes.max(initial=0))
    if not 0 < largest < math.inf:
        return largest
    return largest * math.sqrt(np.square(sizes / largest).sum() / sizes.size)  # Unscaled squares could overflow.
