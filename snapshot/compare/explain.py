"""Measure and diagnose the differences that are about to be shown. A verdict itself needs neither."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from snapshot.compare.arrays import Measured, measure
from snapshot.compare.diagnose.diagnosis import Diagnosis, diagnose
from snapshot.compare.differences import ArrayDifference, Difference
from snapshot.values.paths import label_in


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
        return measure(self.difference.golden, self.difference.actual, self.difference.tolerance)

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        labels = self.difference.labels if isinstance(self.difference, ArrayDifference) else None
        # Neighbours among a sparse array's entries are not neighbours in the array, so patterns would mislead.
        if (labels and labels[0].is_sparse) or label_in(self.difference.path) in ("nulls", "types"):
            return None
        return diagnose(self.difference)


def explain(differences: Iterable[Difference]) -> list[Explained]:
    return list(map(Explained, differences))
