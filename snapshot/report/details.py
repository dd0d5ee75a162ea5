"""Describe all the differences of one value or trace: the first in full, and the others in a line each or folded."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from snapshot.compare.differences import ArrayDifference, Inside, StructureDifference, TextDifference
from snapshot.compare.explain import Explained, Terms
from snapshot.report.alike import alike, grouped, likeness, too_many_to_examine
from snapshot.report.leaves import diagnosis_text, leaf_line, leaf_lines, path_text, range_text, source_of
from snapshot.text import counted, first_few, quoted, visible
from snapshot.values.rows import held_alike
from snapshot.values.steps import Step, is_trace, split_step, step_of, steps_of
from snapshot.values.tree import Node, Value, nodes_of

_ROOM = 8  # How many lines the leaves or steps get that are not shown in full.
_LABELS_SHOWN, _RUNS_SHOWN = 8, 6
_FEWEST_LAYERS = 4  # The runs of fewer say nothing that the leaves' own lines do not.
_STATES = ("unchanged", "within tolerance", "changed")  # From the best to the worst.
# Any other container, such as a quantity or a generation, is one leaf to its user.
_COLLECTIONS = ("mapping", "ordered", "sequence", "rows", "record", "table", "dataset")
_UP_TO_A_NUMBER = r".*?(?<![A-Za-z0-9])\d+(?![A-Za-z0-9])\]?"


def failure_lines(
    golden: Value, actual: Value | None, leaves: Sequence[Explained], inputs: Mapping[str, Value], verbosity: int
) -> Iterator[str]:
    """Describe the leaves that fail, and only count those that pass. Some lines may be empty."""
    if steps := by_step(golden, actual, leaves):
        yield from steps.lines("also wrong: ", inputs, verbosity)
    else:
        yield from leaves_lines([one for one in leaves if not one.difference.passed] or leaves, inputs, verbosity)
    yield from _closing_lines(golden, actual, leaves)


def diff_lines(golden: Value, actual: Value, leaves: Sequence[Explained]) -> Iterator[str]:
    """Describe every leaf that differs, since a tolerance may have been loosened to cover it."""
    if steps := by_step(golden, actual, leaves):
        yield from steps.lines("also changed: ", {}, 0)
    else:
        yield from leaves_lines(sorted(leaves, key=lambda one: one.difference.passed), {}, 0)
    yield from _closing_lines(golden, actual, leaves)


def _closing_lines(golden: Value, actual: Value | None, leaves: Sequence[Explained]) -> Iterator[str]:
    failures = [one for one in leaves if not one.difference.passed]
    if actual and not (is_trace(golden) and is_trace(actual)):
        yield layer_runs_text(golden, actual, leaves)
        yield _matching_text(_leaf_states(golden, actual, leaves)) if failures else ""
    yield new_labels_text(failures)
    if actual and leaves:
        yield from _error_lines(golden, actual, leaves[0].terms)


def leaves_lines(leaves: Sequence[Explained], inputs: Mapping[str, Value], verbosity: int) -> Iterator[str]:
    """Describe the leaves of a value or of one step.

    The first leaf and the first array are in full. At a verbosity of 1 no other is folded, and at 2 all are in full.
    """
    leading = [*leaves[:1], *[one for one in leaves if one.is_array][:1]]
    in_full = dict.fromkeys(one for one in leaves if verbosity > 1 or one in leading or not _name_of(one))
    others = _Folded([_Entry(_name_of(one), one) for one in leaves if one not in in_full], verbosity)
    source = ""
    for leaf in in_full:
        first, *rest = leaf_lines(leaf, inputs, verbosity)
        if leaf.diagnosis and (
            leaf.specific_diagnosis or not others.has_specific_diagnosis
        ):  # Beside something specific, "noise" misleads.
            rest.append(f"looks like: {diagnosis_text(leaf.diagnosis)}")
        yield from (f"{name}: {first}", *indented(rest)) if (name := _name_of(leaf)) else (first, *rest)
        source = source_of(leaf) or source
    yield from others.lines(("leaf", "leaves"), known_source=source)


def indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _name_of(leaf: Explained) -> str:
    """Return a leaf's path in its value or in its step. The root has no name that could head a line."""
    return path_text(split_step(leaf.difference.path)[1])


