"""Measure how far a value is from its golden, tell whether that can be noise, and choose a bound for it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from snapshot.compare.arrays import deviation
from snapshot.compare.differences import ArrayDifference, Difference
from snapshot.compare.generations import generation_differences
from snapshot.compare.measure import rounded_up
from snapshot.compare.options import Options, OptionSet
from snapshot.compare.tolerance import Calibrated, Policy
from snapshot.compare.verdict import compare
from snapshot.values.dtypes import FLOATS
from snapshot.values.statistics import Deviation, finite_count, widest
from snapshot.values.tree import Leaf, Value, child

# The largest error varies more between runs than the RMS does, and both vary much more in small arrays.
_LARGEST_MARGIN, _RMS_MARGIN, _FEW_MARGIN = 2.0, 1.5, 4.0
_FEW = 100  # An array with fewer finite elements is small.
_RMS_FLOOR = 0.25  # As a fraction of the default rtol.
# A deviation that is _TOO_LARGE is not noise, and no bound is wider than _WIDEST.
# An array of zeros in place of the golden deviates by 0.5 or more, so no bound reaches that.
_TOO_LARGE, _WIDEST = 0.25, 0.45
_TOO_LARGE_LOGPROB, _WIDEST_LOGPROB = 1.0, 2.0


@dataclass(frozen=True)
class Measurement:
    """The result of measuring one value against another."""

    # The deviation of each float leaf that moved, by path.
    deviations: dict[str, Deviation] = field(default_factory=dict)
    # The differences that are not noise, and that the user's tolerances do not allow.
    refused: list[Difference] = field(default_factory=list)
    beyond_default: frozenset[str] = frozenset()  # The paths whose noise fails without calibration.


class NoiseMeter:
    """Measures values against one golden. `dtype` is the dtype in the golden's key."""

    def __init__(self, golden: Value, dtype: str) -> None:
        self.leaves = {leaf.path: leaf for leaf in golden.leaves}
        self._golden = golden
        self._dtype = dtype
        roots = [leaf for leaf in golden.leaves if leaf.kind == "generation"]
        # The generation that each leaf of log-probabilities belongs to, by the leaf's path.
        self._generations = {child(root.path, part): root for root in roots for part in ("logprobs", "top_logprobs")}

    def measure(self, actual: Value, policy: Policy) -> Measurement:
        """Measure `actual` against the golden. The user's tolerances apply, but earlier calibration does not."""
        deviations, refused, beyond_default = {}, [], set()
        actuals = {leaf.path: leaf for leaf in actual.leaves}
        for difference in compare(self._golden, actual, self._with_bounds(policy, {})).differences:
            if found := self._deviation(difference, actuals):
                deviations[difference.path] = found
            if difference.passed:
                continue
            if found and self.is_noise(difference.path, found):
                beyond_default.add(difference.path)
            else:
                refused.append(difference)
        if beyond_default and not refused:
            # Some evidence holds under any bound, such as a small part that was wiped out or a state that stands still.
            failures = compare(self._golden, actual, self._with_bounds(policy, deviations)).failures
            refused += [
                one
                for one in failures
                if isinstance(one, ArrayDifference)
                and (one.tolerance.precision or one.tolerance.is_for_ids or one.motion)
            ]
        return Measurement(deviations, refused, frozenset(beyond_default))

    def _deviation(self, difference: Difference, actuals: Mapping[str, Leaf]) -> Deviation | None:
        if not isinstance(difference, ArrayDifference) or difference.golden.kind not in FLOATS or difference.is_in_text:
            return None
        if difference.path not in self.leaves:  # One number of a list that is stored by key has no bound of its own.
            return None
        root = self._generations.get(difference.path)
        found = deviation(difference.golden, difference.actual, absolute=root is not None)
        if found and (sketch := difference.sketch):
            is_measurable = sketch.cause not in ("not finite", "scale")
            return widest([found, Deviation(max(sketch.share, sketch.rms), sketch.rms)]) if is_measurable else None
        # The top log-probabilities are compared both by rank and by token, but a verdict shows only one of the two.
        if root and found and found.largest < math.inf:
            policy = Policy((OptionSet(Options(atol=found.largest * (1 + 1e-9)), ""),))
            for other in generation_differences(root, self.leaves, actuals, policy):
                if isinstance(other, ArrayDifference) and other.path == difference.path and not other.passed:
                    return deviation(other.golden, other.actual, absolute=True)
        return found

    def is_noise(self, path: str, found: Deviation) -> bool:
        if path in self._generations:
            return found.largest < _TOO_LARGE_LOGPROB
        if finite_count(self.leaves[path]) < _FEW:
            return found.largest < _TOO_LARGE
        # Among thousands of a model's activations in bfloat16, a few move ten times as far as the RMS.
        return found.largest < _WIDEST and (found.rms or 0.0) < _TOO_LARGE

    def bound(self, path: str, noise: Deviation | None) -> Deviation:
        """Return the bound for a leaf with this noise.

        It is usually twice the largest error, but at least the default tolerance, and 1.5 times the RMS, but at least a
        quarter of the default. For a step of a trace, neither is below that step's default.
        """
        largest, rms = (noise.largest, noise.rms or 0.0) if noise else (0.0, 0.0)
        if path in self._generations:
            floor = Policy(dtype=self._dtype).logprob_noise
            return Deviation(_clamped(floor, _LARGEST_MARGIN * largest, _WIDEST_LOGPROB))
        default, count = Policy(dtype=self._dtype).for_floats(self.leaves[path]), finite_count(self.leaves[path])
        least_rms = default.rms if default.step else None if count < _FEW else _RMS_FLOOR * default.rtol
        least = Deviation(default.rtol, least_rms)
        margins = (_FEW_MARGIN, _FEW_MARGIN) if count < _FEW else (_LARGEST_MARGIN, _RMS_MARGIN)
        return Deviation(
            _clamped(least.largest, margins[0] * largest, _WIDEST),
            None if least.rms is None else _clamped(least.rms, margins[1] * rms, _WIDEST),
        )

    def explains(self, noise: Mapping[str, Deviation], actual: Value, policy: Policy) -> bool:
        """Return whether the floats of `actual` would pass under `policy` if only this noise had been measured."""
        failures = compare(self._golden, actual, self._with_bounds(policy, noise)).failures
        return not any(isinstance(one, ArrayDifference) and one.golden.kind in FLOATS for one in failures)

    def _with_bounds(self, policy: Policy, noise: Mapping[str, Deviation]) -> Policy:
        def calibrated(leaf: Leaf) -> Calibrated | None:
            if leaf.path not in self.leaves:
                return None
            return Calibrated("", self.bound(leaf.path, noise.get(leaf.path)), measured=noise.get(leaf.path))

        return replace(policy, calibration=calibrated)


def _clamped(floor: float, wanted: float, ceiling: float) -> float:
    return max(floor, rounded_up(min(wanted, ceiling), 3))
