"""Whether the actual's numbers follow from the golden's by a simple rule. Call these under np.errstate(all="ignore").

Each function takes the elements of both sides at the same positions.
"""

import math
from typing import Literal

import numpy as np

from snapshot.compare.diagnose.evidence import Slack, distance, rms
from snapshot.values.dtypes import FLOATS, FloatFormat
from snapshot.values.stored_form import Array

# From coarse to fine, since a number of one is also a number of most that follow.
_LOWER = {
    **{name: FLOATS[name] for name in ("float8_e5m2", "float8_e4m3fn", "bfloat16", "float16")},
    "TF32": FloatFormat(10, -126),
    "float32": FLOATS["float32"],
}
_NOISE_FROM = 32  # elements
_NOISE_UP_TO = 0.1  # of the numbers' size


def is_negated(golden: Array, actual: Array, slack: Slack) -> bool:
    # Noise can flip a number near zero, but seldom to its very negative.
    return slack.holds(-golden, actual) and 100 * rms(distance(-golden, actual)) < rms(distance(golden, actual))


def line(golden: Array, actual: Array, slack: Slack) -> tuple[Literal["scaled", "offset"], complex] | None:
    """The factor or the term that was applied to all elements, if one fits clearly better than the other."""
    finite = np.isfinite(golden)
    if distance(golden[~finite], actual[~finite]).any():
        return None
    golden, actual = golden[finite], actual[finite]
    if np.unique(golden).size < 3 or (actual == actual[0]).all():
        return None
    unit = golden / np.abs(golden).max()
    factor, term = np.vdot(unit, actual) / np.vdot(unit, golden), (actual - golden).mean()
    scaled, offset, unexplained = (rms(distance(fit, actual)) for fit in (golden * factor, golden + term, golden))
    # Room for the rounding of the fit itself, which the slack of integers lacks.
    slack = Slack(max(slack.rtol, 1e-14), slack.atol)
    if 4 * scaled < min(offset, unexplained) and slack.holds(golden * factor, actual, abs(factor)):
        return "scaled", complex(factor)
    if 4 * offset < min(scaled, unexplained) and slack.holds(golden + term, actual):
        return "offset", complex(term)
    return None


def lower_precision(golden: Array, actual: Array) -> str | None:
    """The format that holds each actual number, and to which the golden's would round, give or take a step."""
    was, now = (np.concatenate([side.real, side.imag]) if side.dtype.kind == "c" else side for side in (golden, actual))
    finite = np.isfinite(was) & np.isfinite(now)
    was, now = was[finite], now[finite]
    for name, format_ in _LOWER.items():
        step = _step(now, format_)
        if (now % step).any() or (np.abs(now - was) > np.maximum(step, _step(was, format_))).any():
            continue
        # Round numbers fit any format, so some must have needed the rounding, and be large enough to show it.
        rounded = (was % _step(was, format_) != 0) & (np.abs(now) >= 2.0**format_.min_exponent)
        if np.unique(was[rounded]).size >= 3:
            return name
    return None


def _step(numbers: Array, format_: FloatFormat) -> Array:
    exponent = np.frexp(np.maximum(np.abs(numbers), 2.0**format_.min_exponent))[1] - 1
    step: Array = np.ldexp(1.0, exponent - format_.mantissa_bits)
    return step


def noise(golden: Array, actual: Array, columns: Array, largest: float) -> float | None:
    """The size of the errors beside that of the numbers, if they are small, everywhere and without a pattern.

    `columns` has each element's index on the last axis, and `largest` is the largest error of the whole array.
    """
    real = np.isfinite(golden) & (golden != 0)
    golden, errors, columns = golden[real], (actual - golden)[real], columns[real]
    if golden.size < _NOISE_FROM or not np.isfinite(errors).all() or not (size := rms(errors)):
        return None
    if size > _NOISE_UP_TO * rms(golden - golden.mean()) or largest > 10 * np.abs(errors).max():
        return None
    # In place, by column and by value: a bias, a wrong row and a wrong function each show in one of these orders.
    orders = [np.arange(golden.size), np.argsort(columns, kind="stable"), np.argsort(golden.real, kind="stable")]
    for candidate in (errors, errors / np.abs(golden)):  # noise is of one size, or grows with the numbers
        standard = candidate / rms(candidate)
        if (np.abs(standard) ** 4).mean() < 7 and all(_is_patternless(standard[order]) for order in orders):
            return size / rms(golden)
    return None


def noisy_as(size: float, kind: str) -> str:
    """The format below `kind` whose rounding of a product's two inputs leaves noise of this size, if there is one."""
    fitting = (name for name, format_ in _LOWER.items() if 0.2 < size / format_.eps < 0.4)
    return " or ".join(name for name in fitting if _LOWER[name].eps > FLOATS[kind].eps)


def _is_patternless(errors: Array) -> bool:
    """Of errors whose mean square is 1: each says nothing of the next, and no stretch is spared."""
    if abs(np.vdot(errors[1:], errors[:-1])) / errors.size > max(0.1, 3 / math.sqrt(errors.size)):
        return False
    return min(map(rms, np.array_split(errors, min(8, errors.size // 16)))) > 0.3
