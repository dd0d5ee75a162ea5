"""Find what the change of an array looks like.

A diagnosis never affects a verdict, and is given only when the evidence is clear.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from snapshot.compare import patterns
from snapshot.compare.arrays import Block, Pair
from snapshot.compare.differences import ArrayDifference, Difference, StructureDifference
from snapshot.compare.patterns import SMALL_ARRAY, Elements, coordinates, distance, rms, slack_of
from snapshot.compare.tolerance import Tolerance
from snapshot.values.dtypes import FLOATS
from snapshot.values.stored_form import Array
from snapshot.values.tree import BLOCK, Leaf

_PROBES = 2048
_MAX_CHANCE = 0.01  # The highest accepted probability that scattered elements share an index by chance.
Kind = Literal[
    "transposed",
    "reshaped",
    "permuted",
    "shifted",
    "scaled",
    "offset",
    "negated",
    "conjugated",
    "zeroed",
    "rounded",
    "nonfinite",
    "confined",
    "concentrated",
    "noise",
]


@dataclass(frozen=True)
class Region:
    """The lowest and the highest index on some axes. For a tail of the flattened array, `shape` has one axis."""

    shape: tuple[int, ...]
    spans: dict[int, tuple[int, int]]


@dataclass(frozen=True)
class Diagnosis:
    kind: Kind
    axes: tuple[int, ...] = ()  # The new order of the axes if transposed, or the one axis if shifted.
    amount: complex = 0  # The factor, the offset, the step of a shift, or the relative size of noise.
    precision: str = ""  # The format that was rounded to.
    nans: int = 0  # How many more there are than in the golden.
    infinities: int = 0
    partly: bool = False  # The diagnosis is true of the failing elements, but not of all elements.
    region: Region | None = None  # Holds all failing elements, or nearly all of the error if "concentrated".


def diagnose(difference: Difference) -> Diagnosis | None:
    """Return what a difference looks like, or None if that is unclear.

    This reads both arrays again, in blocks, so call it only for differences that will be shown.
    """
    if not isinstance(difference, ArrayDifference | StructureDifference):
        return None
    golden, actual = difference.golden, difference.actual
    tolerance = difference.tolerance and difference.tolerance.typical
    if not (golden and actual and tolerance) or not (golden.is_numeric or golden.kind == "bool"):
        return None
    if golden.kind != actual.kind or golden.length != actual.length or golden.length < 2:
        return None
    with np.errstate(all="ignore"):
        if golden.shape != actual.shape:
            return _of_other_shape(golden, actual, tolerance)
        found = _failing_elements(golden, actual, tolerance)
        if not found.count:  # The change is within tolerance, or fails only as a whole.
            found = _failing_elements(golden, actual, Tolerance("any change"))
        return _of_same_shape(golden, actual, tolerance, found) if found.count else None


@dataclass(frozen=True)
class _Failing:
    """A summary of the elements that are outside the tolerance."""

    count: int
    at: Array  # Their positions. For a large array, a sample that includes the first, the last and the worst.
    spans: dict[int, tuple[int, int]]  # The lowest and highest index, for each axis where that range is narrow.
    nans: int  # How many more the actual has than the golden.
    infinities: int


def _of_other_shape(golden: Leaf, actual: Leaf, tolerance: Tolerance) -> Diagnosis | None:
    was, now, at = Elements(golden), Elements(actual), _probes(golden.length)
    slack = slack_of(golden.kind, tolerance, was[at])
    if axes := patterns.transposition((golden.shape, actual.shape), was, now, at, slack):
        return Diagnosis("transposed", axes)
    return Diagnosis("reshaped") if golden.digest == actual.digest else None


def _of_same_shape(golden: Leaf, actual: Leaf, tolerance: Tolerance, found: _Failing) -> Diagnosis | None:
    shape, was, now = golden.shape, Elements(golden), Elements(actual)
    # The failing elements come first, since they refute a wrong explanation soonest.
    at = np.concatenate([found.at, np.setdiff1d(_probes(golden.length), found.at, assume_unique=True)])
    g, a, failing = was[at], now[at], slice(found.at.size)
    slack, errors = slack_of(golden.kind, tolerance, g), distance(g, a)
    if not errors[failing].all():  # These are integers or long doubles that float64 cannot tell apart.
        return None
    region = _region_of(shape, found, at, errors)

    if axes := patterns.transposition((shape, shape), was, now, at, slack):
        return Diagnosis("transposed", axes)
    if golden.is_numeric:
        if patterns.is_negated(g[failing], a[failing], slack):
            return Diagnosis("negated", partly=not slack.holds(-g, a), region=region)
        if g.dtype.kind == "c" and patterns.is_negated(-g.conj(), a, slack):
            return Diagnosis("conjugated")
        if not a[failing].any() and (found.count > 2 or region) and (region or not a.any()):
            return Diagnosis("zeroed", partly=bool(a.any()), region=region)
        if line := patterns.factor_or_offset(g, a, slack):
            return Diagnosis(line[0], amount=line[1])
    if shift := patterns.shift(shape, was, now, at, slack):
        return Diagnosis("shifted", shift[:1], shift[1])
    if found.nans > 0 or found.infinities > 0:
        return Diagnosis("nonfinite", nans=max(found.nans, 0), infinities=max(found.infinities, 0), region=region)
    if golden.kind in FLOATS and np.isfinite(errors).all() and (precision := patterns.lower_precision(g, a)):
        return Diagnosis("rounded", precision=precision)
    if golden.is_numeric and patterns.is_permuted(golden, actual):
        return Diagnosis("permuted", region=region)
    if region:
        return Diagnosis("confined", region=region)
    if dominant := _dominant_index(shape, at, errors):
        return Diagnosis("concentrated", region=dominant)
    if golden.kind in FLOATS and math.isfinite(largest := float(errors.max())):
        even = np.argsort(at)[np.isin(np.sort(at), _probes(golden.length))]
        if size := patterns.noise(g[even], a[even], at[even] % shape[-1], largest):
            return Diagnosis("noise", amount=size)
    return None


def _probes(length: int) -> Array:
    """Return the positions to sample: all of a small array, or some of a large one, spread over its columns."""
    if length <= SMALL_ARRAY:
        return np.arange(length)
    return np.unique((np.arange(_PROBES) * (math.sqrt(5) - 1) / 2 % 1 * length).astype(np.int64))


def _failing_elements(golden: Leaf, actual: Leaf, tolerance: Tolerance) -> _Failing:
    """Find the elements that are outside the tolerance. Call this under np.errstate(all="ignore")."""
    shape, blocks = golden.shape, -(-golden.length // BLOCK)
    kept_per_block = BLOCK if golden.length <= SMALL_ARRAY else max(1, _PROBES // blocks)
    spans = {axis: (size, -1) for axis, size in enumerate(shape) if size > 1}
    count = nans = infinities = 0
    kept: list[Array] = []
    worst, last = (-1.0, 0), 0
    for start, g, a, at, error in map(_outside, Pair(golden, actual, tolerance).blocks(brief=True)):
        if not at.size:
            continue
        if not np.isfinite(error[largest := int(error.argmax())]):
            nans += int(np.count_nonzero(np.isnan(a))) - int(np.count_nonzero(np.isnan(g)))
            infinities += int(np.count_nonzero(np.isinf(a))) - int(np.count_nonzero(np.isinf(g)))
        at += start
        count, last = count + at.size, int(at[-1])
        worst = max(worst, (float(np.nan_to_num(error[largest], nan=np.inf)), int(at[largest])))
        kept.append(at[:: -(-at.size // kept_per_block)].copy())
        for axis, (low, high) in list(spans.items()):
            along = coordinates(at, shape, axis)
            spans[axis] = low, high = min(low, int(along.min())), max(high, int(along.max()))
            if 2 * (high - low + 1) > shape[axis]:
                del spans[axis]
        del at, error  # The next block needs their memory.
    if not count:
        return _Failing(0, np.empty(0, np.int64), {}, 0, 0)
    at = np.concatenate(kept)
    if golden.length > SMALL_ARRAY:
        at = np.unique([*at[:: -(-at.size // _PROBES)], worst[1], last])
    return _Failing(count, at, spans, nans, infinities)


def _outside(block: Block) -> tuple[int, Array, Array, Array, Array]:
    """Put the positions and errors of the elements that are outside in the place of all that a block says of them."""
    start, golden, actual, judged = block
    errors = judged.outside if judged.error is None else judged.error
    return start, golden, actual, judged.at[judged.outside], errors[judged.outside]


def _region_of(shape: tuple[int, ...], found: _Failing, at: Array, errors: Array) -> Region | None:
    """Return the region that holds the failing elements, if any.

    `errors` are the errors at the positions `at`. The rest of the array must be far better than the region, not just
    inside the bound.
    """
    if found.count < 2 or not (region := _flat_tail(shape, found) or _on_axes(shape, found)):
        return None
    inside = np.ones(at.size, bool)
    for axis, (low, high) in region.spans.items():
        along = coordinates(at, region.shape, axis)
        inside &= (low <= along) & (along <= high)
    return region if 10 * rms(errors[~inside]) < rms(errors[inside]) else None


def _dominant_index(shape: tuple[int, ...], at: Array, errors: Array) -> Region | None:
    """Return the row or column with nearly all of the error, as when a normalisation has spread a little of it."""
    if at.size < math.prod(shape) or not np.isfinite(errors).all():
        return None
    for axis, size in enumerate(shape):
        if size >= 8 and at.size >= 4 * size:
            along = coordinates(at, shape, axis)
            squares = np.bincount(along, np.square(errors / errors.max()))
            inside = along == (index := int(squares.argmax()))
            if squares[index] > 0.95 * squares.sum() and np.median(errors[inside]) > 10 * rms(errors[~inside]):
                return Region(shape, {axis: (index, index)})
    return None


def _flat_tail(shape: tuple[int, ...], found: _Failing) -> Region | None:
    length, first = math.prod(shape), int(found.at[0])
    whole_rows = shape[-1] < length and (length - first) % shape[-1] == 0
    if whole_rows or 2 * first < length or found.at[-1] != length - 1 or 4 * found.count < 3 * (length - first):
        return None
    return Region((length,), {0: (first, length - 1)})


def _on_axes(shape: tuple[int, ...], found: _Failing) -> Region | None:
    spans = {axis: (low, high) for axis, (low, high) in found.spans.items() if high in (low, shape[axis] - 1)}
    share = math.prod((high - low + 1) / shape[axis] for axis, (low, high) in spans.items())
    if 4 * found.count < 3 * share * math.prod(shape):  # Too few of its elements fail to call it a tail.
        spans = {axis: (low, high) for axis, (low, high) in spans.items() if low == high}
        if math.prod(1 / shape[axis] for axis in spans) ** (found.count - 1) > _MAX_CHANCE:
            return None
    return Region(shape, spans) if spans else None
