"""Say where a value's change began, and how large it is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from snapshot.compare.differences import ArrayDifference, StructureDifference
from snapshot.compare.explain import Explained
from snapshot.compare.spread import origin_of
from snapshot.report.arrays import elements_text
from snapshot.report.leaves import leaf_lines
from snapshot.report.places import box_text, index_text
from snapshot.text import counted
from snapshot.values.describe import element_text
from snapshot.values.dtypes import FLOATS
from snapshot.values.paths import plain_path
from snapshot.values.steps import is_trace, split_step, step_of, steps_of
from snapshot.values.tree import Value

Kind = Literal["changed", "removed", "added"]


class ChangedLeaf(NamedTuple):
    path: str
    kind: Kind
    passed: bool
    ratio: float  # The largest error as a multiple of its tolerance. It is infinite if no tolerance would allow it.
    max_error: float | None


@dataclass(frozen=True)
class Weight:
    """How far a value moved. `place` and `summary` describe the leaf where the change began."""

    passed: bool
    ratio: float
    max_error: float | None
    place: str
    summary: str
    share: float | None = None  # The worst error as a share of its element's size.
    position: str = ""  # Like "step 5 of 9".
    landmarks: tuple[tuple[str, str], ...] = ()  # Other leaves worth naming, like ("the largest", "h.11").
    leaves: tuple[ChangedLeaf, ...] = ()  # In the value's own order.
    is_located: bool = False  # Whether the summary says where in its leaf the change lies.


def kind_of_change(old: object | None, new: object | None) -> Kind:
    return "added" if old is None else "removed" if new is None else "changed"


def place_of(path: str) -> str:
    """Return a leaf's path as people think of it, with a step under its name."""
    step, inner = split_step(plain_path(path))
    return inner if step is None else step.title + ("." if inner[:1] not in ("", "[") else "") + inner


def largest_of(differences: Sequence[Explained]) -> Explained:
    return max(differences, key=lambda one: (not one.difference.passed, changed_leaf(one).ratio))


def changed_leaf(shown: Explained) -> ChangedLeaf:
    difference = shown.difference
    path, passed = difference.path, difference.passed
    if isinstance(difference, ArrayDifference):
        return ChangedLeaf(path, "changed", passed, shown.measured.ratio, shown.measured.max_error)
    kind: Kind = "changed"
    if isinstance(difference, StructureDifference) and not difference.after:
        kind = kind_of_change(difference.golden, difference.actual)
    return ChangedLeaf(path, kind, passed, 1.0 if passed else math.inf, None)


def weight_of(golden: Value, actual: Value, differences: Sequence[Explained]) -> Weight:
    if not differences:
        same = golden.digest == actual.digest
        return Weight(True, 0.0, 0.0, "", "the same value" if same else "differs only in what is not compared")
    leaves = tuple(map(changed_leaf, differences))
    origin, largest = origin_of(golden, differences), largest_of(differences)
    first_outside = next((one for one in differences if not one.difference.passed), origin)
    # A text or a shape that must be equal has no size.
    superlative = "the largest" if changed_leaf(largest).ratio < math.inf else "the worst"
    named = {largest.difference.path: superlative, first_outside.difference.path: "the first outside tolerance"}
    named.pop(origin.difference.path, None)
    summary, is_located = _summary(origin)
    return Weight(
        largest.difference.passed,
        changed_leaf(largest).ratio,
        max((leaf.max_error for leaf in leaves if leaf.max_error is not None), default=None),
        place_of(origin.difference.path),
        summary,
        _share(largest),
        _position(golden, origin.difference.path),
        tuple((words, place_of(path)) for path, words in reversed(named.items())),
        leaves,
        is_located,
    )


def _position(golden: Value, path: str) -> str:
    steps = [one.step for one in steps_of(golden)[:-1]] if is_trace(golden) else []
    step = step_of(path)
    return f"step {steps.index(step) + 1:,} of {len(steps):,}" if step and step in steps else ""


def _share(shown: Explained) -> float | None:
    if not isinstance(shown.difference, ArrayDifference) or shown.difference.golden.kind not in FLOATS:
        return None
    golden, worst = shown.difference.golden, shown.measured.worst
    if not worst or worst[0].error is None:
        return None
    size = max(abs(complex(worst[0].golden).real), golden.statistics.scale if golden.statistics else 0.0)
    return worst[0].error / size if size else None


def _summary(shown: Explained) -> tuple[str, bool]:
    """Return one leaf's change in a line, and whether that says where in the leaf it lies."""
    difference = shown.difference
    if not isinstance(difference, ArrayDifference):
        return next(leaf_lines(shown, {})), False
    measured, leaf = shown.measured, difference.golden
    if not leaf.shape and leaf.is_numeric and measured.worst:
        was, now = (element_text(leaf.kind, side) for side in (measured.worst[0].golden, measured.worst[0].actual))
        return f"moved from {was} to {now}", False
    amount = "" if measured.max_error is None else f" by up to {measured.max_error:.3g}"
    if measured.not_finite:
        amount += f", {measured.not_finite:,} to or from NaN or infinity"
    if pixels := shown.pixels:
        share = f"{pixels.changed:,} of {counted(pixels.total, 'pixel')}"
        return f"{share} changed{amount}, {box_text(difference, pixels)}", True
    verb = "moved" if leaf.is_numeric else "changed"
    moved = f"{elements_text(measured.differing, leaf)} {verb}{amount}"
    if is_ordered(difference) and measured.differing > 1 and (index := shown.departure and shown.departure.position):
        return f"departs at {index_text(difference, index)}; {moved}", True
    return moved, False


def is_ordered(difference: ArrayDifference) -> bool:
    """Return whether a leaf's index is that of the user's array, which it is not for a sparse array's entries."""
    return not (difference.labels and difference.labels[0].is_sparse)
