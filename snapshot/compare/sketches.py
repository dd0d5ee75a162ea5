"""Compare arrays of which one or both are sketches.

Under the default, the sample is compared like any array, and its tolerance then also judges the sums. A sum may move as
far as one element may, and by the noise that the other sums show. That noise must in turn be no more than the sample
accounts for.

Noise can hide one element in a sum, so a sketch cannot keep a bound that the user gives for each element. The sums do
measure the RMS error.

The RMS error is estimated to about 3%. Two large errors share a sum once in about 1,000 pairs, and may then count for
less. If huge masks round the error away, the array must be equal. Integers, booleans and the places of NaNs and
infinities must always be equal. Labels, such as a table's index, are never sketched.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from snapshot.compare.alignment import forms_of
from snapshot.compare.defaults import check_default, is_narrow, noise_unit
from snapshot.compare.differences import ArrayDifference, SketchCause, Sketched, StructureDifference
from snapshot.compare.leaves import leaf_difference, tolerance_of
from snapshot.compare.tolerance import ANY_ERROR, Policy, Tolerance
from snapshot.compare.witnesses import BEYOND_WITNESSES, SWAMPED, is_residue_of
from snapshot.errors import OptionError
from snapshot.text import visible
from snapshot.values.describe import Labels
from snapshot.values.dtypes import COMPLEX_PARTS, FLOATS
from snapshot.values.paths import label_in, plain_path
from snapshot.values.sketches import (
    BANDS,
    GROUPS,
    LARGEST_TERM,
    LINEAR,
    RELATIVE,
    SAMPLED,
    TYPICAL,
    Sketch,
    can_be_sketched,
    groups_of,
    members_of,
    reals_of,
    row_length,
    sketch_at,
    sketch_of,
    sketched,
    terms,
)
from snapshot.values.statistics import finite_count, statistics_of
from snapshot.values.steps import step_of
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf, Node, Statistics, Value

_SIGMAS = 6.0  # Noise takes none of thousands of sums this far.
_MEDIAN_IN_SIGMAS = 0.6745
# The RMS error of all elements may be twice the sample's, and as large as if 8 sampled ones had used their tolerance.
_BEYOND_SAMPLE, _UNSAMPLED = 2.0, math.sqrt(8 / SAMPLED)
_SLOPE = 2.0  # A term moves by up to this many times its element's share.
_MARGIN = 1.2  # The sums give an RMS to about 2%, and a ratio of two to about 3%. This is six times that.
_STANDS_OUT, _FEW = 16.0, 8
_CROWD = 24  # Noise does not double the number of zeros and add so many more.
_FLAT = 32.0  # In units of noise.


def with_sketches(value: Value, policy: Policy, sketch: Callable[[Leaf], Sketch] = sketch_of) -> Value:
    """Return the value as it is to be stored, with a sketch of each large array that the options ask one of."""

    def is_wanted(leaf: Leaf) -> bool:
        step = step_of(leaf.path)  # A router's choice stays whole, since only its scores can show a near tie.
        if is_asked := policy.sketches(leaf) and not (step and step.kind == "choice"):
            _refuse_unfit(leaf, policy, any(one.kind in FLOATS and not label_in(one.path) for one in value.leaves))
        return is_asked

    return sketched(value, is_wanted, sketch) if any(one.options.sketch for one in policy.option_sets) else value


def _refuse_unfit(leaf: Leaf, policy: Policy, beside_floats: bool) -> None:
    # The statistics do not bear on the options, and would take a pass over the array.
    tolerance = tolerance_of(leaf._replace(statistics=Statistics(0, 0, 0, 0, 0, 0)), None, policy, beside_floats)
    given = {
        "ulps": tolerance.ulps,
        "outliers": tolerance.outliers,
        "up_to": tolerance.up_to,
        "where": policy.mask_for(leaf),
        "a tolerance for integers": leaf.kind not in FLOATS and tolerance.atol,
        f"rtol or atol ({tolerance.source})": not tolerance.precision and _bounds_elements(tolerance),
    }
    if unfit := [name for name, option in given.items() if option]:
        place = f" of {visible(plain_path(leaf.path))}" if plain_path(leaf.path) else ""
        fit = ". A sketch takes the default, a calibration, rms or rel_rms" * (leaf.kind in FLOATS)
        raise OptionError(
            f"{unfit[0]} needs every element, so it cannot go with a sketch{place}; drop one of the two{fit}"
        )


def _bounds_elements(tolerance: Tolerance) -> bool:
    return bool(tolerance.rtol) or tolerance.atol not in (0, ANY_ERROR)


def sketch_differences(
    golden: Node, actual: Node, policy: Policy, beside_floats: bool
) -> list[ArrayDifference | StructureDifference]:
    """Being sketched or not is itself a difference, or a golden would stay weaker or larger than the test asks for."""
    g, a = (sketch_at(side).outline if side.leaf.kind == "sketch" else side.leaf for side in (golden, actual))
    if policy.ignores(g):
        return []
    if (g.kind, g.shape) != (a.kind, a.shape) or not (can_be_sketched(g) and can_be_sketched(a)):
        return [StructureDifference(g.path, golden.leaf, actual.leaf, forms=forms_of(golden, actual))]
    if policy.is_reference:  # Any other sketch had its options checked when it was made.
        _refuse_unfit(g, policy, beside_floats)
    found: list[ArrayDifference | StructureDifference] = []
    if g.digest != a.digest:
        was, now = as_sketch(golden, actual), as_sketch(actual, golden)
        found.append(_difference(was, now, policy, beside_floats))
    if golden.leaf.kind != actual.leaf.kind:
        old, new = forms_of(golden, actual)
        forms = old, new + (", and the elements differ too" if found else " with the same elements")
        found.append(StructureDifference(g.path, golden.leaf, actual.leaf, forms=forms, hides_numbers=bool(found)))
    return found


def as_sketch(node: Node, other: Node) -> Node:
    """Return a whole array as a sketch that can be compared with `other`. Anything else stays as it is."""
    if other.leaf.kind != "sketch" or not can_be_sketched(node.leaf):
        return node
    root, *parts = sketch_of(node.leaf, like=sketch_at(other))
    made = Node(root, node.parent)
    made.children = {leaf.path: Node(leaf, made) for leaf in parts}
    return made


def _difference(golden: Node, actual: Node, policy: Policy, beside_floats: bool) -> ArrayDifference:
    was, now = sketch_at(golden), sketch_at(actual)
    sample, of_array = was.sample, was.outline.statistics
    if of_array and (own := statistics_of(sample)):  # The array knows its scale better than its sample does.
        sample = sample._replace(statistics=own._replace(scale=of_array.scale))
    labels = Labels(golden.children[was.sample.path]), Labels(actual.children[now.sample.path])
    # A mask that is meant for another array may happen to fit the sample.
    unmasked = tuple(one._replace(options=one.options._replace(where=None)) for one in policy.option_sets)
    difference = leaf_difference(sample, now.sample, replace(policy, option_sets=unmasked), beside_floats, labels)
    assert isinstance(difference, ArrayDifference)
    with np.errstate(all="ignore"):
        sums = _Sums(was, now, difference, Labels(golden).absent)
        found, narrower = sums.judged(difference.tolerance), difference.tolerance.on_same_setup
        passed = found.ratio <= 1 and (difference.passed or found.cause == "rms")  # The sums know that better.
        needs_other_setup = difference.needs_other_setup or bool(narrower and sums.judged(narrower).ratio > 1)
    return replace(difference, passed=passed, needs_other_setup=passed and needs_other_setup, sketch=found)


class _Table:
    """How one table of sums moved, and how the terms of the sampled elements did."""

    def __init__(self, errors: Array, floor: float, samples: tuple[Array, Array], count: int) -> None:
        self.errors, self.floor = errors, floor
        self.root = math.sqrt(count / errors.size)  # Noise moves a sum this many times as far as an element.
        self.rms = _rms(errors) / self.root
        was, now = (np.copysign(terms(np.abs(side), floor), side) for side in samples)
        self.sampled = np.abs(now - was)

    def outstanding(self, allowed: float) -> float:
        """Return how far the worst sum moved beyond the noise of the others."""
        noise = max(float(np.median(self.errors)) / _MEDIAN_IN_SIGMAS, _rms(np.minimum(self.errors, allowed)))
        return float(self.errors.max()) - _SIGMAS * noise

    def needed(self, allowed: float = 0.0) -> float:
        """Return how far one element's term would have to be allowed to move."""
        return max(self.outstanding(allowed), (self.rms - _BEYOND_SAMPLE * _rms(self.sampled)) / _UNSAMPLED, 0.0)


