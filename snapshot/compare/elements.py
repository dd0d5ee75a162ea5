"""The rule for one element. Rounding errors never decide a verdict."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from snapshot.compare.defaults import position, real_parts
from snapshot.compare.tolerance import Tolerance
from snapshot.values.dtypes import FLOATS, INTEGERS, FloatFormat
from snapshot.values.stored_form import Array

# In an array's own precision, a bound is tightened by more than float32's rounding error, and kept in the range where
# float32 rounds well.
_MARGIN, _LEAST, _MOST = 1 - 1e-5, 1e-37, 1e38


@dataclass(frozen=True)
class Judged:
    """Elements of a block that differ. Each array has one entry for each such element."""

    at: Array  # The positions in the block.
    outside: Array
    error: Array | None = None  # |actual - golden|, rounded up. It is NaN where a side is not finite.
    bound: Array | None = None
    size: Array | None = None  # |golden|

    @property
    def not_finite(self) -> int:
        """How many have a NaN or an infinity on one side."""
        return 0 if self.error is None else int(np.count_nonzero(np.isnan(self.error)))


_NONE = Judged(np.empty(0, np.intp), np.empty(0, bool))


def judge(
    kind: str,
    golden: Array,
    actual: Array,
    tolerance: Tolerance,
    caps: Array | None,
    floors: Array | None,
    *,
    brief: bool,
) -> Judged:
    """Find the elements that differ, and which of them are outside. Call this under np.errstate(all="ignore").

    `caps` has a further bound on the error of each float, and `floors` an error that is allowed in any case. `brief`
    leaves out those that pass by a wide margin.
    """
    if kind in FLOATS:
        at = _doubtful(golden, actual, tolerance, caps) if brief else np.arange(golden.size)
        return _judge_floats(kind, golden, actual, at, tolerance, caps, floors) if at.size else _NONE
    at = np.flatnonzero(golden != actual)
    if kind not in INTEGERS and kind != "bigint":
        return Judged(at, np.ones(at.size, bool))
    low, high = np.minimum(golden[at], actual[at]), np.maximum(golden[at], actual[at])
    if kind == "bigint":
        error = high - low
        return Judged(at, error > int(tolerance.atol))
    error = high.astype(np.uint64) - low.astype(np.uint64)  # This wraps around to the exact distance.
    outside = error > np.uint64(min(int(tolerance.atol), 2**64 - 1))
    return Judged(at, outside, error, np.full(at.size, tolerance.atol), np.abs(golden[at].astype(np.float64)))


def _doubtful(golden: Array, actual: Array, tolerance: Tolerance, caps: Array | None) -> Array:
    bound = np.minimum(np.abs(golden), _MOST)  # A complex modulus can overflow.
    bound *= min(tolerance.rtol * _MARGIN, 1.0) if tolerance.rtol > _LEAST else 0.0
    bound += min(tolerance.atol * _MARGIN, _MOST) - _LEAST
    if caps is not None:
        np.minimum(bound, caps * _MARGIN, out=bound)
    doubtful = ~(np.abs(actual - golden) < bound)
    return np.flatnonzero(doubtful if tolerance.exact else doubtful & (golden != actual))


def _judge_floats(
    kind: str, golden: Array, actual: Array, at: Array, tolerance: Tolerance, caps: Array | None, floors: Array | None
) -> Judged:
    differs = np.zeros(at.size, bool)
    for g, a in zip(real_parts(golden[at]), real_parts(actual[at]), strict=True):
        unequal = (g != a) | (np.signbit(g) != np.signbit(a)) if tolerance.exact else g != a
        differs |= unequal & ~(np.isnan(g) & np.isnan(a))
    at = at if differs.all() else at[differs]
    wide = np.promote_types(golden.dtype, np.float64)
    golden, actual = golden[at].astype(wide), actual[at].astype(wide)
    finite = np.isfinite(golden) & np.isfinite(actual)
    error = np.where(finite, _distance(golden, actual), np.nan)
    size = np.abs(golden)
    bound = tolerance.atol + tolerance.rtol * size if tolerance.rtol else np.full_like(size, tolerance.atol)
    if tolerance.exact:
        return Judged(at, np.ones(at.size, bool), error, bound, size)
    inside = error <= bound
    if tolerance.rtol or (tolerance.atol and wide.kind == "c"):
        limits = np.finfo(error.dtype)
        sure = np.abs(error - bound) > 16 * (limits.eps * bound + limits.smallest_subnormal * (1 + tolerance.rtol))
        if (close := np.flatnonzero(finite & ~(sure & np.isfinite(error)))).size:
            inside[close] = _inside_exactly(golden[close], actual[close], tolerance)
    if tolerance.ulps:
        inside |= finite & (ulps_between(FLOATS[tolerance.dtype or kind], golden, actual) <= tolerance.ulps)
    if caps is not None:
        inside &= error <= caps[at]
        np.minimum(bound, caps[at], out=bound)
    if floors is not None:
        inside |= error <= floors[at]
        np.maximum(bound, floors[at], out=bound)
    return Judged(at, ~inside, error, bound, size)


def _distance(golden: Array, actual: Array) -> Array:
    """Return |actual - golden|, rounded up.

    For real numbers this is the smallest float that is not below the true distance, so atol is applied exactly.
    """
    difference = actual - golden
    distance: Array = np.abs(difference)
    if golden.dtype.kind == "c":
        limits = np.finfo(distance.dtype)
        return np.where(distance > 0, distance * (1 + 4 * limits.eps) + limits.smallest_subnormal, distance)
    # Recover what the subtraction rounded away (Dekker's Fast2Sum, starting from the operand of larger magnitude).
    lost = actual - (difference + golden)
    np.subtract(actual - difference, golden, out=lost, where=np.abs(actual) >= np.abs(golden))
    if (short := np.flatnonzero(lost * np.sign(difference) > 0)).size:
        distance[short] = np.nextafter(distance[short], np.inf)
    return distance


def _inside_exactly(golden: Array, actual: Array, tolerance: Tolerance) -> Array:
    """Return which elements are within the tolerance, computed with exact fractions."""
    atol, rtol = Fraction(tolerance.atol), Fraction(tolerance.rtol)

    def inside(g: Any, a: Any) -> bool:
        gr, gi, ar, ai = (Fraction(*part.as_integer_ratio()) for part in (g.real, g.imag, a.real, a.imag))
        if not gi and not ai:
            return abs(ar - gr) <= atol + rtol * abs(gr)
        # Square the inequality twice to remove both square roots.
        size = gr**2 + gi**2
        rest = (ar - gr) ** 2 + (ai - gi) ** 2 - atol**2 - rtol**2 * size
        return rest <= 0 or rest**2 <= 4 * atol**2 * rtol**2 * size

    pairs = list(zip(golden.tolist(), actual.tolist(), strict=True))
    decided = {pair: inside(*pair) for pair in set(pairs)}
    return np.array([decided[pair] for pair in pairs], bool)


def ulps_between(format_: FloatFormat, golden: Array, actual: Array) -> Array:
    """Return the number of steps of a format between finite numbers.

    The result is exact up to 2**53 steps. For complex numbers, it is that of the part that moved more.
    """
    wide = np.promote_types(golden.real.dtype, np.float64)
    steps = np.zeros(golden.size, wide)
    for g, a in zip(real_parts(golden), real_parts(actual), strict=True):
        (g_start, g_offset), (a_start, a_offset) = (position(format_, part.astype(wide)) for part in (g, a))
        side = np.where(np.signbit(g) == np.signbit(a), -1, 1)
        steps = np.maximum(steps, np.abs((a_start + side * g_start) + (a_offset + side * g_offset)))
    return steps
