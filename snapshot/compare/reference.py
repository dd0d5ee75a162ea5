"""Compare a value or a trace with a reference: the golden of another test, in other names, containers and dtypes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from snapshot.compare.differences import ArrayDifference, Difference
from snapshot.compare.forms import in_one_form
from snapshot.compare.motion import Calls
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import TraceComparison, Verdict, compare
from snapshot.errors import BadReference
from snapshot.text import some
from snapshot.values.dtypes import coarser
from snapshot.values.samples import Sample
from snapshot.values.steps import RESULT, Step, StepValue, is_trace, placed, split_step, step_named, steps_of, trace_of
from snapshot.values.tree import Leaf, Value, container, value_of


def compare_with_reference(reference: Value, actual: Value, policy: Policy) -> Verdict:
    """If the reference is a trace, the value is compared with its result."""
    leaves = reference.leaves
    if is_trace(reference):
        if not _holds_something(result := steps_of(reference)[-1]):
            raise BadReference("its reference is a trace without a result; use trace here, to compare its steps")
        leaves = tuple(leaf._replace(path=split_step(leaf.path)[1]) for leaf in result.leaves)
    form = in_one_form(leaves, actual.leaves)
    golden = value_of(form.golden)
    return replace(compare(golden, value_of(form.actual), policy), golden=golden)


def renamed_step(step: Step, rename: Mapping[str, str]) -> tuple[str | None, Step]:
    """Return the first pattern that matches a step, and the step's name in the reference."""
    for pattern, target in rename.items() if step.name != RESULT else ():
        names_call = "#" in pattern
        title = step._replace(call=step.call or 1).title if names_call else step.name
        if found := re.fullmatch("(.*)".join(map(re.escape, pattern.split("*"))), title, re.DOTALL):
            first, *rest = target.split("*")
            renamed = step_named(first + "".join(map(str.__add__, found.groups(), rest)))
            return pattern, renamed if names_call or renamed.call else renamed._replace(call=step.call)
    return None, Step(step.name, step.call)


