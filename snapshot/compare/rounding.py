"""Judge a half-precision result on another setup by how much rounding costs there.

The float32 golden of the same check is nearly exact. Other kernels round differently, but no worse, so their result
lies about as far from it as the half-precision golden does. A bug adds to that distance.
"""

import math
from typing import NamedTuple

import numpy as np

from snapshot.compare.arrays import count_hidden
from snapshot.compare.tolerance import ANY_ERROR, LOOSE_PARTS, Tolerance
from snapshot.values.deviation import Deviation, deviation
from snapshot.values.dtypes import FLOATS
from snapshot.values.tree import Leaf

LARGEST_MARGIN, RMS_MARGIN = 2.0, 1.3
# Beyond these, the two goldens differ by more than rounding: in their inputs, in a mask value, or in their code.
_MOST_RMS_IN_EPS, _MOST_IN_ONE_ELEMENT = 16, 0.9
_LARGEST_MOVE = 0.5  # An element that has gone to zero moves by this much or more.


class Rounding(NamedTuple):
    """How far the actual lies from the float32 golden, in multiples of how far the golden does."""

    largest: float
    rms: float

    @property
    def passed(self) -> bool:
        return self.largest <= LARGEST_MARGIN and self.rms <= RMS_MARGIN


def rounding_of(golden: Leaf, actual: Leaf, precise: Leaf, dtype: str) -> Rounding | None:
    """Return None where the float32 golden, `precise`, says nothing about this difference."""
    cost = deviation(precise, golden)
    if not cost or not cost.rms or not _is_rounding(cost, dtype):
        return None
    own, moved = deviation(precise, actual), deviation(golden, actual)
    if not own or not moved or moved.largest >= _LARGEST_MOVE or _hides_a_part(golden, actual):
        return None
    return Rounding(own.largest / cost.largest, (own.rms or 0.0) / cost.rms)


def _is_rounding(cost: Deviation, dtype: str) -> bool:
    return cost.largest < _MOST_IN_ONE_ELEMENT and (cost.rms or 0.0) <= _MOST_RMS_IN_EPS * FLOATS[dtype].eps


def _hides_a_part(golden: Leaf, actual: Leaf) -> bool:
    anything = Tolerance("", atol=ANY_ERROR, scale=math.inf, parts=LOOSE_PARTS)
    with np.errstate(all="ignore"):
        return count_hidden(golden, actual, anything) > 0
