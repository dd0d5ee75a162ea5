"""Compare two leaves of the same kind and shape."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from xxhash import xxh3_128_hexdigest

from snapshot.compare.arrays import Pair, deviation
from snapshot.compare.differences import ArrayDifference, Difference, Rounding, TextDifference
from snapshot.compare.options import Options, OptionSet
from snapshot.compare.tolerance import Policy, Tolerance
from snapshot.values.describe import Labels
from snapshot.values.dtypes import FLOATS, INTEGERS
from snapshot.values.paths import label_in
from snapshot.values.statistics import Deviation
from snapshot.values.stored_form import BYTE, Array, stored_dtype
from snapshot.values.tree import BLOCK, Leaf
from snapshot.values.views import masked

_LABEL_ULPS = 4  # Coordinates are often computed, by linspace for one.
# Beyond these, the two goldens differ by more than rounding: in their inputs, in a mask value, or in their code.
_MOST_RMS_IN_EPS, _MOST_IN_ONE_ELEMENT = 16, 0.9
_LARGEST_MOVE = 0.49  # An element of the typical size that has gone to zero moves by 0.5.


def leaf_difference(
    golden: Leaf, actual: Leaf, policy: Policy, beside_floats: bool, labels: tuple[Labels, Labels] | None = None
) -> Difference:
    if golden.kind in ("text", "bytes"):
        return TextDifference(golden.path, golden.text(), actual.text(), of_bytes=golden.kind == "bytes")
    whole, mask = golden, None if label_in(golden.path) else policy.mask_for(golden)
    if mask:  # The golden keeps its digest, by which its calibration is found.
        golden, actual = masked(golden, mask)._replace(digest=golden.digest), masked(actual, mask)
    is_of_scalars = bool(labels and labels[0].is_of_scalars)
    tolerance = tolerance_of(golden, actual, policy, beside_floats, is_of_scalars=is_of_scalars)
    difference = array_difference(golden, actual, tolerance, beside_floats, labels)
    difference = replace(difference, unmasked=whole) if mask else difference
    if difference.passed or not (precise := policy.precise_golden(golden, difference.tolerance)):
        return difference
    if rounding := _rounding_of(difference.pair, masked(precise, mask) if mask else precise):
        return replace(difference, passed=rounding.passed, rounding=rounding, needs_other_setup=rounding.passed)
    return difference


def array_difference(
    golden: Leaf,
    actual: Leaf,
    tolerance: Tolerance,
    beside_floats: bool = False,
    labels: tuple[Labels, Labels] | None = None,
) -> ArrayDifference:
    if labels and (tolerance.outliers or tolerance.absolute_rms):
        tolerance = tolerance._replace(absent=labels[0].absent)
    if labels and tolerance.precision and labels[0].is_flattened:
        tolerance = tolerance._replace(places=labels[0].places)
    actual = _flipped_back(golden, actual, tolerance.up_to, is_column=bool(labels and labels[0].is_column))
    pair = Pair(golden, actual, tolerance)
    if (used := pair.outliers_used()) is None and (rescaled := pair.above_residue()):
        used, tolerance = rescaled.outliers_used(), rescaled.tolerance
    passed, narrower = used is not None, tolerance.on_same_setup
    needs_other_setup = passed and narrower is not None and Pair(golden, actual, narrower).outliers_used() is None
    return ArrayDifference(
        golden.path, golden, actual, tolerance, passed, used or 0, beside_floats, needs_other_setup, labels=labels
    )


def tolerance_of(
    golden: Leaf, actual: Leaf | None, policy: Policy, beside_floats: bool, *, is_of_scalars: bool = False
) -> Tolerance:
    if label_in(golden.path):
        policy = _for_labels(golden, policy)
    if golden.kind in FLOATS:
        return policy.for_floats(golden, actual, is_of_scalars=is_of_scalars)
    if golden.kind in INTEGERS or golden.kind == "bigint":
        return policy.for_integers(golden, beside_floats=beside_floats)
    return Tolerance("only numbers have a tolerance")


def _for_labels(golden: Leaf, policy: Policy) -> Policy:
    """What was meant for the numbers never loosens their index or coordinates. A path with an @ in it does."""
    kept = [one for one in policy.option_sets if one.options.exact or "@" in (one.path or "").replace("@data", "")]
    is_wide = golden.kind in FLOATS and FLOATS[golden.kind].eps <= FLOATS["float32"].eps
    default = OptionSet(Options(ulps=_LABEL_ULPS if is_wide else 0), "the default for labels")
    return replace(policy, option_sets=(*kept, default))


def _rounding_of(pair: Pair, precise: Leaf) -> Rounding | None:
    """Return None where the float32 golden, `precise`, says nothing about this difference."""
    cost, own = deviation(precise, pair.golden), deviation(precise, pair.actual)
    if not own or not cost or not cost.rms or not _is_rounding(cost, pair.tolerance.precision):
        return None
    # However much rounding costs, the evidence of the rest of the array still holds.
    wide = pair.tolerance._replace(rtol=_LARGEST_MOVE, atol=_LARGEST_MOVE * pair.tolerance.scale, outliers=0)
    if Pair(pair.golden, pair.actual, wide).outliers_used() is None:
        return None
    return Rounding(own.largest / cost.largest, (own.rms or 0.0) / cost.rms)


def _is_rounding(cost: Deviation, dtype: str) -> bool:
    """Return whether two goldens differ only by rounding. If not, the one in float32 says nothing about the other."""
    return cost.largest < _MOST_IN_ONE_ELEMENT and (cost.rms or 0.0) <= _MOST_RMS_IN_EPS * FLOATS[dtype].eps


def _flipped_back(golden: Leaf, actual: Leaf, up_to: str | None, is_column: bool) -> Leaf:
    """Return the actual, flipped to lie as near to the golden as it can. This holds both arrays in memory."""
    if up_to in (None, "row_order") or not golden.is_numeric or golden.kind.startswith("uint") or not golden.length:
        return actual
    if len(golden.shape) < 2 and up_to != "sign" and not (is_column and up_to == "column_sign"):
        return actual  # It has no rows or columns, like the eigenvalues beside their vectors.
    was, now = golden.array(), actual.array()
    # Further axes in front count matrices, each with its own flips.
    axis = {"column_sign": -2, "row_sign": -1}.get(up_to or "") if was.ndim > 1 else None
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
