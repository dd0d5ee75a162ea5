"""Long doubles of another kind of machine. They can be copied and listed here, but not compared."""

import struct
from collections.abc import Iterator
from decimal import ROUND_DOWN, ROUND_HALF_EVEN, ROUND_UP, Context
from fractions import Fraction
from functools import cache
from itertools import count
from typing import NoReturn

import numpy as np

from snapshot.errors import StoreError
from snapshot.values.dtypes import FLOATS
from snapshot.values.stored_form import Array, kind_of, stored_dtype
from snapshot.values.tree import Leaf

# The size of each kind in bytes. A machine has at most one pair of them.
_SIZES = {"float80": 16, "complex160": 32, "float128": 16, "complex256": 32}


def is_foreign(kind: str) -> bool:
    return kind in _SIZES and kind not in map(kind_of, map(np.dtype, "gG"))


@cache
def element_dtype(kind: str) -> np.dtype[np.generic]:
    """Return the dtype that a kind is stored as, or plain bytes of its size if this machine lacks it."""
    return np.dtype(f"V{_SIZES[kind]}") if is_foreign(kind) else stored_dtype(kind)


def bit_fields(kind: str) -> tuple[int, int]:
    """Return the number of bits below the exponent, and how many of them follow the point."""
    fraction = FLOATS[kind].mantissa_bits
    return (64 if fraction == 63 else fraction), fraction  # The x87 format also stores the bit before the point.


def _lacking(kind: str, holder: str) -> StoreError:
    return StoreError(f"{holder} holds {kind}, which this machine lacks; work on it where it was recorded")


class ForeignLeaf(Leaf):
    __slots__ = ()

    @property
    def nbytes(self) -> int:
        return self.length * _SIZES[self.kind]

    def numbers(self) -> NoReturn:
        raise _lacking(self.kind, self.path or "the golden")

    def numbers_at(self, start: int, stop: int) -> NoReturn:
        self.numbers()

    def array(self) -> Array:
        """Return objects that print as the numbers do where they were recorded, so that listings stay the same."""
        elements = struct.iter_unpack("16s" * (_SIZES[self.kind] // 16), self.payload())
        return np.array([_Number(self.kind, parts) for parts in elements], object).reshape(self.shape)


class _Number:
    def __init__(self, kind: str, parts: tuple[bytes, ...]) -> None:
        self._kind = kind
        self._parts = parts

    def __repr__(self) -> str:
        real, *imaginary = (_text(self._kind, int.from_bytes(part, "little")) for part in self._parts)
        return real + "".join(f"{'' if part[0] == '-' else '+'}{part}j" for part in imaginary)


def _text(kind: str, bits: int) -> str:
    """Write a number as numpy does, with the fewest digits that tell it from its neighbours."""
    below, point = bit_fields(kind)
    sign = "-" if bits >> below + 15 & 1 else ""
    exponent, fraction = bits >> below & 0x7FFF, bits & (1 << point) - 1
    if exponent == 0x7FFF:
        return "nan" if fraction else f"{sign}inf"
    step = Fraction(2) ** (max(exponent, 1) - 16383 - point)
    number = (fraction + (bool(exponent) << point)) * step
    low, high = number - step / (4 if exponent > 1 and not fraction else 2), number + step / 2
    near = (context.divide(number.numerator, number.denominator).normalize(context) for context in _roundings())
    found = next(one for one in near if low < one < high or (one in (low, high) and fraction % 2 == 0))
    digits, _, power = f"{found:e}".partition("e")
    return f"{sign}{digits}e{int(power):+03}"


def _roundings() -> Iterator[Context]:
    return (Context(digits, way) for digits in count(1) for way in (ROUND_HALF_EVEN, ROUND_DOWN, ROUND_UP))
