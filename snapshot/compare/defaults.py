"""The figures of the default tolerance. docs/measurements.md gives the noise that they were chosen on."""

import math
from typing import NamedTuple

from snapshot.values.dtypes import FLOATS

_FLOAT32, _BFLOAT16 = FLOATS["float32"].eps, FLOATS["bfloat16"].eps
# Iterative solvers stop long before float64's last bit, so its bounds count in this unit instead of in its eps. A trip
# through float32 moves a number by thousands of them.
_SOLVER_NOISE = 2.0**-37


class StepBound(NamedTuple):
    """What a step of a trace is held to as a whole, besides its RMS error.

    Noise can be nearly as large as a small bug. But it neither leans to one side nor leaves the last bits empty.
    """

    factor: float  # How far a factor that all elements share may be from 1.
    needs_all_bits: bool = False


class Default(NamedTuple):
    """Bounds on the errors, as shares of |golden| + scale."""

    largest: float
    rms: float | None = None
    step: StepBound | None = None


def is_narrow(dtype: str) -> bool:
    """Return whether a dtype is narrower than float32. Kernels compute such numbers in float32, and round them once."""
    return FLOATS[dtype].eps > _FLOAT32


def noise_unit(dtype: str) -> float:
    """Return the relative size of one error in the arithmetic behind a number of this dtype."""
    return _FLOAT32 if FLOATS[dtype].eps >= _FLOAT32 else _SOLVER_NOISE


def check_default(dtype: str) -> Default:
    """Return the default for an array that `check` was given."""
    eps = FLOATS[dtype].eps
    if eps < _FLOAT32:
        return Default(32 * _SOLVER_NOISE)
    if eps == _FLOAT32:
        return Default(256 * eps)
    if eps <= _BFLOAT16:
        return Default(eps)
    return Default(eps / 2 if dtype.startswith("float8") and eps < 1 else 0.0)


def step_default(dtype: str, count: int, *, is_result: bool) -> Default:
    """Return the default for a step with `count` finite elements.

    A step is a whole block, in which a few elements stray far. So it is mainly its errors together that are bounded.
    Those average out less in a small array, such as the output for one token, which therefore gets more room.
    """
    root = math.sqrt(max(count, 1))
    if not is_narrow(dtype):
        unit = noise_unit(dtype)
        # The result may come after much that is not traced, such as a backward pass, whose errors do share a factor.
        return Default(4096 * unit, 64 * unit, StepBound((128 if is_result else 8 + 128 / root) * unit))
    eps, extra = FLOATS[dtype].eps, min(0.8, 16 / root)
    # The ceilings keep the bounds meaningful where eps is as large as in float8.
    step = StepBound((0.2 + extra) * eps, dtype in ("float16", "bfloat16"))
    return Default(min(96 * eps, 0.75), min((0.9 + extra) * eps, 0.1), step)
