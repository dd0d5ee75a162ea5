"""Find what the change of an array looks like.

A diagnosis never affects a verdict, and is given only when the evidence is clear.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import Literal

import numpy as np

from snapshot.compare.arrays import Block, Pair
from snapshot.compare.defaults import fits
from snapshot.compare.differences import ArrayDifference, Difference, StructureDifference
from snapshot.compare.tolerance import Tolerance
from snapshot.values.dtypes import FLOATS, FloatFormat
from snapshot.values.stored_form import Array
from snapshot.values.tree import BLOCK, Leaf

WHOLE = 1 << 17  # An array up to this length is examined in full.
TRIED_FIRST = 32  # An explanation is tried on this many elements before the rest, since most are wrong.
_PROBES = 2048


class Elements:
    """Reads a leaf's numbers by flat position, as float64 or complex128."""

    def __init__(self, leaf: Leaf) -> None:
        self._leaf = leaf
        self._all = leaf.numbers_at(0, leaf.length) if leaf.length <= WHOLE else None

    def __getitem__(self, at: Array) -> Array:
        if self._all is None:
            found = np.array([self._leaf.numbers_at(position, position + 1)[0] for position in at.tolist()])
        else:
            found = self._all[at]
        return found.astype(np.complex128 if found.dtype.kind == "c" else np.float64)


def probes(length: int) -> Array:
    """Return the positions to sample: all of a small array, or some of a large one, spread over its columns."""
    if length <= WHOLE:
        return np.arange(length)
    return np.unique((np.arange(_PROBES) * (math.sqrt(5) - 1) / 2 % 1 * length).astype(np.int64))


def probes_after(first: Array, length: int) -> Array:
    """Return the positions `first`, followed by the other positions to sample."""
    if length <= WHOLE:
        return np.concatenate([first, np.delete(probes(length), first)])
    return np.concatenate([first, np.setdiff1d(probes(length), first, assume_unique=True)])


def coordinates(at: Array, shape: tuple[int, ...], axis: int) -> Array:
    along: Array = at // math.prod(shape[axis + 1 :]) % shape[axis]
    return along


@dataclass(frozen=True)
class Failing:
    """A summary of the elements that are outside the tolerance."""

    count: int
    at: Array  # Their positions. For a large array, a sample that includes the first, the last and the worst.
    spans: dict[int, tuple[int, int]]  # The lowest and highest index, for each axis where that range is narrow.
    nans: int  # How many more the actual has than the golden.
    infinities: int


