"""Tell from the numbers themselves what precision they have, and whether they are ids or counts."""

from collections.abc import Callable, Sequence

import numpy as np

from snapshot.values.dtypes import FLOATS, FloatFormat, coarser
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf

_SPARE_BITS = 8  # Real numbers leave this many bits of fraction empty in one case out of 256.


def held_dtype(sides: Sequence[Leaf], named: str) -> str:
    """Return the narrowest dtype that holds the numbers of all sides: `named`, float32 or their own."""
    kind = sides[0].kind
    for dtype in dict.fromkeys((coarser(kind, named), coarser(kind, "float32"))):
        if dtype != kind and _all(sides, lambda block: fits(FLOATS[dtype], block)):  # noqa: B023
            return dtype
    return kind


def are_whole(sides: Sequence[Leaf], dtype: str) -> bool:
    """Return whether all sides hold only whole numbers, although the dtype has room for fractions at their size."""
    if not _all(sides, lambda block: block == np.rint(block)):
        return False
    spare = 0
    for block in (block for side in sides for block in side.numbers()):
        exponents = np.frexp(np.abs(block[np.isfinite(block) & (block != 0)]))[1]
        spare += int(np.maximum(FLOATS[dtype].mantissa_bits + 1 - exponents, 0).sum())
        if spare >= _SPARE_BITS:
            return True
    return False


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
