"""One pass over two float arrays, which gathers the evidence that the default and calibration weigh."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from snapshot.compare.defaults import check_default
from snapshot.compare.parts import Parts
from snapshot.compare.tolerance import Tolerance
from snapshot.compare.witnesses import Census, Witnesses, least_swamping
from snapshot.values.stored_form import Array

Blocks = Callable[[], Iterable[tuple[int, Array, Array]]]  # It reads both arrays, and gives each block's start too.


class Survey:
    """Use it under np.errstate(all="ignore")."""

    def __init__(self, shape: tuple[int, ...], tolerance: Tolerance, blocks: Blocks) -> None:
        self._tolerance = tolerance
        # Unless its part varies little, an element that moved by less than this share of its size needs no evidence.
        self._rtol = check_default(tolerance.precision).largest
        census = cache(lambda: _census(tolerance, blocks))
        self.parts, self._witnesses = Parts(shape, tolerance, census), Witnesses(tolerance, census)
        largest_errors, standing_out = {}, set()  # By the start of each block.
        for start, golden, actual in blocks():
            sizes, errors, is_finite = _sizes_and_errors(golden, actual)
            swamped = at = np.flatnonzero(errors > self._rtol * sizes)
            if at.size:
                is_swamped = errors[at] > least_swamping(tolerance, sizes[at])
                self._witnesses.add(golden[at], actual[at], sizes[at], errors[at], is_swamped)
                swamped = at[is_swamped]
            self.parts.add(start, sizes, errors, swamped)
            largest_errors[start] = float(errors.max())
            if not is_finite or swamped.size or (at.size and self.parts.has_small_run(sizes)):
                standing_out.add(start)
        self.parts.finish(max(largest_errors.values(), default=0.0))
        least = min(tolerance.atol, self.parts.least_cap) / 2
        # The start of each block in which an element may fail.
        self.doubtful_blocks = [at for at, error in largest_errors.items() if error > least or at in standing_out]

    def caps(self, start: int, golden: Array, actual: Array) -> Array:
        """Return how far the rest of the array allows each element of a block to move."""
        sizes, errors, _ = _sizes_and_errors(golden, actual)
        caps = np.full(golden.size, np.inf, errors.dtype)
        if (at := np.flatnonzero(errors > min(self._rtol, self.parts.least_share) * sizes)).size:
            caps[at] = self.parts.caps(start, sizes, errors, at)
        if (at := at[errors[at] > least_swamping(self._tolerance, sizes[at])]).size:
            caps[at] = np.minimum(caps[at], self._witnesses.caps(sizes[at], errors[at]))
        return caps


def _census(tolerance: Tolerance, blocks: Blocks) -> Census:
    return Census(tolerance, ((golden, *_sizes_and_errors(golden, actual)[:2]) for _, golden, actual in blocks()))


def _sizes_and_errors(golden: Array, actual: Array) -> tuple[Array, Array, bool]:
    """Also return whether all are finite. What is not is no evidence, and counts as a zero that has not moved."""
    sizes, errors = np.abs(golden), np.abs(actual - golden)
    # A complex modulus can overflow although the error is finite.
    if not (is_finite := bool(errors.max() < np.inf and (golden.dtype.kind != "c" or sizes.max() < np.inf))):
        unknown = ~(np.isfinite(errors) & np.isfinite(sizes))
        sizes[unknown] = errors[unknown] = 0
    return sizes, errors, is_finite