def by_step(golden: Value, actual: Value | None, leaves: Sequence[Explained]) -> "Steps | None":
    """Return None unless both sides are traces. A trace in a test may have differences without an `actual`."""
    return Steps(golden, leaves) if leaves and is_trace(golden) and is_trace(actual or golden) else None


class Steps:
    """The differences of a trace, by step and in the order of the run."""

    def __init__(self, golden: Value, leaves: Sequence[Explained]) -> None:
        self._recorded = [one.step for one in steps_of(golden)]  # The last of these is the result.
        self._leaves: dict[Step, list[Explained]] = {}
        for leaf in leaves:
            if step := step_of(leaf.difference.path):
                self._leaves.setdefault(step, []).append(leaf)
        self.first = next(iter(self._leaves))
        self._index = self._recorded.index(self.first) if self.first in self._recorded else None

    @property
    def position(self) -> str:
        """Where the first step that differs lies, like "step 5 of 9"."""
        count = len(self._recorded) - 1
        if self._index is None:
            return "a new step"
        return f"after {counted(count, 'step')}" if self._index == count else f"step {self._index + 1:,} of {count:,}"

    @property
    def origin(self) -> str:
        """Where the change began, like "h.3, step 5 of 9"."""
        origin = f"{'the result' if self.first == self._recorded[-1] else self.first.title}, {self.position}"
        return visible(f"{origin}, in the backward pass of {self._backward_of}" if self._backward_of else origin)

    @cached_property
    def _backward_of(self) -> str:
        """For a gradient, the step that the backward pass went through last. Its own gradient was handed on."""
        earlier = reversed(self._recorded[: self._index or 0] if self.first.is_backward else [])
        latest = next((step for step in earlier if step.kind != "parameter"), None)
        return latest.source.title if latest and latest.is_backward else ""

    @property
    def inside(self) -> Inside | None:
        """What the samples say about the first step that differs."""
        differences = (leaf.difference for leaf in self._leaves[self.first])
        return next((one.inside for one in differences if isinstance(one, ArrayDifference) and one.inside), None)

    @property
    def cause(self) -> tuple[str, str]:
        """Where the change began if that is known better than by its step, as some words and a name."""
        if self._backward_of:
            return "in the backward pass of", self._backward_of
        return "inside it at", self.inside.departing if self.inside else ""

    def lines(self, prefix: str, inputs: Mapping[str, Value], verbosity: int) -> list[str]:
        """`prefix` heads the line of each step after the first."""
        return [*self.first_lines(inputs, verbosity), *self._other_lines(prefix, verbosity), self._matching_text()]

    def first_lines(self, inputs: Mapping[str, Value], verbosity: int = 0) -> Iterator[str]:
        yield from leaves_lines(self._leaves[self.first], inputs, verbosity)
        yield from map(visible, self._backward_lines() if self.first.is_backward else self._cause_lines())

    def _backward_lines(self) -> Iterator[str]:
        if self._backward_of:
            source = self.first.source
            other = f"that uses {source.name}" if self.first.kind == "parameter" else f"after {source.title}"
            yield f"the cause is in the backward pass of {self._backward_of}, or of other code {other}"
        elif self._index is not None:
            yield "the cause is in the loss, or in the backward pass of the code after the last step"
        if any(map(_may_be_kink, self._leaves[self.first])):
            yield "if a ReLU lies there, noise may have flipped units at its kink; try another input, or a finer dtype"

    def _cause_lines(self) -> Iterator[str]:
        departing, matching = self.inside or ("", "")
        since = matching or (self._recorded[self._index - 1].title if self._index else "")
        if departing:
            yield f"begins inside it at {departing}"
        elif matching:  # A sample may have missed a change in a few elements.
            yield f"the samples of the modules inside it match, up to {matching}"
            since = self._recorded[self._index - 1].title if self._index else ""
        if since:
            own = "" if self.first == self._recorded[-1] else f"in {'that module' if departing else 'this step'}, or "
            yield f"the cause is {own}in the code that ran since {since}"

    def _other_lines(self, prefix: str, verbosity: int) -> Iterator[str]:
        """Describe the later steps. The calls of one name share a line, unless the verbosity is raised."""
        others = list(self._leaves)[1:]
        if verbosity > 1:
            for step in others:
                yield prefix + visible(step.title)
                yield from indented(list(leaves_lines(self._leaves[step], {}, verbosity)))
        else:
            by_name = grouped(others, lambda step: step.title if verbosity > 0 else step.name)
            yield from _Folded(list(map(self._entry, by_name)), verbosity).lines(("step", "steps"), prefix)

    def _entry(self, calls: Sequence[Step]) -> "_Entry":
        leaf = self._leaves[calls[0]][0]
        later = f" and {counted(len(calls) - 1, 'later call')}" if calls[1:] else ""
        inner = f": {name}" if (name := _name_of(leaf)) else ""
        return _Entry(visible(calls[0].title) + later + inner, leaf, len(calls))

    def _matching_text(self) -> str:
        count = sum(step not in self._leaves for step in self._recorded[:-1])
        other = "" if self.first == self._recorded[-1] else "other "
        if count == 1:
            return f"the {other or 'only '}step matches"
        return f"the {other}{count:,} steps match" if count else "no step matches"


