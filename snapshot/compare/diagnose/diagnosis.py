"""Find what the change of an array looks like.

A diagnosis never affects a verdict, and is given only when the evidence is clear.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from snapshot.compare.diagnose import fits, rearranged
from snapshot.compare.diagnose.evidence import (
    Elements,
    Failing,
    distance,
    failing_elements,
    probes,
    probes_after,
    slack_of,
)
from snapshot.compare.diagnose.regions import Region, dominant_index, region_of
from snapshot.compare.differences import ArrayDifference, Difference, StructureDifference
from snapshot.compare.tolerance import Tolerance
from snapshot.values.dtypes import FLOATS
from snapshot.values.tree import Leaf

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
    if axes := rearranged.transposition((golden.shape, actual.shape), was, now, at, slack):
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

    if axes := rearranged.transposition((shape, shape), was, now, at, slack):
        return Diagnosis("transposed", axes)
    if golden.is_numeric:
        if fits.is_negated(g[failing], a[failing], slack):
            return Diagnosis("negated", partly=not slack.holds(-g, a), region=region)
        if g.dtype.kind == "c" and fits.is_negated(-g.conj(), a, slack):
            return Diagnosis("conjugated")
        if not a[failing].any() and (found.count > 2 or region) and (region or not a.any()):
            return Diagnosis("zeroed", partly=bool(a.any()), region=region)
        if line := fits.line(g, a, slack):
            return Diagnosis(line[0], amount=line[1])
    if shift := rearranged.shift(shape, was, now, at, slack):
        return Diagnosis("shifted", shift[:1], shift[1])
    if found.nans > 0 or found.infinities > 0:
        return Diagnosis("nonfinite", nans=max(found.nans, 0), infinities=max(found.infinities, 0), region=region)
    if golden.kind in FLOATS and np.isfinite(errors).all() and (precision := fits.lower_precision(g, a)):
        return Diagnosis("rounded", precision=precision)
    if golden.is_numeric and rearranged.is_permuted(golden, actual, slack):
        return Diagnosis("permuted", region=region)
    if region:
        return Diagnosis("confined", region=region)
    if dominant := dominant_index(shape, at, errors):
        return Diagnosis("concentrated", region=dominant)
    if golden.kind in FLOATS and math.isfinite(largest := float(errors.max())):
        even = np.argsort(at)[np.isin(np.sort(at), probes(golden.length))]
        if size := fits.noise(g[even], a[even], at[even] % shape[-1], largest):
            return Diagnosis("noise", amount=size, precision=fits.noisy_as(size, golden.kind))
    return None
