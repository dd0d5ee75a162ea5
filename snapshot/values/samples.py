"""A few elements of what each module inside a step put out. They say where a change began, and decide nothing."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from snapshot.values.stored_form import Array, numbers, stored_dtype

KINDS = ("float64", "float32", "float16", "bfloat16")

_SIZE = 128
_GOLDEN_RATIO = 0.6180339887


class Sample(NamedTuple):
    """Of a module's first call inside a step's first call. Of several arrays in its output, the first is sampled."""

    step: str
    module: str  # Its whole name, which begins with the step's.
    kind: str
    shape: tuple[int, ...]  # That of the whole array.
    data: bytes  # The elements at `positions_in(shape)`, in the stored form.

    @property
    def is_well_formed(self) -> bool:
        size = math.prod(self.shape)
        is_known = self.kind in KINDS and 0 < size < 1 << 48 and min(self.shape, default=1) > 0
        return is_known and len(self.data) == min(size, _SIZE) * stored_dtype(self.kind).itemsize

    def numbers(self) -> Array:
        return numbers(self.kind, np.frombuffer(self.data, stored_dtype(self.kind)))


@lru_cache
def positions_in(shape: tuple[int, ...]) -> Array:
    """Return flat positions that are spread over all rows and columns. Stored samples rely on them."""
    size = math.prod(shape)
    stride = int(size * _GOLDEN_RATIO)
    while math.gcd(stride, size) > 1:
        stride += 1
    return np.arange(min(size, _SIZE), dtype=np.int64) * stride % size
