"""Skip the elements that pass by a wide margin, so that only the others need an exact verdict."""

import math

import numpy as np

from snapshot.compare.tolerance import MARGIN, TINY, Tolerance
from snapshot.values.stored_form import Array


class Prefilter:
    """It works in the arrays' own precision and with reused buffers. Use it under np.errstate(all="ignore")."""

    def __init__(self, tolerance: Tolerance) -> None:
        # The bounds stay in the range where float32 rounds well.
        self._atol = min(tolerance.atol * MARGIN, 1e38)
        self._rtol = min(tolerance.rtol * MARGIN, 1.0) if tolerance.rtol > TINY else 0.0
        self._buffers: tuple[Array, Array] | None = None
        self._part_rtol = tolerance.parts.rtol * MARGIN if tolerance.parts else None
        # Whether some element needs the scale to pass. Only then does it matter that a small part may cap the scale.
        self.leans_on_scale = False
        self.largest_error = 0.0

    def doubtful(self, golden: Array, actual: Array) -> Array | None:
        """Return a mask of the elements that need a closer look, or None if none do."""
        if golden.dtype.kind == "c":
            # This is safe: the sum of the parts overestimates |error|, and the larger part underestimates |golden|.
            difference = actual - golden
            error = np.abs(difference.real) + np.abs(difference.imag)
            bound = np.empty_like(error)
        else:
            if self._buffers is None or self._buffers[0].size != golden.size:
                self._buffers = np.empty(golden.size, golden.dtype), np.empty(golden.size, golden.dtype)
            error, bound = self._buffers
            np.abs(np.subtract(actual, golden, error), error)
        largest = float(error[error.argmax()])  # As with max, a NaN wins, but this starts several times sooner.
        self.largest_error = max(self.largest_error, math.inf if math.isnan(largest) else largest)
        if self._part_rtol is not None and not self.leans_on_scale:
            bound = _sizes(golden, bound)
            bound *= self._part_rtol
            self.leans_on_scale = bool(np.count_nonzero(error > bound))
        if largest < self._atol:
            return None
        bound = _sizes(golden, bound)
        bound *= self._rtol
        bound += self._atol
        passed = error < bound
        if np.count_nonzero(passed) == passed.size:
            return None
        doubtful: Array = ~passed & (golden != actual)
        return doubtful if doubtful.any() else None


def _sizes(golden: Array, out: Array) -> Array:
    if golden.dtype.kind == "c":
        np.maximum(np.abs(golden.real), np.abs(golden.imag), out=out)
    else:
        np.abs(golden, out)
    return out
