"""Say where a value's change began, how large it is, and what it looks like."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from snapshot.compare.differences import ArrayDifference, Divergence, StructureDifference
from snapshot.compare.explain import Explained
from snapshot.compare.shapes import Pixels, changed_pixels, first_departure, picture_of
from snapshot.report.diagnosis import diagnosis_text
from snapshot.report.differences import leaf_lines
from snapshot.text import counted
from snapshot.values.describe import element_text
from snapshot.values.dtypes import FLOATS
from snapshot.values.nodes import in_own_order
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


def place_of(path: str) -> str:
    """Return a leaf's path as people think of it, with a step under its name."""
    step, inner = split_step(plain_path(path))
    return inner if step is None else step.title + ("." if inner[:1] not in ("", "[") else "") + inner


def origin_of(golden: Value, differences: Sequence[Explained]) -> Explained:
    """Return the difference where the change began, given all in the value's own order.

    That is the first one outside its tolerance. But a change grows on its way through a model, so in a trace, and
    after floats that are identical, it is the very first.
    """
    first = differences[0]
    if is_trace(golden) or not first.difference.passed:
        return first
    floats = (leaf.path for leaf in in_own_order(golden.leaves) if leaf.kind in FLOATS)
    if next(floats, first.difference.path) != first.difference.path:
        return first
    return next((one for one in differences if not one.difference.passed), first)


def largest_of(differences: Sequence[Explained]) -> Explained:
    return max(differences, key=lambda one: (not one.difference.passed, changed_leaf(one).ratio))


def changed_leaf(shown: Explained) -> ChangedLeaf:
    difference = shown.difference
    path, passed = difference.path, difference.passed
    if isinstance(difference, ArrayDifference):
        return ChangedLeaf(path, "changed", passed, shown.measured.ratio, shown.measured.max_error)
    kind: Kind = "changed"
    if isinstance(difference, StructureDifference) and not difference.after:
        kind = "added" if not difference.golden else "removed" if not difference.actual else "changed"
    return ChangedLeaf(path, kind, passed, 1.0 if passed else math.inf, None)


def weight_of(golden: Value, actual: Value, differences: Sequence[Explained]) -> Weight:
    if not differences:
        same = golden.digest == actual.digest
        return Weight(True, 0.0, 0.0, "", "the same value" if same else "differs only in what is not compared")
    leaves = tuple(map(changed_leaf, differences))
    origin, largest = origin_of(golden, differences), largest_of(differences)
    first_outside = next((one for one in differences if not one.difference.passed), origin)
    named = {largest.difference.path: "the largest", first_outside.difference.path: "the first outside tolerance"}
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


def hinted(golden: Value, differences: Sequence[Explained]) -> Explained:
    """Return the difference whose hint stands for the whole change.

    It is the origin's if that is specific. Otherwise it is the largest's, so that noise in one leaf cannot make
    another look harmless.
    """
    origin = origin_of(golden, differences)
    is_specific = origin.diagnosis and origin.diagnosis.kind not in ("noise", "rounded")
    return origin if is_specific else largest_of(differences)


def hint_text(shown: Explained) -> str:
    difference, diagnosis = shown.difference, shown.diagnosis
    if isinstance(difference, Divergence):
        return "a near tie, which noise can flip" if difference.is_near_tie and not difference.moved_before else ""
    if not diagnosis:
        return ""
    # These hints speak of an array's rows and columns, which are not those of a picture.
    is_misleading = diagnosis.region or diagnosis.kind == "permuted"
    if is_misleading and isinstance(difference, ArrayDifference) and picture_of(difference.golden):
        return ""
    return diagnosis_text(diagnosis)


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
    if pixels := changed_pixels(difference):
        share = f"{pixels.changed:,} of {counted(pixels.total, 'pixel')}"
        return f"{share} changed{amount}, {_where(pixels, difference)}", True
    moved = f"{measured.differing:,} of {counted(measured.total, 'element')} moved{amount}"
    if is_ordered(difference) and measured.differing > 1 and (index := first_departure(difference)):
        return f"departs at {index_text(difference, index)}; {moved}", True
    return moved, False


def index_text(difference: ArrayDifference, index: int) -> str:
    """Return a position in a series, like "index 24" or "index 24 (epoch 3)"."""
    position = tuple(index if size > 1 else 0 for size in difference.golden.shape)
    named = difference.labels[0].at(position) if difference.labels else {}
    labels = ", ".join(f"{name} {text}" for name, text in named.items() if text.lstrip("#") != str(index))
    return f"index {index:,}" + (f" ({labels})" if labels else "")


def is_ordered(difference: ArrayDifference) -> bool:
    """Return whether a leaf's index is that of the user's array, which it is not for a sparse array's entries."""
    return not (difference.labels and difference.labels[0].is_sparse)


def _where(pixels: Pixels, difference: ArrayDifference) -> str:
    def span(noun: str, ends: tuple[int, int]) -> str:
        return f"{noun} {ends[0]}" if ends[0] == ends[1] else f"{noun}s {ends[0]} to {ends[1]}"

    picture = picture_of(difference.golden)
    assert picture
    parts = [f"in {span('row', pixels.rows)} and {span('column', pixels.columns)}"]
    if picture.batch > 1:
        parts[0] += f" of {len(pixels.pictures):,} of the {picture.batch:,} pictures"
    if len(pixels.channels) < picture.channels:
        *rest, last = pixels.channels
        parts.append(f"in the {', '.join(rest)} and {last} channels" if rest else f"in the {last} channel")
    elif picture.channels > 1:
        parts.append("in all channels")
    return ", ".join(parts)
