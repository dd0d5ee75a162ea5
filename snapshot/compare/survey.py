"""One pass over two float arrays, which gathers the evidence that the default and calibration weigh."""

from functools import cached_property

import numpy as np

from snapshot.compare.defaults import check_default, is_narrow
from snapshot.compare.slices import Slices
from snapshot.compare.tolerance import Tolerance
from snapshot.compare.witnesses import (
    BEYOND_WITNESSES,
    Blocks,
    Witnesses,
    is_residue_of,
    largest,
    least_swamping,
    sizes_and_errors,
)
from snapshot.values.dtypes import FLOATS
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf

_UNEARNED, _BEYOND_LARGE = 64.0, 16.0  # In eps of the scale, and in multiples of the large elements' largest error.


class Survey:
    """Use it under np.errstate(all="ignore")."""

    def __init__(self, leaf: Leaf, tolerance: Tolerance, blocks: Blocks) -> None:
        self._tolerance, self._eps = tolerance, FLOATS[tolerance.precision].eps
        # Unless its slice varies little, an element that moved by less than this share of its size needs no evidence.
        self._rtol = check_default(tolerance.precision).largest
        self._witnesses = Witnesses(tolerance, blocks)
        self._slices = Slices(leaf, tolerance, self._witnesses)
        # Only the noise of the large elements earns a small one more than this. Half precision has no such room.
        self._unearned = np.inf if is_narrow(tolerance.precision) else _UNEARNED * self._eps * tolerance.scale
        self._unearned = max(self._unearned, 2 * tolerance.measured_noise * tolerance.scale, tolerance.least_move)
        largest_errors, standing_out = {}, set()  # By the start of each block.
        for start, golden, actual in blocks():
            sizes, errors, is_finite = sizes_and_errors(golden, actual)
            swamped = at = (errors > self._rtol * sizes).nonzero()[0]
            if at.size:
                swamped = at[errors[at] > least_swamping(tolerance, sizes[at])]
                self._witnesses.add(golden[at], actual[at], swamped.size)
            self._slices.add(start, sizes, errors, swamped)
            largest_errors[start] = largest(errors)
            has_suspect = at.size and (largest_errors[start] > self._unearned or self._slices.has_small_run(sizes))
            if not is_finite or swamped.size or has_suspect:
                standing_out.add(start)
        self._largest_errors, self._standing_out = largest_errors, standing_out
        # The start of the first block in which an element may fail whatever the evidence is.
        self.suspect_block = next((at for at, error in largest_errors.items() if error > tolerance.atol), None)

    @cached_property
    def slices(self) -> Slices:
        with np.errstate(all="ignore"):
            self._slices.finish(max(self._largest_errors.values(), default=0.0))
        return self._slices

    @property
    def doubtful_blocks(self) -> list[int]:
        """The start of each block in which an element may fail."""
        least = min(self._tolerance.atol, self.slices.least_cap) / 2
        return [at for at, error in self._largest_errors.items() if error > least or at in self._standing_out]

    def scale_above_residue(self, length: int) -> float | None:
        """If the typical element is itself rounding residue, as in q.T @ q, return a scale that leaves room for it."""
        witnesses, tolerance = self._witnesses, self._tolerance
        if is_narrow(tolerance.precision) or 4 * witnesses.swamped < length or witnesses.moved_alike:
            return None
        census = witnesses.census
        if not (census.has_negatives and is_residue_of(census.noise_of_huge, tolerance.scale)):
            return None
        return BEYOND_WITNESSES * census.noise_of_huge / self._rtol

    def caps(self, start: int, golden: Array, actual: Array) -> Array:
        """Return how far the rest of the array allows each element of a block to move."""
        sizes, errors, _ = sizes_and_errors(golden, actual)
        caps = np.full(golden.size, np.inf, errors.dtype)
        share = self._eps if self.slices.caps_by_variation else self._rtol
        if (at := np.flatnonzero(errors > share * sizes)).size:
            caps[at] = self.slices.caps(start, sizes, errors, at)
        if (far := at[errors[at] > self._unearned + 2 * self._rtol * sizes[at]]).size:
            earned = self._unearned + _BEYOND_LARGE * self._witnesses.census.noise_of_large
            caps[far] = np.minimum(caps[far], earned + 2 * self._rtol * sizes[far])
        if (at := at[errors[at] > least_swamping(self._tolerance, sizes[at])]).size:
            caps[at] = np.minimum(caps[at], self._witnesses.caps(sizes[at], errors[at]))
        return caps
