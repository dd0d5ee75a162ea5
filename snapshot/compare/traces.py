"""Compare a trace with its golden, one step at a time, so that a run can be compared while it is under way."""

from collections.abc import Iterable

from snapshot.compare.differences import Difference, StructureDifference
from snapshot.compare.tolerance import Policy
from snapshot.compare.trees import limit_total_outliers, tree_differences
from snapshot.values.steps import StepValue, placed, steps_of
from snapshot.values.tree import Value


class TraceComparison:
    """For each step in turn, call `differences_of`, and then `add` with those that the verdict should have."""

    def __init__(self, golden: Value, policy: Policy) -> None:
        self._steps = [one for one in steps_of(golden) if not policy.ignores(one.leaves[0])]
        self._policy = policy
        self._positions = {one.step.identity: position for position, one in enumerate(self._steps)}
        self._previous = self._furthest = -1
        self._found: list[list[Difference]] = []
        self._skipped: dict[int, list[Difference]] = {}  # For steps that may still come, their places in `_found`.

    def differences_of(self, actual: StepValue) -> list[Difference]:
        """Return how the next step differs. Where the golden has that step, the paths are the golden's."""
        position = self._positions.get(actual.step.identity)
        if self._policy.ignores(actual.leaves[0]):
            return []
        if position is None:
            return [StructureDifference(actual.step.path, None, actual.leaves[0])]
        golden, previous = self._steps[position], self._previous
        for skipped in range(self._furthest + 1, position):
            self._skipped[skipped] = [self._missing(skipped)]
            self._found.append(self._skipped[skipped])
        self._previous, self._furthest = position, max(position, self._furthest)
        place = self._skipped.pop(position, [])
        place.clear()
        if position < previous:
            # The run left the golden's order where this step was due, so it is reported there.
            late = StructureDifference(golden.step.path, golden.leaves[0], None, after=self._steps[previous].step)
            place.append(late)
            return []
        if actual.step != golden.step:
            actual = placed(golden.step, actual.leaves)
        return tree_differences(Value(tuple(golden.leaves), ""), Value(tuple(actual.leaves), ""), self._policy)

    def add(self, differences: Iterable[Difference]) -> None:
        if found := list(differences):
            self._found.append(found)

    def differences(self) -> tuple[Difference, ...]:
        """Return all differences in the order of the run, once it has ended."""
        never_reached = map(self._missing, range(self._furthest + 1, len(self._steps)))
        return limit_total_outliers([*self.differences_so_far(), *never_reached])

    def differences_so_far(self) -> list[Difference]:
        return [difference for found in self._found for difference in found]

    def _missing(self, position: int) -> Difference:
        step, leaves = self._steps[position]
        return StructureDifference(step.path, leaves[0], None)