def failing_elements(golden: Leaf, actual: Leaf, tolerance: Tolerance) -> Failing:
    """Find the elements that are outside the tolerance. Call this under np.errstate(all="ignore")."""
    shape, blocks = golden.shape, -(-golden.length // BLOCK)
    kept_per_block = BLOCK if golden.length <= WHOLE else max(1, _PROBES // blocks)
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
        return Failing(0, np.empty(0, np.int64), {}, 0, 0)
    at = np.concatenate(kept)
    if golden.length > WHOLE:
        at = np.unique([*at[:: -(-at.size // _PROBES)], worst[1], last])
    return Failing(count, at, spans, nans, infinities)


def _outside(block: Block) -> tuple[int, Array, Array, Array, Array]:
    """Put the positions and errors of the elements that are outside in the place of all that a block says of them."""
    start, golden, actual, judged = block
    errors = judged.outside if judged.error is None else judged.error
    return start, golden, actual, judged.at[judged.outside], errors[judged.outside]


@dataclass(frozen=True)
class Slack:
    """How far the actual may be from what an explanation predicts: the tolerance, and at least some rounding."""

    rtol: float
    atol: float

    def holds(self, predicted: Array, actual: Array, gain: float = 1.0) -> bool:
        """Return whether the actual matches the prediction. `gain` is the factor that the explanation scales by."""
        error = distance(predicted, actual)
        bound = gain * self.atol + self.rtol * np.abs(np.where(np.isfinite(predicted), predicted, 0))
        return bool((error <= bound).all())


def slack_of(kind: str, tolerance: Tolerance, golden: Array) -> Slack:
    if kind not in FLOATS:
        return Slack(0.0, tolerance.atol)
    sizes = np.unique(np.abs(golden[np.isfinite(golden)]))
    typical = float(sizes[(sizes.size - 1) // 2]) if sizes.size else 0.0
    rounding = max(2, tolerance.ulps or 0) * max(FLOATS[kind].eps, FLOATS["float64"].eps)
    return Slack(max(2 * tolerance.rtol, rounding), max(2 * tolerance.atol, rounding * typical))


def distance(first: Array, second: Array) -> Array:
    """Return |second - first|, which is 0 for two NaNs or equal infinities and infinite for other non-finite pairs."""
    error: Array = np.abs(second - first)
    if error.max(initial=0) < np.inf:
        return error
    same = (first == second) | (np.isnan(first) & np.isnan(second))
    return np.where(same, 0.0, np.where(np.isnan(error), np.inf, error))


def rms(errors: Array) -> float:
    sizes = np.abs(errors)
    largest = float(sizes.max(initial=0))
    if not 0 < largest < math.inf:
        return largest
    return largest * math.sqrt(np.square(sizes / largest).sum() / sizes.size)  # Unscaled squares could overflow.


# Each function takes the elements of both sides at the same positions. Call them under np.errstate(all="ignore").

# These go from coarse to fine, because a number that fits one format also fits most of the later ones.
_LOWER_FORMATS = {
    **{name: FLOATS[name] for name in ("float8_e5m2", "float8_e4m3fn", "bfloat16", "float16")},
    "TF32": FloatFormat(10, -126),
    "float32": FLOATS["float32"],
}
_NOISE_MIN_ELEMENTS = 32  # Fewer elements than this are never called noise.
_NOISE_MAX_SIZE = 0.1  # The largest noise, as a share of the numbers' size.


def is_negated(golden: Array, actual: Array, slack: Slack) -> bool:
    # Noise can flip the sign of a number near zero, but seldom gives exactly its negative.
    if not slack.holds(-golden[:TRIED_FIRST], actual[:TRIED_FIRST]):
        return False
    return slack.holds(-golden, actual) and 100 * rms(distance(-golden, actual)) < rms(distance(golden, actual))


def _factor_or_offset(golden: Array, actual: Array, slack: Slack) -> tuple[Literal["scaled", "offset"], complex] | None:
    """Return the factor or the offset that was applied to all elements, if one fits clearly better than the other."""
    if not (finite := np.isfinite(golden)).all():
        if distance(golden[~finite], actual[~finite]).any():
            return None
        golden, actual = golden[finite], actual[finite]
    if not np.isfinite(actual).all():  # An infinite factor would fit numbers that all overflowed.
        return None
    others = golden[golden != golden[:1]]
    if (others == others[:1]).all() or (actual == actual[0]).all():  # A line fits any two distinct numbers.
        return None
    unit = golden / np.abs(golden).max()
    factor, term = _dot(unit, actual) / _dot(unit, golden), (actual - golden).mean()
    # Allow for the rounding of the fit itself, which the slack of integers does not.
    slack = Slack(max(slack.rtol, 1e-14), slack.atol)
    was, now = golden[:TRIED_FIRST], actual[:TRIED_FIRST]
    if not (slack.holds(was * factor, now, abs(factor)) or slack.holds(was + term, now)):
        return None
    scaled, offset, unexplained = (rms(distance(fit, actual)) for fit in (golden * factor, golden + term, golden))
    if 4 * scaled < min(offset, unexplained) and slack.holds(golden * factor, actual, abs(factor)):
        return "scaled", complex(factor)
    if 4 * offset < min(scaled, unexplained) and slack.holds(golden + term, actual):
        return "offset", complex(term)
    return None


def _dot(first: Array, second: Array) -> complex:
    """Return what np.vdot does, without waking the threads of BLAS, which spin for far longer than the sum takes."""
    total: complex = (first.conj() * second).sum()
    return total


def lower_precision(golden: Array, actual: Array) -> str | None:
    """Return the format that holds every actual number and that the golden rounds to, give or take a step."""
    was, now = (np.concatenate([side.real, side.imag]) if side.dtype.kind == "c" else side for side in (golden, actual))
    finite = np.isfinite(was) & np.isfinite(now)
    was, now = was[finite], now[finite]
    for name, format_ in _LOWER_FORMATS.items():
        if not (fits(format_, now[:TRIED_FIRST]).all() and fits(format_, now).all()):
            continue
        if (np.abs(now - was) > np.maximum(_step(now, format_), _step(was, format_))).any():
            continue
        # Round numbers fit any format, so some must have needed the rounding, and be large enough to show it.
        rounded = ~fits(format_, was) & (np.abs(now) >= 2.0**format_.min_exponent)
        if np.unique(was[rounded]).size >= 3:
            return name
    return None


def _step(numbers: Array, format_: FloatFormat) -> Array:
    exponent = np.frexp(np.maximum(np.abs(numbers), 2.0**format_.min_exponent))[1] - 1
    step: Array = np.ldexp(1.0, exponent - format_.mantissa_bits)
    return step


def noise(golden: Array, actual: Array, columns: Array, largest: float) -> float | None:
    """Return the size of the errors relative to the numbers, if they are small, everywhere and without a pattern.

    `columns` has each element's index on the last axis, and `largest` is the largest error of the whole array.
    """
    real = np.isfinite(golden) & (golden != 0)
    golden, errors, columns = golden[real], (actual - golden)[real], columns[real]
    if golden.size < _NOISE_MIN_ELEMENTS or not np.isfinite(errors).all() or not (size := rms(errors)):
        return None
    if size > _NOISE_MAX_SIZE * rms(golden - golden.mean()) or largest > 10 * np.abs(errors).max():
        return None
    # Order by position, by column and by value. A bias, a wrong row and a wrong function each show in one of these.
    orders = [np.arange(golden.size), np.argsort(columns, kind="stable"), np.argsort(golden.real, kind="stable")]
    for candidate in (errors, errors / np.abs(golden)):  # Noise has a constant size, or grows with the numbers.
        standard = candidate / rms(candidate)
        if (np.abs(standard) ** 4).mean() < 7 and all(_is_patternless(standard[order]) for order in orders):
            return size / rms(golden)
    return None


def noisy_as(size: float, kind: str) -> str:
    """Name the formats coarser than `kind` in which rounding a product's two inputs leaves noise of this size."""
    fitting = (name for name, format_ in _LOWER_FORMATS.items() if 0.2 < size / format_.eps < 0.4)
    return " or ".join(name for name in fitting if _LOWER_FORMATS[name].eps > FLOATS[kind].eps)


def _is_patternless(errors: Array) -> bool:
    """Return whether neighbouring errors are uncorrelated and no stretch is free of them.

    The errors must be scaled to a mean square of 1.
    """
    if abs(_dot(errors[1:], errors[:-1])) / errors.size > max(0.1, 3 / math.sqrt(errors.size)):
        return False
    return min(map(rms, np.array_split(errors, min(8, errors.size // 16)))) > 0.3


# Call these functions under np.errstate(all="ignore").

_MAX_PERMUTED_AXES = 4  # With more axes than this, only swaps of two axes are tried.


def transposition(
    shapes: tuple[tuple[int, ...], tuple[int, ...]], golden: Elements, actual: Elements, at: Array, slack: Slack
) -> tuple[int, ...] | None:
    """Return the axes for numpy.transpose that turn the golden into the actual, if there are any."""
    was, now = shapes
    for axes in _orders(len(was)):
        if tuple(was[axis] for axis in axes) != now:
            continue
        for some in (at[:TRIED_FIRST], at):
            source = np.zeros_like(some)
            for place, axis in enumerate(axes):
                source += coordinates(some, now, place) * math.prod(was[axis + 1 :])
            if not slack.holds(predicted := golden[source], found := actual[some]):
                break
        else:
            if _varies(found, slack) and (was != now or _fits_far_better(predicted, golden[at], found)):
                return axes
    return None


def _orders(count: int) -> Iterator[tuple[int, ...]]:
    """Yield the orders of axes to try. Swaps of two axes come first, starting with the last two."""
    for first, second in reversed(list(combinations(range(count), 2))):
        yield tuple({first: second, second: first}.get(axis, axis) for axis in range(count))
    if count <= _MAX_PERMUTED_AXES:
        yield from (axes for axes in permutations(range(count)) if sum(a != b for a, b in enumerate(axes)) > 2)


def _shift(
    shape: tuple[int, ...], golden: Elements, actual: Elements, at: Array, slack: Slack
) -> tuple[int, int] | None:
    """Return the axis and the step of a shift, if exactly one fits. The elements shifted in at the edge are ignored."""
    fitting = []
    for axis, step in ((axis, step) for axis, size in enumerate(shape) if size > 2 for step in (1, -1)):
        for some in (at[:TRIED_FIRST], at):
            inner = some[coordinates(some, shape, axis) != (0 if step > 0 else shape[axis] - 1)]
            predicted, found = golden[inner - step * math.prod(shape[axis + 1 :])], actual[inner]
            if not slack.holds(predicted, found):
                break
        else:
            in_place = golden[inner]
            if np.count_nonzero(distance(in_place, found)) >= 3 and _fits_far_better(predicted, in_place, found):
                fitting.append((axis, step))
    return fitting[0] if len(fitting) == 1 else None


def _varies(numbers: Array, slack: Slack) -> bool:
    return not slack.holds(numbers[:1], numbers)


def _fits_far_better(predicted: Array, in_place: Array, actual: Array) -> bool:
    """Return whether the prediction fits far better than the unmoved golden does.

    The slack alone is not enough, because neighbours in smooth data are always within it.
    """
    return 10 * rms(distance(predicted, actual)) < rms(distance(in_place, actual))


def is_permuted(golden: Leaf, actual: Leaf, slack: Slack) -> bool:
    """Return whether the actual has the golden's numbers in another order. Large arrays must match bit for bit."""
    if golden.length > WHOLE:
        return _unordered_digest(golden) == _unordered_digest(actual)
    was, now = (leaf.numbers_at(0, leaf.length) for leaf in (golden, actual))
    # The stable sort of small integers is a radix sort, which is several times as fast on pictures.
    first, second = (np.sort(side, kind="stable" if side.itemsize <= 2 else None) for side in (was, now))
    if np.array_equal(first, second, equal_nan=True):
        return True
    if was.dtype.kind != "f" or not slack.holds(first, second):
        return False
    # Sorted, any two samples of one distribution are about 1/sqrt(n) of their spread apart.
    return bool(100 * math.sqrt(was.size) * distance(first, second).max() < _largest(distance(was, now)))


def _largest(errors: Array) -> float:
    return float(errors[np.isfinite(errors)].max(initial=0))


def _unordered_digest(leaf: Leaf) -> int:
    total = 0
    for block in leaf.source.blocks():
        words = block.view(f"u{min(block.itemsize, 8)}").astype(np.uint64)
        for _ in range(2):
            words *= np.uint64(0x9E3779B97F4A7C15)
            words ^= words >> np.uint64(29)
        total += int(words.sum())
    return total % 2**64


_MAX_CHANCE = 0.01  # The highest accepted probability that scattered elements share an index by chance.


@dataclass(frozen=True)
class Region:
    """The lowest and the highest index on some axes. For a tail of the flattened array, `shape` has one axis."""

    shape: tuple[int, ...]
    spans: dict[int, tuple[int, int]]


def region_of(shape: tuple[int, ...], found: Failing, at: Array, errors: Array) -> Region | None:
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


def dominant_index(shape: tuple[int, ...], at: Array, errors: Array) -> Region | None:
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


def _flat_tail(shape: tuple[int, ...], found: Failing) -> Region | None:
    length, first = math.prod(shape), int(found.at[0])
    whole_rows = shape[-1] < length and (length - first) % shape[-1] == 0
    if whole_rows or 2 * first < length or found.at[-1] != length - 1 or 4 * found.count < 3 * (length - first):
        return None
    return Region((length,), {0: (first, length - 1)})


def _on_axes(shape: tuple[int, ...], found: Failing) -> Region | None:
    spans = {axis: (low, high) for axis, (low, high) in found.spans.items() if high in (low, shape[axis] - 1)}
    share = math.prod((high - low + 1) / shape[axis] for axis, (low, high) in spans.items())
    if 4 * found.count < 3 * share * math.prod(shape):  # Too few of its elements fail to call it a tail.
        spans = {axis: (low, high) for axis, (low, high) in spans.items() if low == high}
        if math.prod(1 / shape[axis] for axis in spans) ** (found.count - 1) > _MAX_CHANCE:
            return None
    return Region(shape, spans) if spans else None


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
class Diagnosis:
    kind: Kind
    axes: tuple[int, ...] = ()  # The new order of the axes if transposed, or the one axis if shifted.
    amount: complex = 0  # The factor, the offset, the step of a shift, or the relative size of noise.
    precision: str = ""  # The format that was rounded to, or whose rounding would cause this much noise.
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
    golden, actual, tolerance = (
        difference.golden,
        difference.actual,
        difference.tolerance and difference.tolerance.typical,
    )
    if not (golden and actual and tolerance) or not (golden.is_numeric or golden.kind == "bool"):
        return None
    if golden.kind != actual.kind or golden.length != actual.length or golden.length < 2:
        return None
    with np.errstate(all="ignore"):
        if golden.shape != actual.shape:
            return _of_other_shape(golden, actual, tolerance)
        found = failing_elements(golden, actual, tolerance)
        if not found.count:  # The change is within tolerance, or fails only as a whole.
            found = failing_elements(golden, actual, Tolerance("any change"))
        return _of_same_shape(golden, actual, tolerance, found) if found.count else None


def _of_other_shape(golden: Leaf, actual: Leaf, tolerance: Tolerance) -> Diagnosis | None:
    was, now, at = Elements(golden), Elements(actual), probes(golden.length)
    slack = slack_of(golden.kind, tolerance, was[at])
    if axes := transposition((golden.shape, actual.shape), was, now, at, slack):
        return Diagnosis("transposed", axes)
    return Diagnosis("reshaped") if golden.digest == actual.digest else None


def _of_same_shape(golden: Leaf, actual: Leaf, tolerance: Tolerance, found: Failing) -> Diagnosis | None:
    shape, was, now = golden.shape, Elements(golden), Elements(actual)
    # The failing elements come first, since they refute a wrong explanation soonest.
    at = probes_after(found.at, golden.length)
    g, a, failing = was[at], now[at], slice(found.at.size)
    slack, errors = slack_of(golden.kind, tolerance, g), distance(g, a)
    if not errors[failing].all():  # These are integers or long doubles that float64 cannot tell apart.
        return None
    region = region_of(shape, found, at, errors)

    if axes := transposition((shape, shape), was, now, at, slack):
        return Diagnosis("transposed", axes)
    if golden.is_numeric:
        if is_negated(g[failing], a[failing], slack):
            return Diagnosis("negated", partly=not slack.holds(-g, a), region=region)
        if g.dtype.kind == "c" and is_negated(-g.conj(), a, slack):
            return Diagnosis("conjugated")
        if not a[failing].any() and (found.count > 2 or region) and (region or not a.any()):
            return Diagnosis("zeroed", partly=bool(a.any()), region=region)
        if line := _factor_or_offset(g, a, slack):
            return Diagnosis(line[0], amount=line[1])
    if shift := _shift(shape, was, now, at, slack):
        return Diagnosis("shifted", shift[:1], shift[1])
    if found.nans > 0 or found.infinities > 0:
        return Diagnosis("nonfinite", nans=max(found.nans, 0), infinities=max(found.infinities, 0), region=region)
    if golden.kind in FLOATS and np.isfinite(errors).all() and (precision := lower_precision(g, a)):
        return Diagnosis("rounded", precision=precision)
    if golden.is_numeric and is_permuted(golden, actual, slack):
        return Diagnosis("permuted", region=region)
    if region:
        return Diagnosis("confined", region=region)
    if dominant := dominant_index(shape, at, errors):
        return Diagnosis("concentrated", region=dominant)
    if golden.kind in FLOATS and math.isfinite(largest := float(errors.max())):
        even = np.argsort(at)[np.isin(np.sort(at), probes(golden.length))]
        if size := noise(g[even], a[even], at[even] % shape[-1], largest):
            return Diagnosis("noise", amount=size, precision=noisy_as(size, golden.kind))
    return None
