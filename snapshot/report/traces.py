"""Put the differences of a trace into words: the first wrong step in full, and the others folded."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from snapshot.compare.differences import StructureDifference
from snapshot.compare.explain import Explained
from snapshot.report.differences import differences_lines
from snapshot.report.folding import Folded, Named
from snapshot.report.leaves import leaf_line
from snapshot.text import counted, visible
from snapshot.values.steps import Step, split_step, step_of, steps_of
from snapshot.values.tree import Value

_LEAVES_LISTED = 4


class TraceWords:
    """`shown` are the differences to describe, in the order of the run."""

    def __init__(self, golden: Value, shown: Sequence[Explained], verbosity: int = 0) -> None:
        self.shown = shown
        self._verbosity = verbosity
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
        yield from self._step_lines(self.first, inputs)
        if position := self._positions.get(self.first):
            own = "" if position == len(self._steps) - 1 else "in this step, or "
            yield visible(f"the cause is {own}in the code that ran since {self._steps[position - 1].title}")

    def _step_lines(self, step: Step, inputs: Mapping[str, Value] | None = None) -> Iterator[str]:
        first, *rest = self._by_step[step]
        if problem := _step_problem(first):
            yield problem
        elif self._verbosity > 1:
            yield from differences_lines(list(map(_within_step, (first, *rest))), inputs, self._verbosity)
            return
        else:
            yield from differences_lines([_within_step(first)], inputs, self._verbosity)
        room = len(rest) if self._verbosity > 0 else _LEAVES_LISTED
        for one in rest[:room]:
            inner = split_step(one.difference.path)[1]
            yield (f"{visible(inner)}: " if inner else "") + leaf_line(one)
        if rest[room:]:
            yield f"and {len(rest) - room:,} more in this step"

    def other_lines(self, verb: str) -> Iterator[str]:
        """Yield a line for each other name, with all its calls. `verb` says what happened to them."""
        others = list(self._by_step)[1:]
        if self._verbosity > 1:
            for step in others:
                yield f"also {verb}: {visible(step.title)}"
                yield from (f"  {line}" for line in self._step_lines(step))
            return
        by_name: dict[str, list[Step]] = {}
        for step in others:
            by_name.setdefault(step.title if self._verbosity > 0 else step.name, []).append(step)
        named = [self._named(steps) for steps in by_name.values()]
        yield from Folded(named, is_verbose=self._verbosity > 0).lines(("step", "steps"), f"also {verb}: ")

    def _named(self, calls: Sequence[Step]) -> Named:
        shown = self._by_step[calls[0]][0]
        later = f" and {counted(len(calls) - 1, 'later call')}" if calls[1:] else ""
        inner = split_step(shown.difference.path)[1]
        name = visible(f"{calls[0].title}{later}{f': {inner}' if inner else ''}")
        return Named(name, shown, _step_problem(shown) or "", len(calls))

    def gist(self) -> str:
        return _step_problem(self.shown[0]) or leaf_line(self.shown[0])

    def matching_text(self) -> str:
        count = sum(step not in self._by_step for step in self._steps[:-1])
        other = "" if self.first == self._steps[-1] else "other "
        if count == 1:
            return f"the {other or 'only '}step matches"
        return f"the {other}{count:,} steps match" if count else "no step matches"


def _within_step(shown: Explained) -> Explained:
    return Explained(replace(shown.difference, path=split_step(shown.difference.path)[1]))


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
