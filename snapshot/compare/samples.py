"""Find the first module inside a failing step whose sample departs from the golden's."""

import math
from collections.abc import Sequence

import numpy as np

from snapshot.compare.arrays import Pair
from snapshot.compare.differences import ArrayDifference, Inside
from snapshot.compare.tolerance import Policy
from snapshot.values.dtypes import TF32, coarser
from snapshot.values.samples import Sample, positions_in
from snapshot.values.steps import Step
from snapshot.values.tree import container, leaf_of
from snapshot.values.views import cast


def first_departure(
    pairs: Sequence[tuple[Sample, Sample]], step: Step, failure: ArrayDifference, policy: Policy
) -> Inside | None:
    """`pairs` are the golden's and this run's samples, in the order of this run. None means that none could tell."""
    precision = coarser(step.precision, failure.tolerance.precision)
    matching = ""
    for golden, actual in pairs:
        if golden.shape == actual.shape:  # A port may lay its arrays out in another way.
            # What was rounded once stays that coarse, even if a later module widens it.
            precision = coarser(precision, coarser(golden.kind, actual.kind))
            if _departs(golden, actual, step._replace(precision=precision), policy):
                return Inside(actual.module, matching)
            matching = actual.module
    return Inside("", matching) if matching else None


def _departs(golden: Sample, actual: Sample, step: Step, policy: Policy) -> bool:
    """A sample is held to what a step of its size is as a whole. Its single elements say too little."""
    sides = [golden.numbers(), actual.numbers()]
    if mask := policy.mask_for(container(step.path, golden.kind, golden.shape)):
        kept = mask.array().reshape(-1)[positions_in(golden.shape) // (math.prod(golden.shape) // mask.length)]
        sides = [side[kept] for side in sides]
    is_finite = np.isfinite(sides[0])
    if not np.array_equal(sides[0][~is_finite], sides[1][~is_finite], equal_nan=True):
        return True
    if not np.isfinite(sides[1][is_finite]).all():
        return True
    held = "float32" if step.precision == TF32 else step.precision
    was, now = (cast(leaf_of(step.path, "float64", side.astype(np.float64)), held) for side in sides)
    overall = Pair(was, now, Policy(is_reference=policy.is_reference).for_floats(was)).overall
    return bool(overall and overall.ratio > 1)
