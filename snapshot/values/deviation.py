"""How far one array is from another, in two numbers that do not depend on its size or unit."""

from collections.abc import Iterable
from typing import NamedTuple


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
