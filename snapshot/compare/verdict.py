"""Compare a value with its golden."""

from dataclasses import dataclass

from snapshot.compare.differences import ArrayDifference, Difference
from snapshot.compare.tolerance import Policy
from snapshot.compare.traces import TraceComparison
from snapshot.compare.trees import limit_total_outliers, tree_differences
from snapshot.values.steps import is_trace, steps_of
from snapshot.values.tree import Value


@dataclass(frozen=True)
class Verdict:
    """The result of a comparison: one difference for each leaf that is not bit-identical, whether it passes or not."""

    differences: tuple[Difference, ...] = ()

    @property
    def failures(self) -> tuple[Difference, ...]:
        return tuple(difference for difference in self.differences if not difference.passed)

    @property
    def passed(self) -> bool:
        return all(difference.passed for difference in self.differences)

    @property
    def needs_other_setup(self) -> bool:
        """Whether some part passes only because its golden is from another setup."""
        return any(isinstance(one, ArrayDifference) and one.needs_other_setup for one in self.differences)


def compare(golden: Value, actual: Value, policy: Policy) -> Verdict:
    if golden.digest == actual.digest:
        return Verdict()
    if is_trace(golden) and is_trace(actual):
        comparison = TraceComparison(golden, policy)
        for step in steps_of(actual):
            comparison.add(comparison.differences_of(step))
        return Verdict(comparison.differences())
    return Verdict(limit_total_outliers(tree_differences(golden, actual, policy)))
