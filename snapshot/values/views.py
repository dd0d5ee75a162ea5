"""See an array in another dtype, or through a mask. Like any leaf, a view is read a block at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

from snapshot.errors import OptionError
from snapshot.values.dtypes import FLOATS, REALS
from snapshot.values.flatten import flatten
from snapshot.values.statistics import mask_limit, statistics_of
from snapshot.values.stored_form import WIDENED, Array, ml_dtype, numbers, stored_dtype, to_stored_form
from snapshot.values.tree import BLOCK, Leaf, digest_of, leaf_of

_BFLOAT16_NAN = 0x7FC0


class _View(NamedTuple):
    """The source of a leaf that is computed from another."""

    original: Leaf
    convert: Callable[[int, Array], Array]  # It takes the position of a stored block, and the block.

    def read(self, start: int, stop: int) -> Array:
        return self.convert(start, self.original.source.read(start, stop))

    def blocks(self) -> Iterator[Array]:
        return (self.convert(number * BLOCK, block) for number, block in enumerate(self.original.source.blocks()))


def cast(leaf: Leaf, kind: str) -> Leaf:
    """Return the numbers in another dtype. The statistics stay, since the finer numbers show their size better."""
    if kind == leaf.kind:
        return leaf
    view = _View(leaf, partial(_cast_block, leaf.kind, kind))
    return leaf._replace(kind=kind, digest=digest_of(view.blocks()), source=view, statistics=statistics_of(leaf))


def overflows(leaf: Leaf, kind: str) -> bool:
    """Return whether floats are too large for a dtype. A mask is not, nor the largest number of their own dtype."""
    statistics = statistics_of(leaf)
    assert statistics
    low, high = statistics.low or 0.0, statistics.high or 0.0
    is_limit = leaf.kind in ("float32", "float64") and high == float(np.finfo(leaf.kind).max)
    sizes = statistics.scale, low if low > mask_limit(leaf.kind) else 0.0, 0.0 if is_limit else high
    with np.errstate(all="ignore"):
        return not np.isfinite(np.array(sizes).astype(_dtype_of(kind))).all()


def _dtype_of(kind: str) -> np.dtype[np.generic]:
    return ml_dtype(kind) if kind == "bfloat16" or kind in WIDENED else stored_dtype(kind)


def _cast_block(old: str, new: str, _: int, block: Array) -> Array:
    dtype = _dtype_of(new)
    with np.errstate(all="ignore"):
        result = (given := numbers(old, block)).astype(dtype)
        # A mask becomes the limit of the new dtype, since an overflow on the other side would match an infinity.
        if new in REALS and (beyond := np.isfinite(given) & ~np.isfinite(result)).any():
            result[beyond] = np.sign(given[beyond]) * float(import_module("ml_dtypes").finfo(dtype).max)
    convert = to_stored_form(new, dtype)
    return convert(result) if convert else result


def mask_of(given: object) -> Leaf:
    """An attention mask is often of ones and zeros, so those count as booleans."""
    leaf = flatten(given)[0].leaves[0]
    if not (leaf.kind == "bool" or leaf.is_numeric) or not leaf.shape or not np.isin(leaf.array(), (0, 1)).all():
        raise OptionError("where must be an array of booleans, or of ones and zeros, that is true where it matters")
    if not (mask := leaf.array().astype(bool)).any():
        raise OptionError("where is false everywhere, which would leave nothing to compare")
    return leaf_of("", "bool", mask)


def fits_mask(leaf: Leaf, mask: Leaf) -> bool:
    return (leaf.is_numeric or leaf.kind == "bool") and leaf.shape[: len(mask.shape)] == mask.shape


def masked(leaf: Leaf, mask: Leaf) -> Leaf:
    """Return the array with NaN wherever a mask of its leading axes is false, or with 0 if it holds no floats.

    A NaN on both sides matches, and counts for no statistic, bound or share.
    """
    if isinstance(leaf.source, _View):
        return cast(masked(leaf.source.original, mask), leaf.kind)._replace(path=leaf.path)
    kept, per_place = mask.array().reshape(-1), leaf.length // mask.length
    nothing = _BFLOAT16_NAN if leaf.kind == "bfloat16" else np.nan if leaf.kind in FLOATS else 0

    def convert(start: int, block: Array) -> Array:
        return np.where(kept[np.arange(start, start + block.size) // per_place], block, block.dtype.type(nothing))

    source = _View(leaf, convert)
    view = leaf._replace(digest=digest_of(source.blocks()), source=source, statistics=None)
    return view._replace(statistics=statistics_of(view))
