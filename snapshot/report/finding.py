"""A Finding works out how one value differs from its golden. details.py describes its leaves."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple

from snapshot.compare.differences import ArrayDifference, Difference, StructureDifference
from snapshot.compare.explain import OF_A_CHECK, Explained, Terms, explain
from snapshot.report.alike import Likeness, likeness, too_many_to_examine
from snapshot.report.details import Steps, by_step, diff_lines, failure_lines, layer_runs_text
from snapshot.report.leaves import diagnosis_text, leaf_line, movement_line, place_of
from snapshot.store.listing import value_lines
from snapshot.text import counted, visible
from snapshot.values.describe import form_of
from snapshot.values.dtypes import FLOATS
from snapshot.values.tree import Value

Kind = Literal["changed", "removed", "added"]
Markup = Callable[[str], str]  # How a format sets off a user's text.

_PREVIEW_LINES = 12


class ChangedLeaf(NamedTuple):
    path: str
    kind: Kind
    passed: bool
    ratio: float  # The largest error as a multiple of its tolerance. It is infinite if no tolerance would allow it.
    max_error: float | None


class Summary(NamedTuple):
    """Where a change began, and what else changed."""

    words: str  # How the first leaf changed.
    place: str = ""
    position: str = ""  # Among the steps of a trace.
    more: int = 0  # How many other leaves differ.
    largest: str = ""  # The place of the largest change.
    cause: tuple[str, str] = ("", "")  # A nearer place in a trace, after the words that lead to it.

    def text(self, code: Markup = visible, text: Markup = visible) -> str:
        """`code` formats the places, and `text` other words."""
        lead, cause = self.cause
        places = [self.place and code(self.place), self.position, cause and f"{lead} {code(cause)}"]
        where = ", ".join(filter(None, places))
        said = ": ".join(filter(None, [f"first at {where}" if where and self.more else where, text(self.words)]))
        if self.more:
            said += f"{said and '; '}{counted(self.more, 'more difference')}"
        return said + (f", the largest at {code(self.largest)}" if self.largest not in ("", self.place) else "")


class Finding:
    """How a value differs from its golden, or that only one of the two exists.

    Making one costs nothing. Each figure and each line is worked out from the arrays when it is first asked for, so
    they must still be readable.
    """

    def __init__(
        self,
        golden: Value | None,
        actual: Value | None,
        differences: Iterable[Difference] = (),
        terms: Terms = OF_A_CHECK,
    ) -> None:
        """`differences` come in the value's own order. A trace in a test may have them without an `actual`."""
        value = actual or golden
        assert value
        self.golden, self.actual, self.value, self.terms = golden, actual, value, terms
        self.differences = explain(differences, terms)
        self.failures = [one for one in self.differences if not one.difference.passed]

    # Where the change began.

    @property
    def origin(self) -> Explained:
        """The first leaf that fails. In a trace, where a change grows from step to step, it is the first that moved."""
        return (self.differences if self.steps or not self.failures else self.failures)[0]

    @cached_property
    def steps(self) -> Steps | None:
        """The differences by step, if both sides are traces."""
        return by_step(self.golden, self.actual, self.differences) if self.golden else None

    # How large it is.

    @cached_property
    def leaves(self) -> list[ChangedLeaf]:
        """Every leaf that differs, in the value's own order."""
        unexamined = too_many_to_examine(self.differences)
        return [_changed_leaf(one, is_examined=one not in unexamined) for one in self.differences]

    @cached_property
    def largest(self) -> Explained:
        sizes = [(not leaf.passed, leaf.ratio) for leaf in self.leaves]
        return self.differences[sizes.index(max(sizes))]

    @property
    def share(self) -> float | None:
        """The worst error as a share of its element's size."""
        difference = self.largest.difference if self.differences else None
        if not isinstance(difference, ArrayDifference) or difference.golden.kind not in FLOATS:
            return None
        statistics, worst = difference.golden.statistics, self.largest.measured.worst
        if not worst or worst[0].error is None:
            return None
        size = max(abs(complex(worst[0].golden).real), statistics.scale if statistics else 0.0)
        return worst[0].error / size if size else None

    # What it looks like.

    @property
    def _first(self) -> Explained:
        """The first leaf that fails, or else the first that moved."""
        return (self.failures or self.differences)[0]

    @property
    def _telling(self) -> Explained:
        """The first leaf if it shows something specific, or else the largest, so that noise hides nothing worse."""
        first = self._first.specific_diagnosis
        return self._first if first and first.kind != "rounded" else self.largest

    @cached_property
    def likeness(self) -> Likeness:
        """Findings are alike if they began at the same leaf, the same leaves fail, and those changed alike."""
        if not self.differences:
            return Likeness(None)
        origin = re.sub(r"^(<[^>@]*)@\w+", r"\1", self.origin.difference.path)  # A step's path may name its precision.
        # The number of layers or items may differ from case to case.
        failing = frozenset(re.sub(r"\d+", "", place_of(one.difference.path)) for one in self.failures)
        first, largest = likeness(self._first), likeness(self.largest)
        amounts = *first.amounts, *largest.amounts, len(self.failures)
        return Likeness((origin, failing, first.way, largest.way), amounts, largest.size, self._telling.diagnosis)

    @property
    def diagnosis(self) -> tuple[str, str] | None:
        """What the change looks like, and in which leaf if that is not its origin."""
        if not self.differences:
            return None
        leaf = self._telling
        place = "" if leaf is self.origin else place_of(leaf.difference.path)
        if leaf.is_near_tie:
            return "a near tie, which noise can flip", place
        return (diagnosis_text(leaf.diagnosis), place) if leaf.diagnosis else None

    @property
    def is_noise(self) -> bool:
        """Whether the first leaf that fails looks like noise."""
        return bool(self.failures and self._first.diagnosis and not self._first.specific_diagnosis)

    # Its words.

    @cached_property
    def summary(self) -> Summary:
        if self.differences:
            place, largest = (place_of(one.difference.path) for one in (self.origin, self.largest))
            position = self.steps.position if self.steps else ""
            cause = self.steps.cause if self.steps else ("", "")
            return Summary(movement_line(self.origin), place, position, len(self.differences) - 1, largest, cause)
        if self.golden and self.actual:
            same = self.golden.digest == self.actual.digest
            return Summary("the same value" if same else "differs only in what is not compared")
        return Summary(form_of(self.value.leaves[0]))

    @property
    def headline(self) -> str:
        place = visible(place_of(self._first.difference.path))
        return f"{place}: {leaf_line(self._first)}" if place else leaf_line(self._first)

    def lines(self, inputs: Mapping[str, Value] | None = None, verbosity: int = 0) -> list[str]:
        """Describe the leaves that fail. `verbosity` is that of pytest."""
        assert self.golden
        return list(filter(None, failure_lines(self.golden, self.actual, self.differences, inputs or {}, verbosity)))

    def details(self) -> list[str]:
        """Describe every difference, for a report. A value that has nothing to be compared with shows its start."""
        if not (self.golden and self.actual):
            lines = list(islice(value_lines(self.value), _PREVIEW_LINES + 1))
            return lines[:_PREVIEW_LINES] + ["... and more"] * (len(lines) > _PREVIEW_LINES)
        if not self.differences:
            return [self.summary.text()]
        # The line of a leaf has its name and its figures, so the summary adds only where to look among several.
        lead = self.summary._replace(words="", cause=("", "")).text() if self.summary.more or self.steps else ""
        return list(filter(None, [lead, *diff_lines(self.golden, self.actual, self.differences)]))

    def layer_runs(self) -> str:
        """Name the runs of changed and unchanged layers, if several leaves of a value differ."""
        return layer_runs_text(self.golden, self.actual, self.differences) if self.golden and self.actual else ""


def kind_of(old: object | None, new: object | None) -> Kind:
    return "added" if old is None else "removed" if new is None else "changed"


def _changed_leaf(leaf: Explained, *, is_examined: bool) -> ChangedLeaf:
    difference = leaf.difference
    size = (leaf.measured.ratio, leaf.measured.max_error) if is_examined and leaf.is_array else leaf.rough_size
    kind: Kind = "changed"
    if isinstance(difference, StructureDifference) and not difference.after:
        kind = kind_of(difference.golden, difference.actual)
    return ChangedLeaf(difference.path, kind, difference.passed, *size)
