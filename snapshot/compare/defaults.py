"""The figures of the default tolerance, and the precision that a leaf's numbers have. See docs/measurements.md."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from snapshot.values.dtypes import FLOATS, REALS, FloatFormat
from snapshot.values.statistics import statistics_of
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf

_FLOAT32, _BFLOAT16 = FLOATS["float32"].eps, FLOATS["bfloat16"].eps
# Iterative solvers stop long before float64's last bit, so its bounds count in this unit instead of in its eps. A trip
# through float32 moves a number by thousands of them.
_SOLVER_NOISE = 2.0**-37
_SOFTMAX = 4.0
# The RMS error against a finer reference, in eps. A step gets more, since eager attention rounds its large logits.
_ROUGH_RMS, _EAGER_RMS = 2.5, 5.5
_EAGER_MEDIAN = 2.1  # That noise falls on some of the tokens, so most elements of a step get less.
_PEAK_TO_SCALE = 64.0
_SPARE_BITS = 4  # Real numbers seldom leave this many bits of fraction empty.
_FEW_BITS = FloatFormat(20, -126)


class StepBound(NamedTuple):
    """What a step of a trace is held to as a whole, besides its RMS error.

    Noise can be nearly as large as a small bug. But it neither leans to one side nor leaves the last bits empty.
    """

    factor: float  # How far a factor that all elements share may be from 1.
    needs_all_bits: bool = False
    # Whether the golden had finer weights and inputs. Then whole channels share their noise.
    is_rough: bool = False
    median: float | None = None  # How far most of its elements may move.
    may_cancel: bool = False  # Whether any element may be a sum that cancels, as in a gradient.


class Default(NamedTuple):
    """Bounds on the errors, as shares of |golden| + scale."""

    largest: float
    rms: float | None = None
    step: StepBound | None = None


@cache
def is_narrow(dtype: str) -> bool:
    """Return whether a dtype is narrower than float32. Kernels compute such numbers in float32, and round them once."""
    return FLOATS[dtype].eps > _FLOAT32


def noise_unit(dtype: str) -> float:
    """Return the relative size of one error in the arithmetic behind a number of this dtype."""
    return _FLOAT32 if FLOATS[dtype].eps >= _FLOAT32 else _SOLVER_NOISE


@cache
def check_default(dtype: str) -> Default:
    """Return the default for an array that `check` was given.

    In float32, the drift of distilgpt2 between kernels needed 128 eps, and the smallest planted bug needed 400.
    """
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

    The figures were chosen to lie above the noise of five public models. In float32 that was at most 17 eps in RMS and
    332 in one element. In half precision it was 0.77 and 52, with a shared factor of 0.08, and for a single token an
    RMS of 1.03 and a factor of 0.37. Calibration only widens them.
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


def reference_default(dtype: str, count: int, *, is_step: bool) -> Default:
    """Return the default in half precision against a reference, which did not round its weights and inputs alike."""
    eps, extra = FLOATS[dtype].eps, min(0.8, 16 / math.sqrt(max(count, 1)))
    largest = step_default(dtype, count, is_result=False).largest if is_step else 8 * eps
    rms, median = (_EAGER_RMS, (_EAGER_MEDIAN + extra) * eps) if is_step else (_ROUGH_RMS, None)
    step = StepBound((0.6 + extra) * eps, needs_all_bits=True, is_rough=True, median=median)
    return Default(largest, (rms + extra) * eps, step)


def choice_default(dtype: str, count: int) -> Default:
    """Return the default for a router's scores. A softmax turns the rounding of a large logit into several eps."""
    largest, rms, step = step_default(dtype, count, is_result=False)
    assert rms and step
    return Default(largest, min(_SOFTMAX * rms, 0.1), StepBound(_SOFTMAX * step.factor))


def gradient_default(dtype: str, count: int, *, is_reference: bool) -> Default:
    """Return the default for a gradient, from that for a step.

    A few rows of a gradient stray far, where terms cancel or a unit has flipped at the kink of a ReLU. So its RMS error
    and its single elements get much more room, and the bound of a step holds for its median and its shared factor.
    """
    is_rounded = is_reference and dtype in ("float16", "bfloat16")
    step = reference_default(dtype, count, is_step=True) if is_rounded else step_default(dtype, count, is_result=False)
    assert step.rms
    rms = step.rms * (_ROUGH_RMS / _EAGER_RMS if is_rounded else 1)
    typical = (1 if is_rounded else 1.5) * rms
    return Default(8 * step.largest, min(8 * rms, 0.15), StepBound(typical, median=typical, may_cancel=True))


def parameter_scale(gradient: Leaf, scale: float) -> float:
    """The rows of a parameter's gradient differ in size by orders of magnitude, and the small ones share its noise."""
    statistics = statistics_of(gradient)
    assert statistics
    return max(scale, max(abs(statistics.low or 0.0), abs(statistics.high or 0.0)) / _PEAK_TO_SCALE)


def held_dtype(sides: Sequence[Leaf], named: str) -> str:
    """Return the narrowest dtype that holds the numbers of all sides: `named`, float32 or their own."""
    kind = sides[0].kind
    if named != kind and is_narrow(named) and _all(sides, partial(fits, FLOATS[named])):
        return named
    if FLOATS[kind].eps >= _FLOAT32 or not _all(sides, partial(fits, FLOATS["float32"])):
        return kind
    # A round number like 19999.5 fits float32 without ever having been one.
    return kind if _all(sides, lambda part: fits(_FEW_BITS, part) | (part % 0.5 == 0)) else "float32"


def are_whole(sides: Sequence[Leaf]) -> bool:
    """Return whether all sides hold only whole numbers, although their dtype has room for fractions at that size."""
    known = sides[-1].statistics if sides[-1].kind in REALS else None  # Of complex numbers, it has the magnitudes.
    if (known and known.high and known.high % 1) or not _all(sides, lambda part: part == np.rint(part)):
        return False
    spare = 0
    for block in (block for side in sides for block in side.numbers()):
        bits = FLOATS[sides[0].kind].mantissa_bits + 1 - np.frexp(np.abs(block[np.isfinite(block) & (block != 0)]))[1]
        if (bits < 1).any():
            return False
        spare += int(bits.sum())
    return spare >= _SPARE_BITS


def fits(format_: FloatFormat, block: Array) -> Array:
    """Return which real numbers have no more bits than the format."""
    steps = position(format_, block.astype(np.promote_types(block.dtype, np.float64)))[1]
    found: Array = steps == np.rint(steps)
    return found


def position(format_: FloatFormat, block: Array) -> tuple[Array, Array]:
    """Return each magnitude's index among all magnitudes of the format, as two terms that floats hold exactly."""
    size = np.abs(block)
    exponent = np.frexp(np.maximum(size, np.ldexp(block.dtype.type(1), format_.min_exponent)))[1] - 1
    start = (exponent - format_.min_exponent).astype(block.dtype) * 2.0**format_.mantissa_bits
    return start, np.ldexp(size, format_.mantissa_bits - exponent)


def real_parts(block: Array) -> tuple[Array, ...]:
    return (block.real, block.imag) if block.dtype.kind == "c" else (block,)


def _all(sides: Sequence[Leaf], test: Callable[[Array], Array]) -> bool:
    """Return whether every number passes the test. NaN stands for a missing one, and says nothing."""
    with np.errstate(all="ignore"):
        parts = (part for side in sides for block in side.numbers() for part in real_parts(block))
        return all((test(part) | np.isnan(part)).all() for part in parts)
