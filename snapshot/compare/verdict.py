"""Compare a value with its golden. A trace goes one step at a time, so that it can be compared while it runs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from snapshot.compare.choices import with_ties
from snapshot.compare.differences import ArrayDifference, Difference, StructureDifference
from snapshot.compare.gradients import Residues
from snapshot.compare.measure import measure
from snapshot.compare.motion import Calls, series_of
from snapshot.compare.samples import first_departure
from snapshot.compare.states import Neighbour, States
from snapshot.compare.tolerance import Policy
from snapshot.compare.trees import limit_total_outliers, tree_differences
from snapshot.values.dtypes import FLOATS, TF32
from snapshot.values.samples import Sample
from snapshot.values.steps import Step, StepValue, is_trace, placed, split_step, step_of, steps_of
from snapshot.values.tree import Leaf, Value
from snapshot.values.views import cast

_Series = tuple[str, str, str, tuple[int, ...]]


class StepError(NamedTuple):
    """How far one step of a trace is from its golden, whether it passes or not."""

    step: Step
    counterpart: Step | None = None  # The golden's step, if that has another name.
    error: float | None = None  # The largest `rel_rms` of its arrays. It is None if more than its floats differ.
    ratio: float | None = None  # The error as a multiple of its bound, if that was asked for.
    passed: bool = True


@dataclass(frozen=True)
class Verdict:
    """The result of a comparison: one difference for each leaf that is not bit-identical, whether it passes or not."""

    differences: tuple[Difference, ...] = ()
    steps: tuple[StepError, ...] = ()  # Those of a trace that was compared while it ran.
    golden: Value | None = None  # A reference, in the form in which it was compared.
    only_here: tuple[Step, ...] = ()
    only_in_reference: tuple[Step, ...] = ()
    uncompared: tuple[str, ...] = ()  # The paths of a result, or of arrays in shared steps, that only one side has.

    @property
    def failures(self) -> tuple[Difference, ...]:
        return tuple(difference for difference in self.differences if not difference.passed)

    @property
    def passed(self) -> bool:
        return all(difference.passed for difference in self.differences)

    @property
    def needs_other_setup(self) -> bool:
        """Whether some leaf passes only because its golden is from another setup."""
        return any(isinstance(one, ArrayDifference) and one.needs_other_setup for one in self.differences)


def compare(golden: Value, actual: Value, policy: Policy) -> Verdict:
    if golden.digest == actual.digest:
        return Verdict()
    if is_trace(golden) and is_trace(actual):
        comparison = TraceComparison(golden, policy)
        for step in steps_of(actual):
            samples = [one for one in actual.samples if (one.step, 1) == step.step.identity]
            comparison.add(comparison.located(comparison.differences_of(step), step.step, samples))
        return Verdict(comparison.differences())
    return Verdict(limit_total_outliers(tree_differences(golden, actual, policy)))


class TraceComparison:
    """For each step in turn, call `differences_of`, and then `add` with those that the verdict should have."""

    def __init__(self, golden: Value, policy: Policy) -> None:
        self.measures_ratios = False  # It takes another pass over each step, and only the table of steps shows them.
        self._golden = golden
        self._residues = Residues(golden)
        self._samples = {(one.step, one.module): one for one in golden.samples}
        self._errors: dict[tuple[str, int], StepError] = {}
        self._steps = [one for one in steps_of(golden) if not policy.ignores(one.leaves[0])]
        kinds = {leaf.kind for leaf in golden.leaves}
        self._policy = replace(policy, traced_dtype=next((one for one in ("bfloat16", "float16") if one in kinds), ""))
        self._positions = {one.step.identity: position for position, one in enumerate(self._steps)}
        self._previous = self._furthest = -1
        self._found: list[list[Difference]] = []
        self._skipped: dict[int, list[Difference]] = {}  # For steps that may still come, their places in `_found`.
        self._calls: dict[str, tuple[Calls, int]] = {}  # By a golden leaf's path: its calls, and which of them it is.
        self._states = States(lambda leaf: self._neighbours.get(self._as_recorded(leaf).path))
        self._standing: dict[str, Calls] = {}  # By the path of the difference that stands for them.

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
        self._furthest = max(position, self._furthest)
        if not actual.step.is_backward:  # The order of a backward pass is the framework's own affair.
            self._previous = position
        place = self._skipped.pop(position, [])
        place.clear()
        if position < previous and not actual.step.is_backward:
            # The run left the golden's order where this step was due, so it is reported there.
            late = StructureDifference(golden.step.path, golden.leaves[0], None, after=self._steps[previous].step)
            place.append(late)
            return []
        if actual.step != golden.step:
            actual = StepValue(actual.step, placed(golden.step, actual.leaves).leaves)
        return self._compared(golden, actual, golden.step)

    def located(self, differences: list[Difference], step: Step, samples: Sequence[Sample]) -> list[Difference]:
        """Add to the failures of the latest step what its samples say."""
        pairs = [(golden, one) for one in samples if (golden := self._golden_sample(step, one))]
        failures = [one for one in differences if isinstance(one, ArrayDifference) and not one.passed]
        if not (pairs and failures):
            return differences
        inside = first_departure(pairs, step, failures[0], self._policy)
        return [replace(failures[0], inside=inside) if one is failures[0] else one for one in differences]

    def add(self, differences: Iterable[Difference]) -> None:
        if found := list(differences):
            self._found.append(found)

    def differences(self) -> tuple[Difference, ...]:
        """Return all differences in the order of the run, once it has ended."""
        return limit_total_outliers([*map(self._with_all_calls, self.differences_so_far()), *self._never_reached()])

    def verdict(self) -> Verdict:
        """Return the differences, and the error of every step, once the run has ended."""
        differences, errors = self.differences(), dict(self._errors)
        for step in filter(None, (step_of(one.path) for one in differences if not one.passed)):
            errors[step.identity] = errors.get(step.identity, StepError(step))._replace(passed=False)
        return Verdict(differences, tuple(errors.values()))

    @property
    def golden(self) -> Value:
        """The trace whose paths the differences have."""
        return self._golden

    def differences_so_far(self) -> list[Difference]:
        return [difference for found in self._found for difference in found]

    def _compared(self, golden: StepValue, actual: StepValue, recorded: Step) -> list[Difference]:
        """`actual` has the paths of `golden`."""
        # TF32 comes with the hardware. A step that has begun to compute in half precision has changed.
        policy = replace(self._policy, ran_in=TF32) if actual.step.precision == TF32 else self._policy
        found = tree_differences(Value(tuple(golden.leaves), ""), Value(tuple(actual.leaves), ""), policy)
        if golden.step.kind == "choice":
            found = with_ties(golden, actual, found, policy)
        if golden.step.kind in ("gradient", "parameter"):
            found = list(map(self._as_residue, found))
        if golden.step.kind == "state":
            found = self._states.judged(golden, found, self._with_motion)
        else:
            found = list(map(self._with_motion, found))
        error = StepError(golden.step, None if recorded.identity == golden.step.identity else recorded)
        arrays = [one for one in found if isinstance(one, ArrayDifference) and not one.sketch]
        pairs = [one.pair for one in arrays if one.golden.kind in FLOATS]
        if len(pairs) == len(found) - sum(one.passed for one in arrays if one.ties):
            ratio = max((measure(pair).ratio for pair in pairs), default=0.0) if self.measures_ratios else None
            error = error._replace(error=max((pair.relative_rms for pair in pairs), default=0.0), ratio=ratio)
        self._errors[golden.step.identity] = error
        return found

    def _golden_sample(self, step: Step, sample: Sample) -> Sample | None:
        return self._samples.get((sample.step, sample.module))

    def _never_reached(self) -> list[Difference]:
        return list(map(self._missing, range(self._furthest + 1, len(self._steps))))

    def _as_recorded(self, golden: Leaf) -> Leaf:
        """Return an array of the latest step with the path and the dtype that the store has."""
        return golden

    def _as_residue(self, difference: Difference) -> Difference:
        if difference.passed or not isinstance(difference, ArrayDifference):
            return difference
        if not difference.tolerance.step or difference.sketch:
            return difference
        return self._residues.judged_again(difference, self._as_recorded(difference.golden))

    def _with_motion(self, difference: Difference) -> Difference:
        if not (isinstance(difference, ArrayDifference) and difference.tolerance.step):
            return difference
        if difference.labels and difference.labels[0].is_sparse:  # Its entries do not line up from call to call.
            return difference
        recorded = self._as_recorded(difference.golden)
        if recorded.path not in self._calls:
            name = _series_key(difference.golden)[0]
            for goldens in series_of(self._by_series.get(_series_key(recorded), [recorded])):
                calls = Calls(name, [cast(leaf, difference.golden.kind) for leaf in goldens], difference.tolerance)
                self._calls |= {leaf.path: (calls, number) for number, leaf in enumerate(goldens)}
        calls, number = self._calls[recorded.path]
        is_first = calls.is_empty
        if motion := calls.add(number, difference):
            return replace(difference, passed=False, motion=motion)
        if is_first and not calls.is_empty:
            self._standing[difference.path] = calls
            return replace(difference, stands_for_calls=True)
        return difference

    def _with_all_calls(self, difference: Difference) -> Difference:
        calls = self._standing.get(difference.path)
        if calls and isinstance(difference, ArrayDifference) and (motion := calls.fault()):
            return replace(difference, passed=False, motion=motion)
        return self._states.with_all_calls(difference)

    @cached_property
    def _neighbours(self) -> dict[str, Neighbour]:
        return {
            leaf.path: Neighbour(series[at - 1 if at else 1], not at, len(series))
            for series in self._by_series.values()
            for at, leaf in enumerate(series)
            if len(series) > 1
        }

    @cached_property
    def _by_series(self) -> dict[_Series, list[Leaf]]:
        """The golden's float arrays, in groups that may be the calls of one step."""
        found = defaultdict(list)
        for leaf in (leaf for one in self._steps for leaf in one.leaves):
            if leaf.kind in FLOATS and not self._policy.ignores(leaf):
                found[_series_key(leaf)].append(leaf)
        return found

    def _missing(self, position: int) -> Difference:
        step, leaves = self._steps[position]
        return StructureDifference(step.path, leaves[0], None)


def _series_key(leaf: Leaf) -> _Series:
    step, inner = split_step(leaf.path)
    assert step
    return step.series, inner, leaf.kind, leaf.shape
