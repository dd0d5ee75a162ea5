"""Put the differences of a trace into words: the first wrong step in full, and the others in a line each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from snapshot.compare.differences import StructureDifference
from snapshot.compare.explain import Explained
from snapshot.report.differences import differences_lines, leaf_lines
from snapshot.text import counted, visible
from snapshot.values.steps import Step, split_step, step_of, steps_of
from snapshot.values.tree import Value

_LEAVES_LISTED = 4
_STEPS_LISTED = 12


class TraceWords:
    """`shown` are the differences to describe, in the order of the run."""

    def __init__(self, golden: Value, shown: Sequence[Explained]) -> None:
        self._steps = [one.step for one in steps_of(golden)]
        self._positions = {step: position for position, step in enumerate(self._steps)}
        self._by_step: dict[Step, list[Explained]] = {}
        for one in shown:
            if step := step_of(one.difference.path):
                self._by_step.setdefault(step, []).append(one)
        self.first = next(iter(self._by_step))

    def origin(self) -> str:
        """Return where the change began, like "h.3, step 5 of 9"."""
        position, count = self._positions.get(self.first), len(self._steps) - 1
        if position is None:
            return visible(f"{self.first.title}, a new step")
        if position == count:
            return f"the result, after {counted(count, 'step')}"
        return visible(f"{self.first.title}, step {position + 1:,} of {count:,}")

    def first_lines(self, inputs: Mapping[str, Value] | None = None) -> Iterator[str]:
        first, *rest = self._by_step[self.first]
        if problem := _step_problem(first):
            yield problem
        else:
            yield from differences_lines([_within_step(first)], inputs)
        yield from map(_one_line, rest[:_LEAVES_LISTED])
        if rest[_LEAVES_LISTED:]:
            yield f"and {len(rest) - _LEAVES_LISTED:,} more in this step"
        if position := self._positions.get(self.first):
            own = "" if position == len(self._steps) - 1 else "in this step, or "
            yield visible(f"the cause is {own}in the code that ran since {self._steps[position - 1].title}")

    def other_lines(self, verb: str) -> Iterator[str]:
        """Yield a line for each other name, with all its calls. `verb` says what happened to them."""
        by_name: dict[str, list[Step]] = {}
        for step in list(self._by_step)[1:]:
            by_name.setdefault(step.name, []).append(step)
        for first, *later in list(by_name.values())[:_STEPS_LISTED]:
            calls = f" and {counted(len(later), 'later call')}" if later else ""
            yield f"also {verb}: {visible(first.title)}{calls}: {_one_line(self._by_step[first][0])}"
        if more := sum(map(len, list(by_name.values())[_STEPS_LISTED:])):
            yield f"and {counted(more, 'more step')}"

    def matching_text(self) -> str:
        count = sum(step not in self._by_step for step in self._steps[:-1])
        other = "" if self.first == self._steps[-1] else " other"
        return (
            f"the{other} {counted(count, 'step')} {'matches' if count == 1 else 'match'}"
            if count
            else "no step matches"
        )


def _within_step(shown: Explained) -> Explained:
    return Explained(replace(shown.difference, path=split_step(shown.difference.path)[1]))


def _one_line(shown: Explained) -> str:
    inner = split_step(shown.difference.path)[1]
    return (f"{visible(inner)}: " if inner else "") + (_step_problem(shown) or next(leaf_lines(shown, {})))


def _step_problem(shown: Explained) -> str | None:
    """Return what is wrong with a step as a whole, if anything is."""
    difference = shown.difference
    if not isinstance(difference, StructureDifference) or split_step(difference.path)[1]:
        return None
    if difference.after:
        return visible(f"out of order: it ran after {difference.after.title}, and in the golden it runs before")
    if difference.actual is None:
        return "missing: the golden has this step, and it did not run"
    return "extra: it ran, and the golden has no such step" if difference.golden is None else None
