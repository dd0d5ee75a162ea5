"""A Finding sums up how one value differs from its golden. details.py describes its leaves."""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple, Self

from snapshot.compare.differences import ArrayDifference, Difference, StructureDifference
from snapshot.compare.explain import Explained, explain
from snapshot.compare.suspicious import Suspicion, suspicions
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.report.alike import likeness
from snapshot.report.details import Steps, by_step, diff_lines, failure_lines, layers_text
from snapshot.report.goldens import golden_record, provenance_lines, recorded_options_text
from snapshot.report.leaves import diagnosis_text, leaf_line, movement_line, place_of, suspicion_text
from snapshot.report.tolerances import ratio_text
from snapshot.store.listing import value_lines
from snapshot.store.model import Golden, Key, Place, Recorded
from snapshot.text import counted, cut, some, visible
from snapshot.values.describe import form_of
from snapshot.values.dtypes import FLOATS
from snapshot.values.tree import Value

Kind = Literal["changed", "removed", "added"]
KINDS: tuple[Kind, ...] = ("changed", "removed", "added")
Rank = tuple[bool, float, float, int, str, Key, str, str]
Markup = Callable[[str], str]  # How a format sets off a user's text.

_NO_PLACE, _NO_KEY = Place("", ""), Key("", "", "")
_PREVIEW_LINES, _WIDTH = 12, 500


class ChangedLeaf(NamedTuple):
    path: str
    kind: Kind
    passed: bool
    ratio: float  # The largest error as a multiple of its tolerance. It is infinite if no tolerance would allow it.
    max_error: float | None


