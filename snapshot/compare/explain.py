"""Measure and diagnose the differences that are about to be shown. A verdict itself needs neither."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from snapshot.compare.diagnosis import Diagnosis, diagnose
from snapshot.compare.differences import ArrayDifference, Difference, Divergence
from snapshot.compare.measure import Measured, estimate, measure, rounded_up
from snapshot.compare.options import Options
from snapshot.values.dtypes import FLOATS
from snapshot.values.paths import label_in
from snapshot.values.tree import Leaf

_SHORTEST_SERIES = 5
_EVERYWHERE = ("scaled", "offset", "negated", "conjugated", "zeroed", "rounded", "noise")


class Terms(NamedTuple):
    """What a message calls the two sides of its comparison, such as "base" and "branch"."""

    old: str = "golden"
    new: str = "actual"
    article: str = "the "  # A proper name has none.
    are_peers: bool = False  # Whether neither side came before the other, as with two kinds of hardware.

    @property
    def the_old(self) -> str:
        return self.article + self.old

    @property
    def the_new(self) -> str:
        return self.article + self.new

    def both(self, verb: str, was: str, now: str) -> str:
        """Return text like "the golden has 1, the actual 2"."""
        return f"{self.the_old} {verb} {was}, {self.the_new} {now}"


OF_A_CHECK = Terms()


class Explained:
    """A difference with its details.

    Each detail reads the arrays again on first use, so they must still be readable.
    """

    def __init__(self, difference: Difference, terms: Terms = OF_A_CHECK) -> None:
        self.difference, self.terms = difference, terms

    @cached_property
    def measured(self) -> Measured:
        """The size of the errors. Only an ArrayDifference has this."""
        assert isinstance(self.difference, ArrayDifference)
        measured = measure(self.difference.pair)
        if not (sketch := self.difference.sketch):
            return measured
        # The counts and the worst elements are those of the sample.
        error = max(measured.max_error or 0.0, sketch.error)
        can_pass = self.difference.golden.kind in FLOATS and sketch.most_rms < math.inf
        would_pass = (Options(rms=rounded_up(sketch.most_rms * 1.001)),) if can_pass else ()
        ratio = sketch.ratio if sketch.cause == "rms" else max(measured.ratio, sketch.ratio)
        return replace(measured, max_error=error or None, ratio=ratio, would_pass=would_pass)

    @cached_property
    def rough_size(self) -> tuple[float, float | None]:
        """Its error as a multiple of its tolerance, and an array's largest error, if it is not to be shown."""
        if not isinstance(self.difference, ArrayDifference):
            return 1.0 if self.difference.passed else math.inf, None
        estimated = None if self.difference.sketch else estimate(self.difference.pair)
        ratio, error = estimated or (self.measured.ratio, self.measured.max_error)
        return ratio if self.difference.passed else max(ratio, 1.0), error

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        if isinstance(self.difference, ArrayDifference) and self.difference.sketch:
            # A sample speaks for its array only about what happened to most of it.
            count = self.measured.differing if self.difference.passed else self.measured.outside
            found = diagnose(self.difference) if 2 * count > self.measured.total else None
            return found if found and found.kind in _EVERYWHERE and not found.region else None
        # Neighbours among a sparse array's entries are not neighbours in the array, so patterns would mislead.
        if is_sparse(self.difference) or label_in(self.difference.path) in ("nulls", "types"):
            return None
        found = diagnose(self.difference)
        # Errors that follow the golden's motion only look like noise.
        has_motion = isinstance(self.difference, ArrayDifference) and self.difference.motion
        return None if has_motion and found and found.kind == "noise" else found

    @property
    def is_array(self) -> bool:
        return isinstance(self.difference, ArrayDifference)

    @property
    def specific_diagnosis(self) -> Diagnosis | None:
        """Its diagnosis, if that says more than that it is noise."""
        return self.diagnosis if self.diagnosis and self.diagnosis.kind != "noise" else None

    @property
    def is_near_tie(self) -> bool:
        """Whether it is a generation that diverges at a near tie, with nothing wrong before that."""
        difference = self.difference
        return isinstance(difference, Divergence) and difference.is_near_tie and not difference.moved_before

    @cached_property
    def departure(self) -> int | None:
        """Where it leaves its golden, if it is a series. A single element that stands out is no departure."""
        difference = self.difference
        if not isinstance(difference, ArrayDifference) or not is_series(difference.golden) or is_sparse(difference):
            return None
        return departure_of(difference) if (self.measured.outside or self.measured.differing) > 1 else None


def explain(differences: Iterable[Difference], terms: Terms = OF_A_CHECK) -> list[Explained]:
    return [Explained(difference, terms) for difference in differences]


def is_series(leaf: Leaf) -> bool:
    """Return whether a leaf holds numbers along one axis only."""
    return leaf.is_numeric and leaf.length >= _SHORTEST_SERIES and leaf.length in leaf.shape


def is_sparse(difference: Difference) -> bool:
    """Return whether it is about the entries of a sparse array, whose index is not that of the user's array."""
    return isinstance(difference, ArrayDifference) and bool(difference.labels and difference.labels[0].is_sparse)


def departure_of(series: ArrayDifference) -> int | None:
    """Return the index of the first element outside the tolerance, or of the first that moved if none is outside.

    Return None if the series has not matched until then. A leading zero does not show that, since it fits any factor.
    """
    found = None
    for start, _, _, judged in series.pair.blocks():
        if judged.outside.any():
            found = start + int(judged.at[judged.outside][0])
            break
        if found is None and judged.at.size:
            found = start + int(judged.at[0])
    return None if not found or (found == 1 and not series.golden.numbers_at(0, 1).any()) else found
