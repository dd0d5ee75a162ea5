"""Measure and diagnose the differences that are about to be shown. A verdict itself needs neither."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from snapshot.compare.diagnosis import Diagnosis, diagnose
from snapshot.compare.differences import ArrayDifference, Difference
from snapshot.compare.elements import ulps_between
from snapshot.compare.measure import Element, Measured, measure
from snapshot.compare.shapes import Pixels, changed_pixels, has_matched, is_series
from snapshot.values.dtypes import FLOATS
from snapshot.values.paths import label_in

_LARGEST_PICTURE = 1 << 25  # In elements. Finding the changed pixels takes two bytes for each.


class Departure(NamedTuple):
    """Where a series that matched until then is first outside its tolerance."""

    position: int
    element: Element
    first_moved: int  # This is earlier if the series began to move within its tolerance.


@dataclass(frozen=True)
class Explained:
    """A difference with its details.

    Each detail reads the arrays again on first use, so they must still be readable.
    """

    difference: Difference

    @cached_property
    def measured(self) -> Measured:
        """The size of the errors. Only an ArrayDifference has this."""
        assert isinstance(self.difference, ArrayDifference)
        return measure(self.difference.pair)

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        labels = self.difference.labels if isinstance(self.difference, ArrayDifference) else None
        # Neighbours among a sparse array's entries are not neighbours in the array, so patterns would mislead.
        if (labels and labels[0].is_sparse) or label_in(self.difference.path) in ("nulls", "types"):
            return None
        found = diagnose(self.difference)
        if found and (found.region or found.kind == "permuted") and self.pixels:
            # Whatever moves in a picture permutes its numbers, and its last axes need not be its rows and columns.
            if found.kind == "permuted":
                return None
            if len(found.region.shape if found.region else ()) > 2:
                return None if found.kind in ("confined", "concentrated") else replace(found, region=None)
        return found

    @property
    def is_array(self) -> bool:
        return isinstance(self.difference, ArrayDifference)

    @property
    def has_clue(self) -> bool:
        """Whether its diagnosis says more than that it is noise."""
        return self.diagnosis is not None and self.diagnosis.kind != "noise"

    @cached_property
    def pixels(self) -> Pixels | None:
        """Where it changed, if it is a picture."""
        difference = self.difference
        if not isinstance(difference, ArrayDifference) or difference.golden.length > _LARGEST_PICTURE:
            return None
        return changed_pixels(difference)

    @cached_property
    def departure(self) -> Departure | None:
        """A single element that fails is no departure, and neither is a series that fails from its start."""
        difference = self.difference
        if not isinstance(difference, ArrayDifference) or not is_series(difference.golden) or difference.passed:
            return None
        if (difference.labels and difference.labels[0].is_sparse) or self.measured.outside < 2:
            return None
        return _departure(difference)


def _departure(difference: ArrayDifference) -> Departure | None:
    leaf, first_moved = difference.golden, None
    for start, golden, actual, judged in difference.pair.blocks():
        if first_moved is None and judged.at.size:
            first_moved = start + int(judged.at[0])
        if first_moved is None or not judged.outside.any():
            continue
        first = int(judged.outside.argmax())
        at = int(judged.at[first])
        error = None if judged.error is None or np.isnan(judged.error[first]) else float(judged.error[first])
        ulps = None
        if leaf.kind in FLOATS and error is not None:
            with np.errstate(all="ignore"):
                steps = ulps_between(FLOATS[difference.tolerance.dtype or leaf.kind], golden[[at]], actual[[at]])[0]
            ulps = int(np.ceil(steps)) if np.isfinite(steps) else None
        index = tuple(start + at if size > 1 else 0 for size in leaf.shape)
        element = Element(index, golden[at], actual[at], error, ulps)
        return Departure(start + at, element, first_moved) if has_matched(leaf, start + at) else None
    return None


def explain(differences: Iterable[Difference]) -> list[Explained]:
    return list(map(Explained, differences))
