"""Measure how two arrays differ, for a report."""

import heapq
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

import numpy as np

from snapshot.compare.arrays import Overall, Pair
from snapshot.compare.elements import Judged, ulps_between
from snapshot.compare.options import Options
from snapshot.compare.slices import Slice
from snapshot.compare.tolerance import Tolerance
from snapshot.values.dtypes import FLOATS
from snapshot.values.stored_form import Array

_WORST_COUNT = 5


@dataclass(frozen=True)
class Element:
    index: tuple[int, ...]
    golden: Any
    actual: Any
    error: float | None
    ulps: int | None


@dataclass(frozen=True)
class Measured:
    """How two arrays differ. The largest errors are over all finite elements, failing or not."""

    total: int
    differing: int
    outside: int
    not_finite: int  # How many of those outside have a NaN or an infinity on one side.
    worst: tuple[Element, ...]  # The worst elements outside, or the worst that differ if none is outside.
    max_error: float | None
    max_relative: float | None
    max_ulps: int | None
    ratio: float  # The largest error as a multiple of what its element was allowed.
    would_pass: tuple[Options, ...]  # Each of these alone would make the arrays pass.
    overall: Overall | None = None  # Set if the tolerance bounds the array as a whole.
    is_capped: bool = False  # Whether the worst element is within rtol and atol, and fails on the rest of the array.
    in_slice: Slice | None = None  # Set if it fails on the row or column that holds it.


def measure(pair: Pair) -> Measured:
    golden, tolerance = pair.golden, pair.tolerance
    differing = outside = not_finite = 0
    worst: list[tuple[tuple[bool, float, int], Element]] = []
    largest: list[tuple[Any, float, float, float]] = []
    overall = pair.overall
    with np.errstate(all="ignore"):
        for start, g, a, judged in pair.blocks():
            if judged.at.size:
                differing += judged.at.size
                outside += int(np.count_nonzero(judged.outside))
                not_finite += judged.not_finite
                sides = g[judged.at], a[judged.at]
                ulps = ulps_between(FLOATS[tolerance.dtype or golden.kind], *sides) if golden.kind in FLOATS else None
                found = _worst(judged, sides, ulps, start, golden.shape)
                worst = heapq.nlargest(_WORST_COUNT, [*worst, *found], key=lambda ranked: ranked[0])
                largest += _largest(judged, ulps, tolerance)
    shown = tuple(element for rank, element in worst if rank[0] or not outside)
    counts = math.prod(golden.shape), differing, outside, not_finite
    if not largest:
        return Measured(*counts, shown, None, None, None, math.inf if outside else 0.0, (), overall)
    error, relative, steps, ratio = map(max, zip(*largest, strict=True))
    max_ulps = math.ceil(min(steps, sys.float_info.max)) if golden.kind in FLOATS else None
    would_pass = () if not_finite else _would_pass(error, relative, max_ulps)
    ratio = math.inf if not_finite else max(ratio, overall.ratio if overall else 0.0)
    is_capped = bool(tolerance.precision and outside) and _is_within(shown[0], tolerance)
    in_slice = pair.slice_of(shown[0].index, shown[0].error or 0.0) if is_capped else None
    if overall and tolerance.absolute_rms is not None and not not_finite and overall.rms < math.inf:
        would_pass = (Options(rms=rounded_up(overall.rms)), *would_pass)
    if tolerance.rel_rms:
        ratio = max(ratio, pair.relative_rms / tolerance.rel_rms)
    if (tolerance.rel_rms or (tolerance.step and tolerance.step.is_rough)) and pair.relative_rms < math.inf:
        would_pass = (Options(rel_rms=rounded_up(pair.relative_rms)), *would_pass)
    return Measured(*counts, shown, error, relative, max_ulps, ratio, would_pass, overall, is_capped, in_slice)


