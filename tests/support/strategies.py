"""Hypothesis strategies for values, and the settings that keep property tests seeded and quick."""

import math

import ml_dtypes
import numpy as np
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

from snapshot import Generation
from snapshot.values.dtypes import INTEGERS, REALS


def quick(examples, **more):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.explicit, Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
        **more,
    )


def _narrow(names):
    return [np.dtype(getattr(ml_dtypes, name)) for name in sorted(names) if hasattr(ml_dtypes, name)]


WIDEST = (np.longdouble, np.clongdouble)
REAL_DTYPES = [*map(np.dtype, "fdeg"), *_narrow(REALS)]
COMPLEX_DTYPES = [*map(np.dtype, "FDG")]
INTEGER_DTYPES = [*map(np.dtype, "qQbBhHiI"), *_narrow(INTEGERS)]
OTHER_DTYPES = [*map(np.dtype, ["?", "datetime64[ns]", "datetime64[D]", "timedelta64[25s]"])]

texts = st.text(st.characters(exclude_categories=()) | st.sampled_from('\0\n\r"\\[]. \ud800\udc00ö'), max_size=8)
shapes = st.lists(st.integers(0, 4), max_size=4).map(tuple)


def from_bits(dtype, data):
    """Any bytes as an array of `dtype`, but for the bits that it does not use."""
    if dtype.type in WIDEST:  # not every pattern is an x87 number
        doubles = np.frombuffer(data, np.float64)[:: np.dtype("g").itemsize // 8]
        with np.errstate(all="ignore"):
            return (doubles.astype(np.longdouble) / 3).view(dtype)
    codes = np.frombuffer(data, np.uint8)
    if dtype.name in REALS or dtype.name in INTEGERS or dtype.kind == "b":
        info = ml_dtypes.finfo if dtype.name in REALS else ml_dtypes.iinfo
        bits = 1 if dtype.kind == "b" else info(dtype).bits
        codes = codes & np.uint8(2 ** min(bits, 8) - 1)
    return codes.copy().view(dtype)


@st.composite
def plain_arrays(draw):
    """In C order and native byte order."""
    dtype = draw(st.sampled_from(REAL_DTYPES + COMPLEX_DTYPES + INTEGER_DTYPES + OTHER_DTYPES))
    shape = draw(shapes)
    size = math.prod(shape) * dtype.itemsize
    if draw(st.booleans()):
        data = np.random.default_rng(draw(st.integers(0, 99))).bytes(size)[:size]
    else:
        data = (draw(st.binary(min_size=1, max_size=16)) * size)[:size]
    return from_bits(dtype, data).reshape(shape)


def _strided(array):
    return np.repeat(array, 2, axis=-1)[..., ::2] if array.ndim else array


def _swapped(array):
    return array.byteswap().view(array.dtype.newbyteorder()) if array.dtype.isbuiltin == 1 else array


def _unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


# Each gives the same elements, laid out another way.
LAYOUTS = [
    np.asarray,
    lambda array: array.copy(order="F"),
    lambda array: np.flip(np.flip(array).copy()) if array.ndim else array,
    _strided,
    _swapped,
    _unaligned,
]


@st.composite
def generations(draw):
    steps, width = draw(st.integers(0, 3)), draw(st.integers(1, 2))

    def each(element):
        return st.lists(element, min_size=steps, max_size=steps)

    def tops(element):
        return each(st.lists(element, min_size=width, max_size=width))

    ids = st.integers(0, 2**40)
    parts = {"tokens": draw(st.none() | each(ids)), "logprobs": draw(st.none() | each(st.floats()))}
    if draw(st.booleans()):
        parts |= {"top_tokens": draw(tops(ids)), "top_logprobs": draw(tops(st.floats()))}
    return Generation(draw(texts), seed=draw(st.none() | st.integers()), sampled=draw(st.booleans()), **parts)


def _record(array):
    record = np.zeros(array.shape, [("x y", array.dtype), ("label", "U3"), ("pair", "i2", (2,))])
    record["x y"] = array
    return record


def _masked(array):
    return np.ma.MaskedArray(array, np.arange(array.size).reshape(array.shape) % 3 == 0)


_scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.complex_numbers() | texts | st.binary()
_keys = texts | st.sampled_from(["a", "b", "a.b", "a[0]"]) | st.integers(0, 3) | st.tuples(st.integers(0, 3), texts)
_leaves = st.one_of(
    _scalars,
    plain_arrays(),
    plain_arrays().map(_record),
    plain_arrays().map(_masked),
    st.lists(texts).map(lambda items: np.array(items, object)),
    st.lists(st.binary(), min_size=1).map(np.array),
    st.lists(st.integers(-(2**80), 2**80)),
    generations(),
)
values = st.recursive(
    _leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_keys, inner, max_size=3), max_leaves=6
)
