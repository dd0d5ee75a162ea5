"""Describe how one golden changed and by how much, so that changes can be ranked for review."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from snapshot.compare.differences import ArrayDifference
from snapshot.compare.explain import Explained, explain
from snapshot.compare.suspicious import Suspicion, suspicions
from snapshot.compare.verdict import compare
from snapshot.inventory.wording import golden_record
from snapshot.project import Project
from snapshot.report.differences import leaf_lines
from snapshot.review.figures import Figure
from snapshot.store.model import Golden, Key, Place, Recorded
from snapshot.text import counted
from snapshot.values.describe import form_of
from snapshot.values.steps import is_trace

Kind = Literal["changed", "removed", "added"]
KINDS: tuple[Kind, ...] = ("changed", "removed", "added")


@dataclass(frozen=True)
class Weight:
    """How far a value moved. `path` and `summary` describe the leaf that moved most."""

    passed: bool
    ratio: float  # The largest error as a multiple of its tolerance. It is infinite if no tolerance would allow it.
    max_error: float | None
    path: str
    summary: str


@dataclass(frozen=True)
class Details:
    lines: tuple[str, ...]
    looks_like: str
    figures: tuple[Figure, ...] = ()


@dataclass(frozen=True)
class Change:
    """One golden's change. It is plain data, so it stays valid after its stores are closed."""

    kind: Kind
    place: Place
    key: Key
    dtype: str
    record: Mapping[str, object]  # The golden's fields in the JSON report.
    digest: str
    form: str
    weight: Weight | None  # None if there is nothing to compare with.
    flags: tuple[Suspicion, ...]
    not_updated: tuple[str, ...] = ()  # Other hardware whose own golden for this key did not change.
    notes: tuple[str, ...] = ()
    details: Details | None = None


@dataclass(frozen=True)
class Comparison:
    """A change with its old and new goldens, which can be read only until the next comparison is produced."""

    change: Change
    old: Golden | None
    new: Golden | None
    differences: tuple[Explained, ...]  # The largest comes first.


def compared(
    project: Project,
    kind: Kind,
    place: Place,
    old: Golden | None,
    new: Golden | None,
    *,
    owner: str | None = None,
    node: str | None = None,
    not_updated: tuple[str, ...] = (),
    notes: tuple[str, ...] = (),
) -> Comparison:
    """Compare two goldens. Pass `owner` if `old` belongs to other hardware than that of `place`."""
    golden = new or old
    assert golden
    weighed: list[tuple[Weight, Explained]] = []
    weight = None
    if old and new:
        old_place = place._replace(hardware=owner or place.hardware)
        policy = project.recorded_policy(Recorded(place, new), Recorded(old_place, old), node)
        weighed = [(_weigh(one), one) for one in explain(compare(old.value, new.value, policy).differences)]
        if not is_trace(old.value):  # In a free run a change spreads and grows, so there the first one leads.
            weighed.sort(key=lambda pair: (pair[0].passed, -pair[0].ratio))
        weight = _combined_weight([weight for weight, _ in weighed], same=old.value.digest == new.value.digest)
    flags = tuple(suspicions(old.value if old else None, new.value)) if new else ()
    record, form = golden_record(place, golden), form_of(golden.value.leaves[0])
    change = Change(
        kind, place, golden.key, golden.dtype, record, golden.value.digest, form, weight, flags, not_updated, notes
    )
    return Comparison(change, old, new, tuple(difference for _, difference in weighed))


Rank = tuple[bool, float, float, int, str, Key, str, str]


def rank(change: Change) -> Rank:
    """Return a sort key that puts suspicious changes first, then the largest relative to their tolerance."""
    ratio, error = (change.weight.ratio, change.weight.max_error) if change.weight else (-1.0, 0.0)
    size = -ratio, -math.inf if error is None else -error
    file, hardware = change.place
    return not change.flags, *size, KINDS.index(change.kind), file, change.key, hardware, change.digest


def _weigh(shown: Explained) -> Weight:
    difference = shown.difference
    if not isinstance(difference, ArrayDifference):
        summary = next(leaf_lines(shown, {}))
        return Weight(difference.passed, 1.0 if difference.passed else math.inf, None, difference.path, summary)
    measured = shown.measured
    summary = f"{measured.differing:,} of {counted(measured.total, 'element')} moved"
    if measured.max_error is not None:
        summary += f" by up to {measured.max_error:.3g}"
    if measured.not_finite:
        summary += f", {measured.not_finite:,} to or from NaN or infinity"
    return Weight(difference.passed, measured.ratio, measured.max_error, difference.path, summary)


def _combined_weight(weights: list[Weight], *, same: bool) -> Weight:
    if not weights:
        return Weight(True, 0.0, 0.0, "", "the same value" if same else "differs only in what is not compared")
    leading, more = weights[0], len(weights) - 1
    passed = all(weight.passed for weight in weights)
    return Weight(
        passed,
        max(weight.ratio for weight in weights if weight.passed == passed),
        max((weight.max_error for weight in weights if weight.max_error is not None), default=None),
        leading.path,
        leading.summary + (f"; {counted(more, 'more difference')}" if more else ""),
    )
