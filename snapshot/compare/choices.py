"""Judge a router's choice. Its scores are compared like any step, and it may choose otherwise only at a near tie."""

from dataclasses import replace

import numpy as np

from snapshot.compare.differences import ArrayDifference, Difference, Ties
from snapshot.compare.leaves import tolerance_of
from snapshot.compare.tolerance import Policy, Tolerance
from snapshot.values.dtypes import INTEGERS
from snapshot.values.steps import CHOSEN, SCORES, StepValue
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf

_TAIL = 4.0  # Among many scores, two may together move by this many times the bound on their RMS error.
# Scores that are nearly alike come from small logits, which add little noise to their own rounding. So a tie is also
# measured against this share of a score plus so many standard deviations of all, or every choice would be a near tie.
_OWN, _SPREAD = 1 / 8, 4.0


def with_ties(golden: StepValue, actual: StepValue, found: list[Difference], policy: Policy) -> list[Difference]:
    """Return the differences of a step of the kind "choice", with that of the chosen indices judged by the scores."""
    scores, other = (
        next((leaf for leaf in side.leaves if leaf.path == golden.step.path_of(SCORES)), None)
        for side in (golden, actual)
    )
    if not (scores and other and scores.is_numeric and (scores.kind, scores.shape) == (other.kind, other.shape)):
        return found
    tolerance = tolerance_of(scores, other, policy, beside_floats=True)
    return [
        _judged(one, scores, tolerance)
        if isinstance(one, ArrayDifference) and one.path == golden.step.path_of(CHOSEN) and _indexes(one, scores)
        else one
        for one in found
    ]


def _indexes(difference: ArrayDifference, scores: Leaf) -> bool:
    """A sketch has no rows, and a reference or a damaged golden may hold anything under these names."""
    if difference.golden.kind not in INTEGERS or not scores.shape or difference.golden.shape[:-1] != scores.shape[:-1]:
        return False
    sides = difference.golden.array(), difference.actual.array()
    return not difference.sketch and all(((side >= 0) & (side < scores.shape[-1])).all() for side in sides)


def _judged(difference: ArrayDifference, scores: Leaf, tolerance: Tolerance) -> ArrayDifference:
    """Each choice is valued by the golden's scores. An index that `where` has blanked out is the same on both sides."""
    rows = scores.numbers_at(0, scores.length).reshape(-1, scores.shape[-1])
    was, now = (side.array().reshape(len(rows), -1) for side in (difference.golden, difference.actual))
    best, taken = (np.take_along_axis(rows, chosen, axis=1).astype(np.float64) for chosen in (was, now))
    with np.errstate(all="ignore"):
        is_near = np.abs(best - taken) <= _widest_tie(np.minimum(np.abs(best), np.abs(taken)), rows, tolerance)
    is_clear = ~((was == now) | (best == taken) | is_near).all(axis=1)
    ties = Ties(len(rows), int((was != now).any(axis=1).sum()), int(is_clear.sum()))
    return replace(difference, passed=not ties.clear, ties=ties)


def _widest_tie(sizes: Array, scores: Array, tolerance: Tolerance) -> Array:
    """Return how far apart two scores of each size may be, and still change places."""
    typical, finite = tolerance.typical, scores[np.isfinite(scores)].astype(np.float64)
    widest: Array = typical.atol + typical.rtol * sizes
    if tolerance.step and not tolerance.measured_noise and finite.size:
        widest = np.minimum(widest, typical.rtol * (_OWN * sizes + _SPREAD * finite.std()))
    return widest * (_TAIL if typical != tolerance else 2.0)