def _may_be_kink(leaf: Explained) -> bool:
    """Units flip both ways, so they leave most elements alone, or at least share no factor."""
    difference = leaf.difference
    if not isinstance(difference, ArrayDifference) or not (bound := difference.tolerance.step):
        return False
    overall = None if leaf.measured.not_finite else leaf.measured.overall
    return bool(overall and (overall.beyond_median < 0.5 or abs(overall.factor) <= bound.factor))


class _Entry(NamedTuple):
    name: str
    leaf: Explained
    size: int = 1  # How many leaves or steps it stands for.


class _Folded:
    """A line for each entry or, if they are too many, for each group of alike ones. Noise comes after the others."""

    def __init__(self, entries: Sequence[_Entry], verbosity: int) -> None:
        self._groups = [[entry] for entry in entries]
        self._rest: list[_Entry] = []
        unexamined = too_many_to_examine(one.leaf for one in entries) if verbosity <= 0 else set()
        if unexamined or (len(entries) > _ROOM and verbosity <= 0):
            middle = [entry for entry in entries if entry.leaf in unexamined]
            groups = alike([one for one in entries if one.leaf not in unexamined], lambda one: likeness(one.leaf))
            groups.sort(key=_rank)
            self._groups, self._rest = groups[:_ROOM], [entry for group in (*groups[_ROOM:], middle) for entry in group]

    @property
    def has_specific_diagnosis(self) -> bool:
        return any(group[0].leaf.specific_diagnosis for group in self._groups if not group[0].leaf.difference.passed)

    def lines(self, nouns: tuple[str, str], prefix: str = "", known_source: str = "") -> Iterator[str]:
        """`nouns` are a singular and its plural. `known_source` is the source of a tolerance that was shown above."""
        for group in self._groups:
            yield prefix + _group_line(group, nouns[1], known_source)
        if count := sum(entry.size for entry in self._rest):
            yield f"and {count:,} more {nouns[count > 1]}: {first_few([entry.name for entry in self._rest], 3)}"


def _rank(group: list[_Entry]) -> tuple[bool, bool, int]:
    leaf = group[0].leaf
    return leaf.difference.passed, leaf.is_array and not leaf.specific_diagnosis, -len(group)


def _group_line(group: list[_Entry], plural: str, known_source: str) -> str:
    first, last = group[0], group[-1]
    line = leaf_line(first.leaf, known_source)
    if len(group) == 1:
        return f"{first.name}: {line}"
    count = sum(entry.size for entry in group)
    span = ", ".join(
        filter(None, [f"from {first.name} to {last.name}", range_text(one.leaf.diagnosis for one in group)])
    )
    return f"{count:,} {plural}, {span}, of which the first: {line}"