class _Sums:
    """The differences of two sketches, apart from their samples. Use it under np.errstate(all="ignore")."""

    def __init__(self, golden: Sketch, actual: Sketch, sample: ArrayDifference, absent: int) -> None:
        self._golden, self._actual, self._outline = golden, actual, golden.outline
        self._is_by_rounding = bool(sample.rounding and sample.rounding.passed)
        self._parts = 2 if self._outline.kind in COMPLEX_PARTS else 1
        was, now = (reals_of(side.sample.array()) for side in (golden, actual))
        finite = np.isfinite(was) & np.isfinite(now)
        self._samples = np.where(finite, was, 0), np.where(finite, now, 0)
        errors, count = np.abs(actual.sums.array() - golden.sums.array()), self._parts * self._outline.length
        floors = zip(golden.floors.array().tolist(), actual.floors.array().tolist(), strict=True)
        self._tables = {
            number: _Table(errors[number, : GROUPS[number]], floor, self._samples, count)
            for number, (floor, other) in enumerate(floors)
            if floor == other > 0
        }
        statistics = self._outline.statistics
        self._low, self._high = (statistics.low or 0.0, statistics.high or 0.0) if statistics else (0.0, 0.0)
        self._largest = max(-self._low, self._high)
        # How much of a change a linear sum may have lost to its own rounding.
        lost = FLOATS["float64"].eps * count / GROUPS[LINEAR] if self._largest <= LARGEST_TERM else 1.0
        self._rounding = lost * self._largest + sys.float_info.min
        self._present = max(finite_count(self._outline) - absent, 1)

    def judged(self, tolerance: Tolerance) -> Sketched:
        outlines = self._outline, self._actual.outline
        if self._golden.not_finite.digest != self._actual.not_finite.digest:
            return Sketched(*outlines, math.inf, "not finite")
        typical = [self._tables[number] for number in TYPICAL if number in self._tables]
        ratio, cause = self._verdict(tolerance, typical)
        # These are shares of |golden| + scale. The slope of a term is about the root of 2 on average.
        rms = max((table.rms for table in typical), default=0.0) / math.sqrt(_SLOPE)
        share = max((table.needed() for table in typical), default=0.0) / math.sqrt(_SLOPE)
        place = self._element() or self._bands(tolerance.rtol)
        error = max(self._tables[LINEAR].outstanding(0), 0.0)
        return Sketched(*outlines, ratio, cause, rms, error, share, self._most_rms(), place)

    def _verdict(self, tolerance: Tolerance, typical: list[_Table]) -> tuple[float, SketchCause]:
        if self._outline.kind not in FLOATS or self._are_ids(tolerance):
            return math.inf, "unequal"
        if not tolerance.precision:  # The user gave this tolerance.
            allowed = self._allowed_rms(tolerance)
            return (self._most_rms() / allowed, "rms") if allowed > self._lost_rms() else (math.inf, "unequal")
        if not typical:
            return math.inf, "scale"
        ratio = max(self._ratio(table, tolerance) for table in (*typical, self._tables[LINEAR]))
        small = max(self._swamped(tolerance), float(self._peak_ratios(tolerance).max()))
        return (small, "small") if ratio <= 1 < small else (ratio, "sums")

    def _are_ids(self, tolerance: Tolerance) -> bool:
        """The sample of a sparse array may hold only zeros, but sums of whole numbers are whole too."""
        has_room = 0 < 16 * FLOATS[self._outline.kind].eps * self._largest < 1
        are_whole = not any((side.sums.array()[LINEAR] % 1).any() for side in (self._golden, self._actual))
        return tolerance.is_for_ids or bool(tolerance.precision and has_room and are_whole)

    def _allowed_rms(self, tolerance: Tolerance) -> float:
        """Return the RMS error that `rms` and `rel_rms` allow, or 0 for any other tolerance."""
        size = self._rms_of_elements(np.abs(self._golden.sums.array()[LINEAR]))
        bounds = tolerance.absolute_rms, tolerance.rel_rms and tolerance.rel_rms * size
        return 0.0 if _bounds_elements(tolerance) else min((one for one in bounds if one is not None), default=0.0)

    def _most_rms(self) -> float:
        """Return how large the RMS error may be. Errors that cancel in a linear sum still show in the other tables."""
        errors = (one.errors * (1 if one.floor == math.inf else one.floor / _SLOPE) for one in self._tables.values())
        return _MARGIN * max(map(self._rms_of_elements, errors)) + self._lost_rms()

    def _lost_rms(self) -> float:
        return self._rounding * math.sqrt(GROUPS[LINEAR] / self._present)

    def _rms_of_elements(self, sums: Array) -> float:
        """The signs are random, so the squares of the sums add up to about those of the elements."""
        return _rms(sums) * math.sqrt(sums.size / self._present)

    def _ratio(self, table: _Table, tolerance: Tolerance) -> float:
        allowed = self._allowed(table, tolerance)
        if self._is_by_rounding:
            allowed = max(allowed, BEYOND_WITNESSES * float(table.sampled.max()))
        if tolerance.rms:
            tolerance = tolerance._replace(rtol=tolerance.rms, atol=tolerance.rms * tolerance.scale)
        return max(table.needed(allowed) / allowed, table.rms / self._allowed(table, tolerance))

    def _allowed(self, table: _Table, tolerance: Tolerance) -> float:
        """Return the most that the term of one element moves while that is within the tolerance."""
        if table.floor == math.inf:
            return min(tolerance.atol + tolerance.rtol * self._largest, self._by_variation(tolerance)) + self._rounding
        return _SLOPE * max(tolerance.rtol, tolerance.atol / table.floor)

    def _by_variation(self, tolerance: Tolerance) -> float:
        """On a large offset the signal is the variation, unless that may be noise itself."""
        if is_narrow(tolerance.precision) or self._parts > 1:
            return math.inf
        flat = max(_FLAT * noise_unit(tolerance.precision), 8 * tolerance.measured_noise) * self._largest
        share = min(SWAMPED, 64 * math.sqrt(check_default(tolerance.precision).largest))
        return share * variation if (variation := self._high - self._low) > flat else math.inf

    def _swamped(self, tolerance: Tolerance) -> float:
        """Return more than 1 if small elements were doubled, halved, zeroed or negated, and no noise explains that."""
        table = self._tables.get(RELATIVE)
        if not table or tolerance.least_move > table.floor:
            return 0.0
        if int(self._actual.zeros.array()) > 2 * int(self._golden.zeros.array()) + _CROWD:
            return math.inf
        noise = _SIGMAS * table.root * _rms(table.sampled)
        if self._low > 0 and self._parts == 1:  # Without cancellation, noise is a share of each element.
            limit, least = 1 + noise, max(noise, 1 / 256)
        elif self._noise_of_large(tolerance.scale):
            return 0.0
        else:
            limit, least = 1.0, 0.0
        swamped = np.count_nonzero(table.errors > limit)
        return math.inf if swamped > np.count_nonzero(table.errors > least) - swamped else 0.0

    def _noise_of_large(self, scale: float) -> float:
        was, now = self._samples
        return float(np.abs(now - was)[(np.abs(was) > scale / 8) & (np.abs(was) < 8 * scale)].max(initial=0))

    def _peak_ratios(self, tolerance: Tolerance) -> Array:
        """A small row or column is held to its own size, unless it lies within reach of the large elements' noise."""
        was, now = self._golden.peaks.array()[0], self._actual.peaks.array()[0]
        noise = self._noise_of_large(tolerance.scale)
        if is_narrow(tolerance.precision):  # There, the large elements show their own rounding instead.
            noise = noise if self._is_by_rounding or tolerance.step else FLOATS["float32"].eps * tolerance.scale
        is_noisy = (now > 0) & ((was == 0) | (was > noise) | is_residue_of(noise, was))
        allowed = math.sqrt(tolerance.typical.rtol) * was + BEYOND_WITNESSES * noise * is_noisy + tolerance.least_move
        found: Array = np.where(was < tolerance.scale / 8, np.abs(now - was) / allowed, 0)
        return np.nan_to_num(found)

    def _element(self) -> str:
        """Return the index of the one element that lies in a sum that stands out in each table, if there is one."""
        tables = {number: table for number, table in self._tables.items() if number != RELATIVE}
        errors = {number: table.errors for number, table in tables.items() if table.outstanding(0) > 0}
        if len(errors) < 2 or any(np.count_nonzero(moved > moved.max() / 3) > _FEW for moved in errors.values()):
            return ""
        first = max(errors)
        positions = members_of(first, int(errors[first].argmax()), self._parts * self._outline.length)
        for number, moved in errors.items():
            positions = positions[moved[groups_of(positions)[:, number]] > moved.max() / 3]
        if positions.size != 1:
            return ""
        return f"at {list(map(int, np.unravel_index(positions[0] // self._parts, self._outline.shape)))}"

    def _bands(self, rtol: float) -> str:
        """Return the rows and the columns whose peaks moved far more than the others', if there are such."""
        shape, width, found = self._outline.shape, row_length(self._outline.shape), []
        moves = np.abs(self._actual.peaks.array()[1] - self._golden.peaks.array()[1])
        nouns = "row" if len(shape) == 2 else "flattened row", "column"
        for noun, count, moved in zip(nouns, (self._outline.length // width, width), moves, strict=True):
            bands = np.flatnonzero(moved > max(_STANDS_OUT * np.sort(moved)[-3], rtol)).tolist()
            for first, end in ([-(-edge * count // BANDS) for edge in (band, band + 1)] for band in bands):
                found.append(f"in {noun} {first}" if end == first + 1 else f"in {noun}s {first} to {end - 1}")
        return ", ".join(found) if width == shape[-1] and RELATIVE in self._tables else ""


def _rms(errors: Array) -> float:
    largest = float(errors.max())
    return largest * math.sqrt(float(np.square(errors / largest).mean())) if largest else 0.0
