"""Measure and diagnose the differences that are about to be shown. A verdict itself needs neither."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from snapshot.compare.diagnosis import Diagnosis, diagnose
from snapshot.compare.differences import ArrayDifference, Difference, Divergence
from snapshot.compare.measure import Measured, measure
from snapshot.compare.shapes import Departure, Pixels, changed_pixels, departure_of, is_series, is_sparse
from snapshot.values.paths import label_in

_LARGEST_PICTURE = 1 << 25  # In elements. Finding the changed pixels takes two bytes for each.


class Explained:
    """A difference with its details.

    Each detail reads the arrays again on first use, so they must still be readable.
    """

    def __init__(self, difference: Difference) -> None:
        self.difference = difference

    @cached_property
    def measured(self) -> Measured:
        """The size of the errors. Only an ArrayDifference has this."""
        assert isinstance(self.difference, ArrayDifference)
        return measure(self.difference.pair)

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        # Neighbours among a sparse array's entries are not neighbours in the array, so patterns would mislead.
        if is_sparse(self.difference) or label_in(self.difference.path) in ("nulls", "types"):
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
    def clue(self) -> Diagnosis | None:
        """Its diagnosis, if that says more than that it is noise."""
        return self.diagnosis if self.diagnosis and self.diagnosis.kind != "noise" else None

    @property
    def is_near_tie(self) -> bool:
        """Whether it is a generation that diverges at a near tie, with nothing wrong before that."""
        difference = self.difference
        return isinstance(difference, Divergence) and difference.is_near_tie and not difference.moved_before

    @cached_property
    def pixels(self) -> Pixels | None:
        """Where it changed, if it is a picture."""
        difference = self.difference
        if not isinstance(difference, ArrayDifference) or difference.golden.length > _LARGEST_PICTURE:
            return None
        return changed_pixels(difference)

    @cached_property
    def departure(self) -> Departure | None:
        """Where it leaves its golden, if it is a series. A single element that stands out is no departure."""
        difference = self.difference
        if not isinstance(difference, ArrayDifference) or not is_series(difference.golden) or is_sparse(difference):
            return None
        return departure_of(difference) if (self.measured.outside or self.measured.differing) > 1 else None


def explain(differences: Iterable[Difference]) -> list[Explained]:
    return list(map(Explained, differences))
