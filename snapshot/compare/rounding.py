"""Judge a half-precision result on another setup by how much rounding costs there.

The float32 golden of the same check is nearly exact. Other kernels round differently, but no worse, so their result
lies about as far from it as the half-precision golden does. A bug adds to that distance.
"""

from typing import NamedTuple

from snapshot.compare.arrays import Pair, deviation
from snapshot.values.deviation import Deviation
from snapshot.values.dtypes import FLOATS
from snapshot.values.tree import Leaf

LARGEST_MARGIN, RMS_MARGIN = 2.0, 1.3
# Beyond these, the two goldens differ by more than rounding: in their inputs, in a mask value, or in their code.
_MOST_RMS_IN_EPS, _MOST_IN_ONE_ELEMENT = 16, 0.9
_LARGEST_MOVE = 0.49  # An element of the typical size that has gone to zero moves by 0.5.


class Rounding(NamedTuple):
    """How far the actual lies from the float32 golden, in multiples of how far the golden does."""

    largest: float
    rms: float

    @property
    def passed(self) -> bool:
        return self.largest <= LARGEST_MARGIN and self.rms <= RMS_MARGIN


def rounding_of(pair: Pair, precise: Leaf) -> Rounding | None:
    """Return None where the float32 golden, `precise`, says nothing about this difference."""
    cost, own = deviation(precise, pair.golden), deviation(precise, pair.actual)
    if not own or not cost or not cost.rms or not _is_rounding(cost, pair.tolerance.precision):
        return None
    # However much rounding costs, the evidence of the rest of the array still holds.
    wide = pair.tolerance._replace(rtol=_LARGEST_MOVE, atol=_LARGEST_MOVE * pair.tolerance.scale, outliers=0)
    if Pair(pair.golden, pair.actual, wide).outliers_used() is None:
        return None
    return Rounding(own.largest / cost.largest, (own.rms or 0.0) / cost.rms)


def _is_rounding(cost: Deviation, dtype: str) -> bool:
    return cost.largest < _MOST_IN_ONE_ELEMENT and (cost.rms or 0.0) <= _MOST_RMS_IN_EPS * FLOATS[dtype].eps
