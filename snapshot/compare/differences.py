"""The ways in which a leaf can differ from its golden."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from xxhash import xxh3_128_hexdigest

from snapshot.compare.arrays import Pair, deviation
from snapshot.compare.tolerance import Tolerance
from snapshot.values.dtypes import FLOATS
from snapshot.values.labels import Labels
from snapshot.values.statistics import Deviation
from snapshot.values.steps import Step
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


# The float32 golden of the same check is nearly exact. Other kernels round differently, but no worse, so their result
# lies about as far from it as the half-precision golden does. A bug adds to that distance.

LARGEST_MARGIN, RMS_MARGIN = 2.0, 1.3
# Beyond these, the two goldens differ by more than rounding: in their inputs, in a mask value, or in their code.
_MOST_RMS_IN_EPS, _MOST_IN_ONE_ELEMENT = 16, 0.9
_LARGEST_MOVE = 0.49  # An element of the typical size that has gone to zero moves by 0.5.


class Rounding(NamedTuple):
    """How far the actual lies from the float32 golden, in multiples of how far the golden does."""

    largest: float
    rms: float

    @property
    def passed(self) -> bool:
        return self.largest <= LARGEST_MARGIN and self.rms <= RMS_MARGIN


def rounding_of(pair: Pair, precise: Leaf) -> Rounding | None:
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
    return cost.largest < _MOST_IN_ONE_ELEMENT and (cost.rms or 0.0) <= _MOST_RMS_IN_EPS * FLOATS[dtype].eps


@dataclass(frozen=True)
class StructureDifference:
    """A leaf whose kind, dtype, shape or length has changed. A side that lacks the leaf is None."""

    path: str
    golden: Leaf | None
    actual: Leaf | None
    passed: bool = False
    tolerance: Tolerance | None = None  # The tolerance that would apply, if only the shape differs.
    after: Step | None = None  # Set for a step of a trace that ran late: the step that it should have preceded.
    forms: tuple[str, str] | None = None  # The golden and the actual in words, with what their parts say.
    order: tuple[tuple[str, ...], tuple[str, ...]] | None = None  # Set if only the order of its keys has changed.
    # What the actual has and the golden lacks, if that is only labels: a unit, a class or the names of fields.
    gained: tuple[str, ...] = ()
    hides_numbers: bool = True  # Whether there are numbers here that could not be compared.


@dataclass(frozen=True)
class TextDifference:
    """A change in a text or in bytes. Bytes are decoded to one character each."""

    path: str
    golden: str
    actual: str
    passed: bool = False
    of_bytes: bool = False


class Motion(NamedTuple):
    """What is wrong with the way that an array of a trace moves from call to call."""

    name: str  # The name of its step.
    calls: int  # How many calls show it together.
    share: float | None = None  # How far it moves, as a share of how far its golden does.
    is_partial: bool = False  # Whether that is true of only one element.
    mean: float = 0.0  # Without a share: the RMS of each element's mean error over the calls.
    factor: float = 0.0  # Or how far a factor that all elements share in all calls is from 1.
    allowed: float = 0.0


@dataclass(frozen=True)
class ArrayDifference:
    path: str
    golden: Leaf
    actual: Leaf
    tolerance: Tolerance
    passed: bool
    outliers: int = 0  # The number of outliers that it needed to pass.
    beside_floats: bool = False  # The value also holds floats, which limits the options that can loosen its integers.
    needs_other_setup: bool = False  # It passes, but would not on the setup that recorded the golden.
    rounding: Rounding | None = None  # Set if it is outside `tolerance`, and a float32 golden has decided.
    labels: tuple[Labels, Labels] | None = field(default=None, compare=False)  # The golden's and the actual's.
    motion: Motion | None = None  # Set if a step of a trace fails on that.
    stands_for_calls: bool = False  # It passes, but will be the one to fail if its step's calls do so together.

    @cached_property
    def pair(self) -> Pair:
        return Pair(self.golden, self.actual, self.tolerance)


@dataclass(frozen=True)
class Choice:
    """One side of a generation at the step where it diverges."""

    token: int | None  # None if this side has ended.
    # How far the other side's token is below this side's best. None if it is not in this side's top list.
    margin: float | None


@dataclass(frozen=True)
class Divergence:
    """A generation whose tokens differ from `step` on."""

    path: str
    golden_text: str
    actual_text: str
    step: int
    golden: Choice
    actual: Choice
    sampled: bool
    is_near_tie: bool
    near_tie: float | None  # The margin that was allowed.
    passed: bool
    moved_before: bool = False  # The log-probabilities of the shared tokens fail too.


Difference: TypeAlias = StructureDifference | TextDifference | ArrayDifference | Divergence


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
    actual = flipped_back(golden, actual, tolerance.up_to, is_column=bool(labels and labels[0].is_column))
    pair = Pair(golden, actual, tolerance)
    if (used := pair.outliers_used()) is None and (rescaled := pair.above_residue()):
        used, tolerance = rescaled.outliers_used(), rescaled.tolerance
    passed, narrower = used is not None, tolerance.on_same_setup
    needs_other_setup = passed and narrower is not None and Pair(golden, actual, narrower).outliers_used() is None
    return ArrayDifference(
        golden.path, golden, actual, tolerance, passed, used or 0, beside_floats, needs_other_setup, labels=labels
    )
