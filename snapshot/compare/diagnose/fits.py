"""Test whether the actual's numbers follow from the golden's by a simple rule.

Each function takes the elements of both sides at the same positions. Call them under np.errstate(all="ignore").
"""

import math
from typing import Literal

import numpy as np

from snapshot.compare.diagnose.evidence import TRIED_FIRST, Slack, distance, rms
from snapshot.compare.precision import fits
from snapshot.values.dtypes import FLOATS, FloatFormat
from snapshot.values.stored_form import Array

# These go from coarse to fine, because a number that fits one format also fits most of the later ones.
_LOWER_FORMATS = {
    **{name: FLOATS[name] for name in ("float8_e5m2", "float8_e4m3fn", "bfloat16", "float16")},
    "TF32": FloatFormat(10, -126),
    "float32": FLOATS["float32"],
}
_NOISE_MIN_ELEMENTS = 32  # Fewer elements than this are never called noise.
_NOISE_MAX_SIZE = 0.1  # The largest noise, as a share of the numbers' size.


def is_negated(golden: Array, actual: Array, slack: Slack) -> bool:
    # Noise can flip the sign of a number near zero, but seldom gives exactly its negative.
    if not slack.holds(-golden[:TRIED_FIRST], actual[:TRIED_FIRST]):
        return False
    return slack.holds(-golden, actual) and 100 * rms(distance(-golden, actual)) < rms(distance(golden, actual))


def line(golden: Array, actual: Array, slack: Slack) -> tuple[Literal["scaled", "offset"], complex] | None:
    """Return the factor or the offset that was applied to all elements, if one fits clearly better than the other."""
    if not (finite := np.isfinite(golden)).all():
        if distance(golden[~finite], actual[~finite]).any():
            return None
        golden, actual = golden[finite], actual[finite]
    if not np.isfinite(actual).all():  # An infinite factor would fit numbers that all overflowed.
        return None
    others = golden[golden != golden[:1]]
    if (others == others[:1]).all() or (actual == actual[0]).all():  # A line fits any two distinct numbers.
        return None
    unit = golden / np.abs(golden).max()
    factor, term = _dot(unit, actual) / _dot(unit, golden), (actual - golden).mean()
    # Allow for the rounding of the fit itself, which the slack of integers does not.
    slack = Slack(max(slack.rtol, 1e-14), slack.atol)
    was, now = golden[:TRIED_FIRST], actual[:TRIED_FIRST]
    if not (slack.holds(was * factor, now, abs(factor)) or slack.holds(was + term, now)):
        return None
    scaled, offset, unexplained = (rms(distance(fit, actual)) for fit in (golden * factor, golden + term, golden))
    if 4 * scaled < min(offset, unexplained) and slack.holds(golden * factor, actual, abs(factor)):
        return "scaled", complex(factor)
    if 4 * offset < min(scaled, unexplained) and slack.holds(golden + term, actual):
        return "offset", complex(term)
    return None


def _dot(first: Array, second: Array) -> complex:
    """Return what np.vdot does, without waking the threads of BLAS, which spin for far longer than the sum takes."""
    total: complex = (first.conj() * second).sum()
    return total


def lower_precision(golden: Array, actual: Array) -> str | None:
    """Return the format that holds every actual number and that the golden rounds to, give or take a step."""
    was, now = (np.concatenate([side.real, side.imag]) if side.dtype.kind == "c" else side for side in (golden, actual))
    finite = np.isfinite(was) & np.isfinite(now)
    was, now = was[finite], now[finite]
    for name, format_ in _LOWER_FORMATS.items():
        if not (fits(format_, now[:TRIED_FIRST]).all() and fits(format_, now).all()):
            continue
        if (np.abs(now - was) > np.maximum(_step(now, format_), _step(was, format_))).any():
            continue
        # Round numbers fit any format, so some must have needed the rounding, and be large enough to show it.
        rounded = ~fits(format_, was) & (np.abs(now) >= 2.0**format_.min_exponent)
        if np.unique(was[rounded]).size >= 3:
            return name
    return None


def _step(numbers: Array, format_: FloatFormat) -> Array:
    exponent = np.frexp(np.maximum(np.abs(numbers), 2.0**format_.min_exponent))[1] - 1
    step: Array = np.ldexp(1.0, exponent - format_.mantissa_bits)
    return step


def noise(golden: Array, actual: Array, columns: Array, largest: float) -> float | None:
    """Return the size of the errors relative to the numbers, if they are small, everywhere and without a pattern.

    `columns` has each element's index on the last axis, and `largest` is the largest error of the whole array.
    """
    real = np.isfinite(golden) & (golden != 0)
    golden, errors, columns = golden[real], (actual - golden)[real], columns[real]
    if golden.size < _NOISE_MIN_ELEMENTS or not np.isfinite(errors).all() or not (size := rms(errors)):
        return None
    if size > _NOISE_MAX_SIZE * rms(golden - golden.mean()) or largest > 10 * np.abs(errors).max():
        return None
    # Order by position, by column and by value. A bias, a wrong row and a wrong function each show in one of these.
    orders = [np.arange(golden.size), np.argsort(columns, kind="stable"), np.argsort(golden.real, kind="stable")]
    for candidate in (errors, errors / np.abs(golden)):  # Noise has a constant size, or grows with the numbers.
        standard = candidate / rms(candidate)
        if (np.abs(standard) ** 4).mean() < 7 and all(_is_patternless(standard[order]) for order in orders):
            return size / rms(golden)
    return None


def noisy_as(size: float, kind: str) -> str:
    """Name the formats coarser than `kind` in which rounding a product's two inputs leaves noise of this size."""
    fitting = (name for name, format_ in _LOWER_FORMATS.items() if 0.2 < size / format_.eps < 0.4)
    return " or ".join(name for name in fitting if _LOWER_FORMATS[name].eps > FLOATS[kind].eps)


def _is_patternless(errors: Array) -> bool:
    """Return whether neighbouring errors are uncorrelated and no stretch is free of them.

    The errors must be scaled to a mean square of 1.
    """
    if abs(_dot(errors[1:], errors[:-1])) / errors.size > max(0.1, 3 / math.sqrt(errors.size)):
        return False
    return min(map(rms, np.array_split(errors, min(8, errors.size // 16)))) > 0.3
