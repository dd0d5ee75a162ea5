"""The default tolerance for a step of a trace. docs/measurements.md gives the noise that it was chosen on."""

import math
from typing import NamedTuple

from snapshot.values.deviation import Deviation
from snapshot.values.dtypes import FLOATS

# In units of eps.
_RMS_WIDE, _LARGEST_WIDE = 64.0, 4096.0
_RMS_HALF, _LARGEST_HALF, _FACTOR_HALF = 0.9, 96.0, 0.2
# Errors average out less in a small array, such as the output for one token, which so gets up to this much more.
_MOST_EXTRA, _EXTRA_TIMES_ROOT_OF_COUNT = 0.8, 16.0
# As shares of |golden| + scale. They keep the bounds meaningful where eps is as large as in float8.
_WIDEST = Deviation(0.75, 0.1)


class StepBound(NamedTuple):
    """What a step is held to besides its largest and its RMS error.

    In half precision, noise is nearly as large as a 2% change or a cast. But it neither leans to one side nor
    leaves the last bits empty, so those two are tested for.
    """

    dtype: str
    factor: float | None = None  # How far a factor that all elements share may be from 1.
    needs_all_bits: bool = False

    @property
    def eps(self) -> float:
        return FLOATS[self.dtype].eps

    def with_noise(self, measured: Deviation | None) -> "StepBound":
        """Make room for calibrated noise. A factor of 1 + x gives an RMS error of about x / 2."""
        if not measured or self.factor is None:
            return self
        return StepBound(self.dtype, max(self.factor, 3 * (measured.rms or 0.0)))


def step_default(dtype: str, count: int) -> tuple[Deviation, StepBound]:
    """Return the bounds for an array of `count` finite elements that was computed in `dtype`."""
    eps = FLOATS[dtype].eps
    if eps < FLOATS["float16"].eps:
        return Deviation(_LARGEST_WIDE * eps, _RMS_WIDE * eps), StepBound(dtype)
    extra = min(_MOST_EXTRA, _EXTRA_TIMES_ROOT_OF_COUNT / math.sqrt(max(count, 1)))
    allowed = Deviation(min(_LARGEST_HALF * eps, _WIDEST.largest), min((_RMS_HALF + extra) * eps, _WIDEST.rms or 0.0))
    return allowed, StepBound(dtype, (_FACTOR_HALF + extra) * eps, dtype in ("float16", "bfloat16"))