class Finding:
    """How a value differs from its golden, or that only one of the two exists.

    Making one costs nothing. Each figure and each line is worked out from the arrays when it is first asked for, so
    they must still be readable. A finding that has to outlive them is detached.
    """

    def __init__(
        self,
        golden: Value | None,
        actual: Value | None,
        differences: Iterable[Difference] = (),
        *,
        place: Place = _NO_PLACE,
        key: Key = _NO_KEY,
        kind: Kind = "changed",
        setup: Sequence[str] = (),
        notes: Sequence[str] = (),
        not_updated: Sequence[str] = (),
    ) -> None:
        """`differences` come in the value's own order. A trace in a test may have them without an `actual`."""
        value = actual or golden
        assert value
        self.golden, self.actual = golden, actual
        self.place, self.key, self.kind = place, key, kind
        self.setup = setup  # What differs in how the two were made.
        self.notes = list(notes)  # What the change means for other hardware and other goldens.
        self.not_updated = not_updated  # Other hardware whose own golden for this key did not change.
        self._value = value
        self.differences = explain(differences)
        self.failures = [one for one in self.differences if not one.difference.passed]
        self.passed = not self.failures
        self.is_compared = bool(self.differences or (golden and actual))

    def detach(self, *, with_details: bool = False) -> Self:
        """Let go of the values, after working out what ranks the finding and sums it up.

        `details`, `hint` and `layers` cost far more, and are left empty without `with_details`.
        """
        _: object = self.record, self.form, self.shape, self.flags, self.leaves, self.share, self._summary
        if with_details:
            _ = self.details, self.hint, self.layers
        else:
            self.details, self.hint, self.layers = [], None, ""
        del self.golden, self.actual, self._value, self.differences, self.failures
        for name in ("largest", "steps"):  # These cached properties hold leaves.
            vars(self).pop(name, None)
        return self

    # Which golden it is.

    @cached_property
    def record(self) -> Mapping[str, str]:
        """The golden's fields in JSON."""
        return golden_record(self.place, Golden(self.key, self._value))

    @property
    def dtype(self) -> str:
        return self.record["dtype"]

    @property
    def digest(self) -> str:
        return self.record["digest"]

    @property
    def title(self) -> str:
        """A file that is compared on its own has no test and no name."""
        within = f"::{self.key.test} {self.key.name}" if self.key.test else ""
        return visible(f"{self.place.file}{within} [{self.dtype}]")

    @cached_property
    def form(self) -> str:
        return form_of(self._value.leaves[0])

    @cached_property
    def shape(self) -> str:
        """An array's shape, or the form of any other value."""
        root = self._value.leaves[0]
        return str(root.shape or "scalar") if root.is_numeric else self.form

    # Where the change began.

    @property
    def origin(self) -> Explained:
        """The first leaf that fails. In a trace, where a change grows from step to step, it is the first that moved."""
        return (self.differences if self.steps or self.passed else self.failures)[0]

    @cached_property
    def steps(self) -> Steps | None:
        """The differences by step, if both sides are traces."""
        return by_step(self.golden, self.actual, self.differences) if self.golden else None

    @property
    def first_step(self) -> str:
        return self.steps.first.name if self.steps else ""

    # How large it is.

    @cached_property
    def leaves(self) -> list[ChangedLeaf]:
        """Every leaf that differs, in the value's own order."""
        return list(map(_changed_leaf, self.differences))

    @cached_property
    def largest(self) -> Explained:
        return _largest(self.differences)

    @cached_property
    def ratio(self) -> float:
        """The largest error as a multiple of its tolerance."""
        return max((leaf.ratio for leaf in self.leaves if leaf.passed == self.passed), default=0.0)

    @cached_property
    def max_error(self) -> float | None:
        errors = (leaf.max_error for leaf in self.leaves if leaf.max_error is not None)
        return max(errors, default=0.0 if self.is_compared and not self.leaves else None)

    @cached_property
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

    @cached_property
    def flags(self) -> list[Suspicion]:
        return suspicions(self.golden, self.actual) if self.actual else []

    @cached_property
    def rank(self) -> Rank:
        """A sort key that puts suspicious findings first, and then the largest against their tolerance."""
        error = math.inf if self.max_error is None else self.max_error
        size = (-self.ratio, -error) if self.is_compared else (1.0, 0.0)
        file, hardware = self.place
        return not self.flags, *size, KINDS.index(self.kind), file, self.key, hardware, self.digest

    # What it looks like.

    @cached_property
    def likeness(self) -> Hashable:
        """It is equal for findings that began at the same leaf and changed in the same way, whatever their size."""
        if not self.differences:
            return None
        path = re.sub(r"^(<[^>@]*)@\w+", r"\1", self.origin.difference.path)  # A step's path may name its precision.
        leaves = self.failures or self.differences
        return path, likeness(leaves[0]), likeness(_leaf_for_hint(leaves))

    @cached_property
    def hint(self) -> tuple[str, str] | None:
        """What the change looks like, and in which leaf if that is not its origin."""
        if not self.differences:
            return None
        leaf = _leaf_for_hint(self.failures or self.differences)
        place = "" if leaf is self.origin else place_of(leaf.difference.path)
        if leaf.is_near_tie:
            return "a near tie, which noise can flip", place
        return (diagnosis_text(leaf.diagnosis), place) if leaf.diagnosis else None

    @property
    def is_noise(self) -> bool:
        """Whether the first leaf that fails looks like noise."""
        return bool(self.failures and self.failures[0].diagnosis and not self.failures[0].clue)

    # Its words.

    def size_text(self) -> str:
        """Return text like "50x tolerance". It is empty if there is nothing to compare with."""
        if self.passed:
            return "within tolerance" if self.is_compared else ""
        return ratio_text(self.ratio)

    def flags_text(self) -> str:
        return some([suspicion_text(flag) for flag in self.flags], "; ")

    def remarks(self) -> list[str]:
        """Return the hardware that the change leaves behind, and then the notes."""
        return [*[f"not updated on {some(self.not_updated)}"] * bool(self.not_updated), *map(visible, self.notes)]

    def hint_text(self, code: Markup = visible, text: Markup = visible) -> str:
        looks_like, place = self.hint or ("", "")
        return looks_like and f"looks like: {text(looks_like)}" + (f", at {code(place)}" if place else "")

    def summary_text(self, code: Markup = visible, text: Markup = visible, *, with_words: bool = True) -> str:
        """Say where the change began, and what else changed. `code` formats the places, and `text` other words."""
        place, position, words, largest = self._summary
        more = len(self.leaves[1:])
        where = ", ".join(filter(None, [place and code(place), position]))
        start = ": ".join(filter(None, [where and "first at " * bool(more) + where, text(words) * with_words]))
        summary = "; ".join(filter(None, [start, counted(more, "more difference") * bool(more)]))
        return summary + (f", the largest at {code(largest)}" if largest not in ("", place) else "")

    @cached_property
    def _summary(self) -> tuple[str, str, str, str]:
        """The origin's place, its position among the steps and its change, and the place of the largest change."""
        if not (self.golden and self.is_compared):
            return "", "", self.form, ""
        if not self.differences:
            same = self.golden.digest == self._value.digest
            return "", "", "the same value" if same else "differs only in what is not compared", ""
        place, largest = (place_of(one.difference.path) for one in (self.origin, self.largest))
        return place, self.steps.position if self.steps else "", movement_line(self.origin), largest

    @property
    def headline(self) -> str:
        """The first leaf that fails, or else the first that moved, in one line."""
        leaf = (self.failures or self.differences)[0]
        place = visible(place_of(leaf.difference.path))
        return f"{place}: {leaf_line(leaf)}" if place else leaf_line(leaf)

    def lines(self, inputs: Mapping[str, Value] | None = None, verbosity: int = 0) -> list[str]:
        """Describe the leaves that fail. `verbosity` is that of pytest."""
        assert self.golden
        return list(filter(None, failure_lines(self.golden, self.actual, self.differences, inputs or {}, verbosity)))

    @cached_property
    def details(self) -> list[str]:
        """Describe every difference, for a report. A value that has nothing to be compared with shows its start."""
        if self.golden and self.actual:
            # The line of a leaf has its name and its figures, so the summary adds only where to look among several.
            lead = self.summary_text(with_words=not self.differences) if len(self.leaves) != 1 or self.steps else ""
            lines = list(filter(None, [lead, *diff_lines(self.golden, self.actual, self.differences), *self.setup]))
        else:
            lines = list(islice(value_lines(self._value), _PREVIEW_LINES + 1))
            lines[_PREVIEW_LINES:] = ["... and more"] * (len(lines) > _PREVIEW_LINES)
        return [cut(visible(line), _WIDTH) for line in lines]

    @cached_property
    def layers(self) -> str:
        """The runs of changed and unchanged layers, if several leaves of a value differ."""
        return layers_text(self.golden, self.actual, self.differences) if self.golden and self.actual else ""