def _leaf_states(golden: Value, actual: Value, differing: Sequence[Explained]) -> dict[str, str]:
    """Return the state of each of the golden's leaves that was compared, in its own order."""
    golden, actual = held_alike(golden, actual)
    passed = {one.difference.path: one.difference.passed for one in differing}
    contents = {leaf.path: leaf.content for leaf in actual.leaves}
    states = {}
    for node in _members(nodes_of(golden.leaves)[golden.leaves[0].path]):
        leaves = [one.leaf for one in node.walk()]
        if verdicts := [passed[leaf.path] for leaf in leaves if leaf.path in passed]:
            states[node.leaf.path] = "within tolerance" if all(verdicts) else "changed"
        elif all(contents.get(leaf.path) == leaf.content for leaf in leaves):
            states[node.leaf.path] = "unchanged"
    return states


def _members(node: Node) -> Iterator[Node]:
    if node.leaf.kind in _COLLECTIONS:
        for item in node.items():
            yield from _members(item)
    else:
        yield node


def layer_runs_text(golden: Value, actual: Value, differing: Sequence[Explained]) -> str:
    """Return text like "in order: h.0 to h.7 changed; h.8 unchanged". A layer is in the worst state of its leaves."""
    if len(differing) < 2 or is_trace(golden):
        return ""
    states = _leaf_states(golden, actual, differing)
    layers = [
        (layer, max((states[path] for path in paths), key=_STATES.index)) for layer, paths in groupby(states, _layer_of)
    ]
    runs = []
    for state, run in groupby(layers, key=lambda layer: layer[1]):
        first, *rest = (name for name, _ in run)
        runs.append(f"{first} {'to' if rest[1:] else 'and'} {rest[-1]} {state}" if rest else f"{first} {state}")
    if len(runs) < 2 or len(layers) < _FEWEST_LAYERS:
        return ""
    return visible(f"in order: {first_few(runs, _RUNS_SHOWN, '; ')}")


def _layer_of(path: str) -> str:
    """Return a path up to its first number, so that ["h.7.mlp.bias"] lies in h.7."""
    dotted = re.sub(r'\["([\w./]+)"\]', r".\1", path).removeprefix(".")
    found = re.match(_UP_TO_A_NUMBER, dotted)
    return found[0] if found and '"' not in found[0] else dotted


def _matching_text(states: Mapping[str, str]) -> str:
    """Say how many leaves pass beside those that fail."""
    passing = [state for path, state in states.items() if path and state != "changed"]
    if not passing:
        return ""
    moved = passing.count("within tolerance")
    text = "the other leaf matches" if len(passing) == 1 else f"the other {len(passing):,} leaves match"
    return text + (f"; {moved:,} moved within tolerance" if moved else "")


def new_labels_text(failures: Sequence[Explained]) -> str:
    """If the golden lacks labels, as one does that an earlier release recorded, say which, and if the numbers match."""
    differences = [one.difference for one in failures]
    structural = [one for one in differences if isinstance(one, StructureDifference)]
    if not (gained := list(dict.fromkeys(label for one in structural for label in one.gained))):
        return ""
    if not all(isinstance(one, StructureDifference | TextDifference) for one in differences):
        numbers = "the numbers differ too"
    elif any(one.hides_numbers for one in structural):
        numbers = "not all of the numbers could be compared"
    else:
        numbers = "the numbers match"
    return visible(f"{numbers}; {failures[0].terms.the_old} lacks {first_few(gained, _LABELS_SHOWN)}")


def _error_lines(golden: Value, actual: Value, terms: Terms) -> Iterator[str]:
    """Describe the exception if only one of the two sides raised one."""
    for name, value, other in ((terms.the_old, golden, actual), (terms.the_new, actual, golden)):
        if value.leaves[0].kind == "error" != other.leaves[0].kind:
            texts = {leaf.path: leaf.text() for leaf in value.leaves if leaf.kind == "text"}
            yield f"{name} raised {visible(texts.get('type', ''))}: {quoted(texts.get('message', ''), 400)}"
