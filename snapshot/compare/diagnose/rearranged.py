"""Test whether the actual has the golden's numbers in other places.

Call these functions under np.errstate(all="ignore").
"""

import math
from collections.abc import Iterator
from itertools import combinations, permutations

import numpy as np

from snapshot.compare.diagnose.evidence import TRIED_FIRST, WHOLE, Elements, Slack, coordinates, distance, rms
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf

_MAX_PERMUTED_AXES = 4  # With more axes than this, only swaps of two axes are tried.


def transposition(
    shapes: tuple[tuple[int, ...], tuple[int, ...]], golden: Elements, actual: Elements, at: Array, slack: Slack
) -> tuple[int, ...] | None:
    """Return the axes for numpy.transpose that turn the golden into the actual, if there are any."""
    was, now = shapes
    for axes in _orders(len(was)):
        if tuple(was[axis] for axis in axes) != now:
            continue
        for some in (at[:TRIED_FIRST], at):
            source = np.zeros_like(some)
            for place, axis in enumerate(axes):
                source += coordinates(some, now, place) * math.prod(was[axis + 1 :])
            if not slack.holds(predicted := golden[source], found := actual[some]):
                break
        else:
            if _varies(found, slack) and (was != now or _fits_far_better(predicted, golden[at], found)):
                return axes
    return None


def _orders(count: int) -> Iterator[tuple[int, ...]]:
    """Yield the orders of axes to try. Swaps of two axes come first, starting with the last two."""
    for first, second in reversed(list(combinations(range(count), 2))):
        yield tuple({first: second, second: first}.get(axis, axis) for axis in range(count))
    if count <= _MAX_PERMUTED_AXES:
        yield from (axes for axes in permutations(range(count)) if sum(a != b for a, b in enumerate(axes)) > 2)


def shift(
    shape: tuple[int, ...], golden: Elements, actual: Elements, at: Array, slack: Slack
) -> tuple[int, int] | None:
    """Return the axis and the step of a shift, if exactly one fits. The elements shifted in at the edge are ignored."""
    fitting = []
    for axis, step in ((axis, step) for axis, size in enumerate(shape) if size > 2 for step in (1, -1)):
        for some in (at[:TRIED_FIRST], at):
            inner = some[coordinates(some, shape, axis) != (0 if step > 0 else shape[axis] - 1)]
            predicted, found = golden[inner - step * math.prod(shape[axis + 1 :])], actual[inner]
            if not slack.holds(predicted, found):
                break
        else:
            in_place = golden[inner]
            if np.count_nonzero(distance(in_place, found)) >= 3 and _fits_far_better(predicted, in_place, found):
                fitting.append((axis, step))
    return fitting[0] if len(fitting) == 1 else None


def _varies(numbers: Array, slack: Slack) -> bool:
    return not slack.holds(numbers[:1], numbers)


def _fits_far_better(predicted: Array, in_place: Array, actual: Array) -> bool:
    """Return whether the prediction fits far better than the unmoved golden does.

    The slack alone is not enough, because neighbours in smooth data are always within it.
    """
    return 10 * rms(distance(predicted, actual)) < rms(distance(in_place, actual))


def is_permuted(golden: Leaf, actual: Leaf, slack: Slack) -> bool:
    """Return whether the actual has the golden's numbers in another order. Large arrays must match bit for bit."""
    if golden.length > WHOLE:
        return _unordered_digest(golden) == _unordered_digest(actual)
    was, now = (leaf.numbers_at(0, leaf.length) for leaf in (golden, actual))
    # The stable sort of small integers is a radix sort, which is several times as fast on pictures.
    first, second = (np.sort(side, kind="stable" if side.itemsize <= 2 else None) for side in (was, now))
    if np.array_equal(first, second, equal_nan=True):
        return True
    if was.dtype.kind != "f" or not slack.holds(first, second):
        return False
    # Sorted, any two samples of one distribution are about 1/sqrt(n) of their spread apart.
    return bool(100 * math.sqrt(was.size) * distance(first, second).max() < _largest(distance(was, now)))


def _largest(errors: Array) -> float:
    return float(errors[np.isfinite(errors)].max(initial=0))


def _unordered_digest(leaf: Leaf) -> int:
    total = 0
    for block in leaf.source.blocks():
        words = block.view(f"u{min(block.itemsize, 8)}").astype(np.uint64)
        for _ in range(2):
            words *= np.uint64(0x9E3779B97F4A7C15)
            words ^= words >> np.uint64(29)
        total += int(words.sum())
    return total % 2**64