def compared(
    policy_of: Callable[[Recorded, Recorded], Policy],
    place: Place,
    old: Golden | None,
    new: Golden | None,
    *,
    owner: str | None = None,
    kind: Kind | None = None,
    notes: Sequence[str] = (),
    not_updated: Sequence[str] = (),
) -> Finding:
    """Compare two goldens under `policy_of(new, old)`. Pass `owner` if `old` belongs to other hardware."""
    golden = new or old
    assert golden
    differences: Sequence[Difference] = ()
    setup: list[str] = []
    if old and new:
        policy = policy_of(Recorded(place, new), Recorded(place._replace(hardware=owner or place.hardware), old))
        differences = compare(old.value, new.value, policy).differences
        setup += provenance_lines(old.provenance, new.provenance)
        if old.options != new.options:  # The change is measured with the new options.
            was, now = (recorded_options_text(side) or "none" for side in (old, new))
            setup.append(f"the test's options were {was}, now {now}")
    return Finding(
        old.value if old else None,
        new.value if new else None,
        differences,
        place=place,
        key=golden.key,
        kind=kind or kind_of(old, new),
        setup=setup,
        notes=notes,
        not_updated=not_updated,
    )


def kind_of(old: object | None, new: object | None) -> Kind:
    return "added" if old is None else "removed" if new is None else "changed"


def _changed_leaf(leaf: Explained) -> ChangedLeaf:
    difference = leaf.difference
    path, passed = difference.path, difference.passed
    if isinstance(difference, ArrayDifference):
        return ChangedLeaf(path, "changed", passed, leaf.measured.ratio, leaf.measured.max_error)
    kind: Kind = "changed"
    if isinstance(difference, StructureDifference) and not difference.after:
        kind = kind_of(difference.golden, difference.actual)
    return ChangedLeaf(path, kind, passed, 1.0 if passed else math.inf, None)


def _largest(leaves: Sequence[Explained]) -> Explained:
    return max(leaves, key=lambda leaf: (not leaf.difference.passed, _changed_leaf(leaf).ratio))


def _leaf_for_hint(leaves: Sequence[Explained]) -> Explained:
    """Return the first leaf if its diagnosis is specific, and else the largest, so that noise hides nothing worse."""
    clue = leaves[0].clue
    return leaves[0] if clue and clue.kind != "rounded" else _largest(leaves)
