"""Tell from the numbers themselves what precision they have, and whether they are ids or counts."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from snapshot.compare.defaults import is_narrow
from snapshot.values.dtypes import FLOATS, FloatFormat, coarser
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf

_SPARE_BITS = 4  # Real numbers seldom leave this many bits of fraction empty.
_FEW_BITS = FloatFormat(20, -126)


def held_dtype(sides: Sequence[Leaf], named: str) -> str:
    """Return the narrowest dtype that holds the numbers of all sides: `named`, float32 or their own."""
    kind = sides[0].kind

    def hold_only(dtype: str) -> bool:
        return dtype != kind and _all(sides, partial(fits, FLOATS[dtype]))

    if is_narrow(named) and hold_only(named):
        return named
    # A round number like 19999.5 fits float32 without ever having been one.
    if hold_only(coarser(kind, "float32")) and not _all(sides, lambda part: fits(_FEW_BITS, part) | (part % 0.5 == 0)):
        return "float32"
    return kind


def are_whole(sides: Sequence[Leaf]) -> bool:
    """Return whether all sides hold only whole numbers, although their dtype has room for fractions at that size."""
    if not _all(sides, lambda part: part == np.rint(part)):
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
