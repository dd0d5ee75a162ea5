"""Convert each kind of leaf to its stored form, and from that form back to numbers.

The stored form is little-endian and in C order. Digests are taken of it, so equal numbers have equal
digests whatever their layout or framework.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from snapshot.values.dtypes import FLOATS, INTEGERS, REALS, is_time

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

# These kinds are stored as bytes: UTF-8, the bytes themselves, or a JSON list of strings.
ENCODED = frozenset({"text", "bytes", "text_array", "bytes_array", "bigint"})
BYTE = np.dtype("u1")

# numpy calls both the x87 format and IEEE quadruple precision float128.
_X87 = np.finfo(np.longdouble).nmant == FLOATS["float80"].mantissa_bits
_TINY_FLOATS = frozenset(name for name in REALS if "_e" in name)
# These kinds are stored in a wider dtype, since HDF5 and numpy have none of their size.
WIDENED = {
    **dict.fromkeys(_TINY_FLOATS, "<f4"),
    **dict.fromkeys(("int1", "int2", "int4"), "i1"),
    **dict.fromkeys(("uint1", "uint2", "uint4"), "u1"),
    "complex32": "<c8",
    "bcomplex32": "<c8",
}


@cache
def kind_of(dtype: np.dtype[Any]) -> str | None:
    """Return the kind of leaf for a dtype of numbers, booleans or times, or None for any other dtype."""
    name = dtype.name
    if _X87 and dtype.type in (np.longdouble, np.clongdouble):
        return "float80" if dtype.type is np.longdouble else "complex160"
    return name if name in FLOATS or name in INTEGERS or name == "bool" or is_time(name) else None


@cache
def stored_dtype(kind: str) -> np.dtype[Any]:
    """Return the dtype that a kind is stored as. Raise ValueError if this machine has no such dtype."""
    if kind in ENCODED:
        return BYTE
    if kind in WIDENED:
        return np.dtype(WIDENED[kind])
    if kind == "bfloat16":
        return np.dtype("<u2")
    if is_time(kind):
        return np.dtype("<i8")
    for code in "?bBhHiIqQefdgFDG":
        if kind_of(np.dtype(code)) == kind:
            return np.dtype(code).newbyteorder("<")
    raise ValueError(f"this machine has no dtype {kind!r}")


def ml_dtype(kind: str) -> np.dtype[Any]:
    """Return the dtype that ml_dtypes has for a kind that numpy lacks, or the wider one that it is stored in.

    ml_dtypes can take most of a second to import, so only a value with such a kind imports it.
    """
    return np.dtype(getattr(import_module("ml_dtypes"), kind, None) or stored_dtype(kind))


@cache
def to_stored_form(kind: str, dtype: np.dtype[Any]) -> Callable[[Array], Array] | None:
    """Return a function that converts a flat, contiguous block of `dtype` to the stored form.

    Return None if such a block is already in that form.
    """
    stored = stored_dtype(kind)
    if kind in _TINY_FLOATS:
        return lambda block: _widening_table(kind)[block.view(BYTE)]
    if kind == "bool":  # A view of other bytes can hold a True that is not 1.
        return lambda block: block.view(BYTE) != 0
    if kind in ("float80", "complex160"):
        return lambda block: _without_padding(block.astype(stored))
    if dtype == stored:
        return None
    if kind == "bfloat16":
        return lambda block: block.view(stored if dtype.isnative else stored.newbyteorder()).astype(stored)
    return lambda block: block.astype(stored)


def numbers(kind: str, block: Array) -> Array:
    """Convert a stored block, without loss, to a dtype that numpy computes with quickly."""
    if kind == "bfloat16":
        return np.left_shift(block, 16, dtype=np.uint32).view(np.float32)
    return block.astype(np.float32) if kind == "float16" else block


@cache
def _widening_table(kind: str) -> Array:
    """Return the float32 for each possible byte. A NaN keeps its byte in the low bits, so that no bit is lost."""
    codes = np.arange(256, dtype=BYTE)
    with np.errstate(invalid="ignore"):
        table: Array = codes.view(ml_dtype(kind)).astype(np.float32)
    nan = np.isnan(table)
    table.view(np.uint32)[nan] = codes[nan].astype(np.uint32) | 0x7FC00000
    return table


def _without_padding(block: Array) -> Array:
    """Zero the padding of x87 numbers. They fill 10 of their 16 bytes, and the rest is whatever the memory held."""
    block.view(BYTE).reshape(-1, np.dtype(np.longdouble).itemsize)[:, 10:] = 0
    return block