def estimate(pair: Pair) -> tuple[float, float] | None:
    """Return the `ratio` and `max_error` of two float arrays at a tenth of the cost, without the evidence of slices.

    Return None unless all errors are finite, and rtol and atol are the only bounds.
    """
    tolerance, ratio, largest = pair.tolerance, 0.0, 0.0
    others = tolerance.ulps, tolerance.rms, tolerance.absolute_rms, tolerance.rel_rms, tolerance.last_places
    if pair.golden.kind not in FLOATS or any(others):
        return None
    with np.errstate(all="ignore"):
        for golden, actual in zip(pair.golden.numbers(), pair.actual.numbers(), strict=True):
            errors = np.abs(np.subtract(actual, golden, dtype=np.promote_types(golden.dtype, np.float32)))
            ratios = errors / (tolerance.atol + tolerance.rtol * np.abs(golden, dtype=errors.dtype))
            if not math.isfinite(worst := float(ratios.max())):
                return None
            ratio, largest = max(ratio, worst), max(largest, float(errors.max()))
    return ratio, largest


def _is_within(element: Element, tolerance: Tolerance) -> bool:
    with np.errstate(all="ignore"):
        return element.error is not None and element.error <= tolerance.atol + tolerance.rtol * abs(element.golden)


def _worst(
    judged: Judged, pair: tuple[Array, Array], ulps: Array | None, start: int, shape: tuple[int, ...]
) -> Iterator[tuple[tuple[bool, float, int], Element]]:
    """Yield the elements of a block that exceed their bound most, each with its rank."""
    among = np.flatnonzero(judged.outside) if judged.outside.any() else np.arange(judged.at.size)
    if judged.error is None or judged.bound is None:
        excess = np.zeros(among.size)
    else:
        excess = np.nan_to_num(judged.error[among] - judged.bound[among], nan=np.inf, posinf=np.inf)
    for _ in range(min(_WORST_COUNT, among.size)):
        best = int(excess.argmax())
        at = among[best]
        position = start + int(judged.at[at])
        error = None if judged.error is None or np.isnan(judged.error[at]) else _python_number(judged.error[at])
        steps = None if ulps is None or error is None else math.ceil(min(float(ulps[at]), sys.float_info.max))
        index = tuple(map(int, np.unravel_index(position, shape)))
        rank = bool(judged.outside[at]), float(excess[best]), -position
        yield rank, Element(index, pair[0][at], pair[1][at], error, steps)
        excess[best] = -np.inf


def _largest(judged: Judged, ulps: Array | None, tolerance: Tolerance) -> list[tuple[Any, float, float, float]]:
    """Return a block's largest absolute error, relative error, ULP error and ratio of error to bound.

    The list holds that one tuple, or is empty if the block has no finite error.
    """
    if judged.error is None or judged.bound is None or judged.size is None:
        return []
    finite = ~np.isnan(judged.error)
    if not finite.any():
        return []
    ratio = judged.error / judged.bound
    if ulps is not None and tolerance.ulps:
        ratio = np.fmin(ratio, ulps / tolerance.ulps)
    ratio[np.isnan(ratio)] = np.inf  # This is 0.0 against -0.0.
    relative = np.nan_to_num(judged.error / judged.size, posinf=np.inf)
    relative[np.isinf(judged.size)] = np.inf  # A complex modulus can overflow.
    steps = 0.0 if ulps is None else float(ulps[finite].max())
    return [
        (_python_number(judged.error[finite].max()), float(relative[finite].max()), steps, float(ratio[finite].max()))
    ]


def _python_number(error: Any) -> float:
    """Return an integer error as an int, and any other as a float that is not below it."""
    if isinstance(error, np.integer):
        return int(error)
    return float(error) if float(error) >= error else math.nextafter(float(error), math.inf)


def _would_pass(error: float, relative: float, ulps: int | None) -> tuple[Options, ...]:
    found = [Options(atol=atol)] if (atol := rounded_up(error)) < math.inf else []
    if ulps is not None and 0 < relative < 1:
        found.append(Options(rtol=rounded_up(relative * (1 + 1e-12))))
    if ulps is not None and 0 < ulps < 10_000:
        found.append(Options(ulps=ulps))
    return tuple(found)


def rounded_up(number: float, digits: int = 2) -> float:
    """Round up to a few significant digits. The resulting float is never below `number`."""
    context = Context(prec=digits, rounding=ROUND_CEILING)
    rounded = context.create_decimal(Decimal(repr(number)))
    return float(rounded if float(rounded) >= number else context.next_plus(rounded))
