"""Compare two arrays of the same shape and dtype, block by block: whether they pass, and how they differ."""

import heapq
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context, Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from snapshot.compare.elements import Judged, judge, ulps_between
from snapshot.compare.options import Options
from snapshot.compare.overall import Overall, overall_of
from snapshot.compare.parts import Part, PartScales, PartSurvey
from snapshot.compare.prefilter import Prefilter
from snapshot.compare.tolerance import Tolerance
from snapshot.values.deviation import finite_count
from snapshot.values.dtypes import FLOATS
from snapshot.values.stored_form import ENCODED, Array
from snapshot.values.tree import BLOCK, Leaf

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
    part: Part | None = None  # Set if the worst element fails only at the size of the small part that holds it.


def outliers_used(golden: Leaf, actual: Leaf, tolerance: Tolerance) -> int | None:
    """Return how many of the allowed outliers the arrays need to pass, or None if they fail."""
    allowed, used = _allowed_outliers(golden, tolerance), 0
    overall = overall_of(golden, tolerance)
    with np.errstate(all="ignore"):
        prefilter = Prefilter(tolerance) if golden.kind in FLOATS and not tolerance.exact else None
        survey = None
        for number, (g, a) in enumerate(_pairs(golden, actual)):
            if overall:
                overall.add(g, a)
            if prefilter:
                doubtful = prefilter.doubtful(g, a)
                # Noise shows in the first block, and then the parts are measured without a second reading.
                if not number and prefilter.leans_on_scale and tolerance.parts:
                    survey = PartSurvey(golden, tolerance.parts)
                if survey:
                    survey.add(g)
                if doubtful is None:
                    continue
                g, a = g[doubtful], a[doubtful]
            judged = judge(golden.kind, g, a, tolerance)
            used += int(np.count_nonzero(judged.outside))
            if used > allowed or _count_not_finite(judged):
                return None
        if overall and overall.ratio > 1:
            return None
        if prefilter and prefilter.leans_on_scale and golden.length > 1:
            used += count_hidden(golden, actual, tolerance, prefilter.largest_error, survey)
    return used if used <= allowed else None


def count_hidden(
    golden: Leaf, actual: Leaf, tolerance: Tolerance, largest_error: float = math.inf, survey: PartSurvey | None = None
) -> int:
    """Count the elements that are within the tolerance, but not at the size of the part that holds them.

    Call this under np.errstate(all="ignore").
    """
    assert tolerance.parts
    scales, count = PartScales(golden, tolerance.parts, survey), 0
    tightest = tolerance.parts.rtol * scales.smallest
    if scales.smallest >= tolerance.scale or largest_error < tightest:
        return 0
    prefilter = Prefilter(Tolerance("", tolerance.parts.rtol, tightest))
    for number, (g, a) in enumerate(_pairs(golden, actual)):
        if (doubtful := prefilter.doubtful(g, a)) is not None:
            judged = judge(golden.kind, g[doubtful], a[doubtful], tolerance)
            narrowed = scales.narrowed(replace(judged, at=np.flatnonzero(doubtful)[judged.at]), number * BLOCK)
            count += int(np.count_nonzero(narrowed.outside & ~judged.outside))
    return count


def _allowed_outliers(golden: Leaf, tolerance: Tolerance) -> int:
    if not tolerance.outliers:
        return 0
    present = max(finite_count(golden) - tolerance.absent, 1)
    if isinstance(tolerance.outliers, int):  # They never excuse every element, or a scalar could not fail.
        return min(tolerance.outliers, present - 1)
    # Go through text so that 0.29 of 100 is 29, not 28.
    return math.floor(Fraction(str(tolerance.outliers)) * present)


def _pairs(golden: Leaf, actual: Leaf) -> Iterator[tuple[Array, Array]]:
    if golden.kind in ENCODED:
        return iter([(golden.array().reshape(-1), actual.array().reshape(-1))])
    return zip(golden.numbers(), actual.numbers(), strict=True)


def _count_not_finite(judged: Judged) -> int:
    return 0 if judged.error is None else int(np.count_nonzero(np.isnan(judged.error)))


def measure(golden: Leaf, actual: Leaf, tolerance: Tolerance) -> Measured:
    differing = outside = not_finite = start = 0
    worst: list[tuple[tuple[bool, float, int], Element]] = []
    largest: list[tuple[Any, float, float, float]] = []
    overall = overall_of(golden, tolerance)
    with np.errstate(all="ignore"):
        scales = PartScales(golden, tolerance.parts) if tolerance.parts and golden.length > 1 else None
        for g, a in _pairs(golden, actual):
            if overall:
                overall.add(g, a)
            judged = judge(golden.kind, g, a, tolerance)
            judged = scales.narrowed(judged, start) if scales else judged
            if judged.at.size:
                differing += judged.at.size
                outside += int(np.count_nonzero(judged.outside))
                not_finite += _count_not_finite(judged)
                pair = g[judged.at], a[judged.at]
                ulps = ulps_between(FLOATS[tolerance.dtype or golden.kind], *pair) if golden.kind in FLOATS else None
                found = _worst(judged, pair, ulps, start, golden.shape)
                worst = heapq.nlargest(_WORST_COUNT, [*worst, *found], key=lambda ranked: ranked[0])
                largest += _largest(judged, ulps, tolerance)
            start += g.size
    shown = tuple(element for rank, element in worst if rank[0] or not outside)
    counts = math.prod(golden.shape), differing, outside, not_finite
    if not largest:
        return Measured(*counts, shown, None, None, None, math.inf if outside else 0.0, (), overall)
    error, relative, steps, ratio = map(max, zip(*largest, strict=True))
    max_ulps = math.ceil(min(steps, sys.float_info.max)) if golden.kind in FLOATS else None
    would_pass = () if not_finite else _would_pass(error, relative, max_ulps)
    ratio = math.inf if not_finite else max(ratio, overall.ratio if overall else 0.0)
    part = scales.part_of(shown[0].index) if scales and outside and _is_within(shown[0], tolerance) else None
    if overall and tolerance.absolute_rms is not None and not not_finite and overall.absolute_rms < math.inf:
        would_pass = (Options(rms=rounded_up(overall.absolute_rms)), *would_pass)
    return Measured(*counts, shown, error, relative, max_ulps, ratio, would_pass, overall, part)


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