class ReferenceComparison(TraceComparison):
    """Compares the steps that a run shares with a reference, in any order and under the run's own names."""

    def __init__(self, reference: Value, policy: Policy, rename: Mapping[str, str]) -> None:
        super().__init__(reference, policy)
        self._rename = rename
        self._unshared = {one.step.identity: one for one in steps_of(reference) if _holds_something(one)}
        self._titles = [one.step.title for one in self._unshared.values() if one.step.name != RESULT]
        self._shared: list[StepValue] = []  # The reference's steps in this run's form.
        self._only_here: list[Step] = []
        self._uncompared: list[str] = []
        self._taken: dict[tuple[str, int], Step] = {}  # For each name in the reference, the step that goes by it.
        self._fitting: dict[str, Step | None] = {}  # For a pattern that matched: None, or the name that led nowhere.
        self._recorded: dict[str, Leaf] = {}
        # The coarsest dtype that a golden was handed on in. No later step can be nearer to the reference than that.
        self._rounded_to = ""

    def differences_of(self, actual: StepValue) -> list[Difference]:
        pattern, target = self._renamed(actual.step)
        if (other := self._taken.setdefault(target.identity, actual.step)) is not actual.step:
            raise BadReference(f"rename maps both {other.title} and {actual.step.title} to {target.title}")
        golden = self._unshared.pop(target.identity, None)
        if pattern is not None:
            self._fitting[pattern] = None if golden else self._fitting.get(pattern, target)
        if self._policy.ignores(actual.leaves[0]):
            return []
        if not golden or not _holds_something(actual):
            self._only_here += [actual.step] if golden or _holds_something(actual) else []
            return []
        is_first_of_many = "#" in (pattern or "") or (golden.step.call == 1 and not target.call)
        step = actual.step._replace(call=actual.step.call or (1 if is_first_of_many else None))
        step = step._replace(precision=coarser(step.precision, coarser(golden.step.precision, self._rounded_to)))
        own = placed(step, actual.leaves).leaves
        form = in_one_form(golden.leaves, own, is_step=step.name != RESULT)
        if not _holds_something(shared := StepValue(step, form.golden)):
            self._only_here.append(actual.step)
            return []
        self._recorded = form.recorded
        for leaf in form.golden:
            if leaf.kind != form.recorded[leaf.path].kind:
                self._rounded_to = coarser(self._rounded_to, leaf.kind)
        if step.name != RESULT:
            self._uncompared += [*_left_out(golden.leaves, form.recorded.values()), *_left_out(own, form.actual)]
        self._shared.append(shared)
        return self._compared(shared, StepValue(step, form.actual), golden.step)

    def differences(self) -> tuple[Difference, ...]:
        for pattern, target in self._rename.items():
            if pattern not in self._fitting:
                raise BadReference(f"rename has {pattern!r}, which matches no step; this run has {self._own_titles()}")
            if lost := self._fitting[pattern]:
                raise BadReference(
                    f"rename maps {pattern!r} to {target!r}, and the reference has no step such as {lost.title}; "
                    f"it has {some(self._titles)}"
                )
        if all(one.step.name == RESULT for one in self._shared):
            raise BadReference(
                f"it shares no step with the reference, which has {some(self._titles)}; this run has "
                f'{self._own_titles()}; map its names to those, like rename={{"blocks.*": "layers.*"}}'
            )
        if any(step.is_backward for step in self._only_here) and not any(one.step.is_backward for one in self._shared):
            raise BadReference("it shares no gradient with the reference; trace that with backward=True too")
        return super().differences()

    def verdict(self) -> Verdict:
        theirs = [one.step for one in self._unshared.values()]
        result = {step.path for step in (*self._only_here, *theirs) if step.name == RESULT}
        return replace(
            super().verdict(),
            golden=self.golden,
            only_here=tuple(step for step in self._only_here if step.name != RESULT),
            only_in_reference=tuple(step for step in theirs if step.name != RESULT),
            uncompared=(*self._uncompared, *result),
        )

    @property
    def golden(self) -> Value:
        has_result = self._shared and self._shared[-1].step.name == RESULT
        return trace_of(self._shared if has_result else [*self._shared, placed(Step(RESULT), [container("", "none")])])

    def _golden_sample(self, step: Step, sample: Sample) -> Sample | None:
        """A pattern may rename an inner module too. If none does, it keeps its name within the step."""
        target, call = self._renamed(step)[1].identity
        pattern, module = self._renamed(Step(sample.module))
        if pattern is not None and (target, module.name) in self._samples:
            self._fitting[pattern] = None
        else:
            module = Step(target + sample.module.removeprefix(step.name))
        return self._samples.get((target, module.name)) if call == 1 else None

    def _with_motion(self, difference: Difference) -> Difference:
        """In half precision, a block is also judged by what it adds to the one before."""
        difference = super()._with_motion(difference)
        if not (isinstance(difference, ArrayDifference) and difference.passed and len(self._shared) > 1):
            return difference
        golden, tolerance, (earlier, leaves) = difference.golden, difference.tolerance, self._shared[-2]
        before = next((leaf for leaf in leaves if (leaf.kind, leaf.shape) == (golden.kind, golden.shape)), None)
        if not (before and tolerance.step and tolerance.step.is_rough) or difference.sketch:
            return difference
        motion = Calls(f"what it adds to {earlier.title}", [before, golden], tolerance).gain(difference)
        return replace(difference, passed=False, motion=motion) if motion else difference

    def _never_reached(self) -> list[Difference]:
        return []

    def _as_recorded(self, golden: Leaf) -> Leaf:
        return self._recorded[golden.path]

    def _renamed(self, step: Step) -> tuple[str | None, Step]:
        return self._renamed_gradient(step) if step.is_backward else renamed_step(step, self._rename)

    def _renamed_gradient(self, step: Step) -> tuple[str | None, Step]:
        """It follows its step. A parameter's follows the parameter, or else the nearest module that is renamed."""
        owner, call = step.source.name, step.call
        while owner:
            pattern, target = self._renamed(Step(owner, call))
            renamed = Step(target.name + step.name.removeprefix(owner), target.call)
            if step.kind == "gradient" or (pattern is not None and renamed.identity in self._positions):
                return pattern, renamed
            owner = owner.rpartition(".")[0]
        return None, Step(step.name, call)

    def _own_titles(self) -> str:
        return some([step.title for step in self._taken.values() if step.name != RESULT])


def _left_out(leaves: Sequence[Leaf], paired: Iterable[Leaf]) -> list[str]:
    paths = {leaf.path for leaf in paired}
    return [leaf.path for leaf in leaves[1:] if leaf.is_numeric and leaf.path not in paths]


def _holds_something(one: StepValue) -> bool:
    """A step that was ignored is stored as None."""
    return any(leaf.digest for leaf in one.leaves)
