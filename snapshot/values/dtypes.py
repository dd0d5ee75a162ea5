"""Give each dtype one name, however a framework spells it. This module does not import numpy."""

import re
import sys
from typing import NamedTuple

from snapshot.errors import OptionError, unknown
from snapshot.text import matches

LARGEST_EXACT = 2**53  # Beyond this, a float64 does not tell an integer from its neighbours.


class FloatFormat(NamedTuple):
    mantissa_bits: int
    min_exponent: int  # The exponent of the smallest normal number.

    @property
    def eps(self) -> float:
        return 2.0**-self.mantissa_bits

    @property
    def smallest(self) -> float:
        """The smallest normal number. It is 0 for a format that is wider than float64."""
        return 2.0**self.min_exponent


REALS = {
    "float4_e2m1fn": FloatFormat(1, 0),
    "float6_e2m3fn": FloatFormat(3, 0),
    "float6_e3m2fn": FloatFormat(2, -2),
    "float8_e3m4": FloatFormat(4, -2),
    "float8_e4m3": FloatFormat(3, -6),
    "float8_e4m3b11fnuz": FloatFormat(3, -10),
    "float8_e4m3fn": FloatFormat(3, -6),
    "float8_e4m3fnuz": FloatFormat(3, -7),
    "float8_e5m2": FloatFormat(2, -14),
    "float8_e5m2fnuz": FloatFormat(2, -15),
    "float8_e5m3fnu": FloatFormat(3, -14),
    "float8_e8m0fnu": FloatFormat(0, -127),
    "bfloat16": FloatFormat(7, -126),
    "float16": FloatFormat(10, -14),
    "float32": FloatFormat(23, -126),
    "float64": FloatFormat(52, -1022),
    "float80": FloatFormat(63, -16382),
    "float128": FloatFormat(112, -16382),
}
COMPLEX_PARTS = {
    "bcomplex32": "bfloat16",
    "complex32": "float16",
    "complex64": "float32",
    "complex128": "float64",
    "complex160": "float80",
    "complex256": "float128",
}
TF32 = "TF32"  # No array has this dtype. It is a precision that float32 products may run in.
FLOATS = REALS | {name: REALS[part] for name, part in COMPLEX_PARTS.items()} | {TF32: FloatFormat(10, -126)}
INTEGERS = frozenset(f"{sign}int{bits}" for sign in ("", "u") for bits in (1, 2, 4, 8, 16, 32, 64))

_TIME = re.compile(r"(datetime|timedelta)64(\[\d{0,9}([YMWDhms]|[munpfa]s)\])?")
_NAMES = {*REALS, *COMPLEX_PARTS, *INTEGERS, "bool", "str", "bytes", "object", "qint8", "quint8", "qint32"}
_ALIASES = {
    "bf16": "bfloat16",
    "half": "float16",
    "single": "float32",
    "double": "float64",
    "chalf": "complex32",
    "cdouble": "complex128",
    "short": "int16",
    "long": "int64",
    "bool_": "bool",
    "string": "str",
    **{f"{short}{bits}": f"float{bits}" for short in ("f", "fp") for bits in (16, 32, 64)},
}
_AMBIGUOUS = {
    "float": "float32 or float64",
    "int": "int32 or int64",
    "complex": "complex64 or complex128",
    "cfloat": "complex64 or complex128",
    "float8": "float8_e4m3fn or float8_e5m2",
    "fp8": "float8_e4m3fn or float8_e5m2",
}
_PYTHON_TYPES: dict[type, str] = {float: "float64", int: "int64", complex: "complex128"}


def dtype_name(dtype: object) -> str:
    """Return the name of a dtype given as text, or as an object of numpy, torch, jax or TensorFlow."""
    if isinstance(dtype, type) and dtype in _PYTHON_TYPES:
        return _PYTHON_TYPES[dtype]
    spelled = _spelling(dtype).strip().rpartition(".")[2]
    if is_time(spelled):
        return spelled
    name = _ALIASES.get(spelled.lower(), spelled.lower())
    if name in _AMBIGUOUS:
        raise OptionError(f"the dtype {dtype!r} is ambiguous; write {_AMBIGUOUS[name]}")
    if name not in _NAMES:
        raise unknown("dtype", spelled, _NAMES)
    return name


def dtype_pattern(given: str) -> str:
    """Normalise a pattern such as float8*, and check that it matches at least one dtype."""
    pattern = given.strip().rpartition(".")[2].lower()
    if not any(matches(pattern, name) for name in (*_NAMES, "datetime64", "timedelta64")):
        raise unknown("dtype", given, _NAMES)
    return pattern


def _spelling(dtype: object) -> str:
    if isinstance(dtype, str):
        return dtype
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(dtype, type) and issubclass(dtype, numpy.number):
        dtype = numpy.dtype(dtype)
    if isinstance(dtype, type):
        return dtype.__name__.rstrip("_")
    # numpy includes the width of a string in the dtype's name, as in str96.
    return re.sub(r"^(str|bytes)\d+$", r"\1", str(getattr(dtype, "name", dtype)))


def is_time(kind: str) -> bool:
    """Whether it is one of numpy's dtypes for moments and durations, like datetime64[us]."""
    return _TIME.fullmatch(kind) is not None


def coarser(first: str, second: str) -> str:
    """Return the float dtype with the larger eps, or `first` if neither dtype is a float."""
    if second in FLOATS and (first not in FLOATS or FLOATS[second].eps > FLOATS[first].eps):
        return second
    return first
