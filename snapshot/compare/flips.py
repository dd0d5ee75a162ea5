"""Undo the flips that `up_to` allows: a sign, or a phase if the numbers are complex."""

from collections.abc import Iterator

import numpy as np
from xxhash import xxh3_128_hexdigest

from snapshot.values.stored_form import BYTE, Array, stored_dtype
from snapshot.values.tree import BLOCK, Leaf


def flipped_back(golden: Leaf, actual: Leaf, up_to: str | None, is_column: bool) -> Leaf:
    """Return the actual, flipped to lie as near to the golden as it can. This holds both arrays in memory."""
    if not up_to or not golden.is_numeric or golden.kind.startswith("uint") or not golden.length:
        return actual
    if len(golden.shape) < 2 and up_to != "sign" and not (is_column and up_to == "column_sign"):
        return actual  # It has no rows or columns, like the eigenvalues beside their vectors.
    was, now = golden.array(), actual.array()
    # Further axes in front count matrices, each with its own flips.
    axis = {"column_sign": -2, "row_sign": -1}.get(up_to) if was.ndim > 1 else None
    wide = np.result_type(was, np.float64)
    with np.errstate(all="ignore"):
        finite = np.isfinite(was) & np.isfinite(now)
        g, a = (_normalised(np.where(finite, side, 0).astype(wide), axis) for side in (was, now))
        agreement = (g * a.conj()).sum(axis, keepdims=True)
        if wide.kind == "c":
            turned = (now * np.where(agreement == 0, 1, agreement / np.abs(agreement))).astype(now.dtype)
        else:
            turned = np.where(agreement < 0, -now, now)
        flat = np.where(turned == was, was, np.where(np.isnan(now), now, turned)).reshape(-1)  # -0.0 is no change.
    if actual.kind == "bfloat16":
        flat = flat.view(np.uint32) >> 16
    stored = flat.astype(stored_dtype(actual.kind))
    return actual._replace(digest=xxh3_128_hexdigest(stored.view(BYTE).data), source=_Held(stored), statistics=None)


def _normalised(array: Array, axis: int | None) -> Array:
    """Products of very large or very small numbers would overflow or vanish."""
    largest = np.abs(array).max(axis, keepdims=True)
    result: Array = array / np.where(largest > 0, largest, 1)
    return result


class _Held:
    """The source of a leaf whose data is in the stored form already."""

    def __init__(self, flat: Array) -> None:
        self._flat = flat

    def read(self, start: int, stop: int) -> Array:
        return self._flat[start:stop]

    def blocks(self) -> Iterator[Array]:
        return (self._flat[start : start + BLOCK] for start in range(0, self._flat.size, BLOCK))
