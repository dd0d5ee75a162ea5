"""Draw a series as lines over its index, and a trace or a stack of layers as one bar for each step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from snapshot.compare.differences import ArrayDifference
from snapshot.compare.explain import departure_of
from snapshot.report.arrays import index_text
from snapshot.report.finding import ChangedLeaf
from snapshot.report.leaves import place_of
from snapshot.report.page.plotting import Axis, Subject, Tick
from snapshot.text import cut, visible
from snapshot.values.paths import label_in
from snapshot.values.steps import is_trace, step_of, steps_of
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf, Value, in_own_order

_POINTS = 240  # A longer series is drawn by the least and the greatest of each stretch, so that no spike is lost.
_FEWEST_LAYERS = 4
_BARS = 300  # With more steps than this, a bar shows the worst of several.
_LABEL_ROOM = 110  # How many characters fit below the bars on a wide screen.


@dataclass(frozen=True)
class Series:
    """Its paths are for SVG, in a box of 1000 by 100."""

    place: str
    length: int
    lines: dict[str, str]
    across: list[Tick]
    up: list[Tick]
    is_log: bool
    is_banded: bool  # Whether each point stands for a stretch, so that a line is the outline of a band.
    not_finite: str  # Marks where a side is NaN or infinite.
    difference: str  # It is empty if there is only one side, or no finite difference.
    difference_up: list[Tick]
    departure: Tick | None


def series_figure(subject: Subject) -> Series:
    length = subject.leaf.length
    count = min(length, _POINTS)
    low, high = np.full((2, 3, count), np.nan)  # The rows are the sides, and then their difference.
    broken = np.zeros(count, bool)
    for positions, sides, judged in subject.blocks():
        points = positions * count // length
        starts = np.flatnonzero(np.diff(points, prepend=-1))
        at = points[starts]
        broken[points[~np.isfinite(sides).all(axis=0)]] = True
        if judged:
            sides.append(sides[1] - sides[0])
        rows = np.where(np.isfinite(sides), sides, np.nan)
        low[: len(rows), at] = np.fmin(low[: len(rows), at], np.fmin.reduceat(rows, starts, axis=1))
        high[: len(rows), at] = np.fmax(high[: len(rows), at], np.fmax.reduceat(rows, starts, axis=1))
    x, is_banded = np.linspace(0, 1000, count).round().astype(int), count < length
    up = Axis.around(np.concatenate([low[:2], high[:2]]), may_be_log=True)
    below = Axis.around(np.concatenate([low[2], high[2], [0]]))
    return Series(
        subject.place,
        length,
        lines={name: _line(x, up, low[row], high[row], is_banded) for row, name in enumerate(subject.sides)},
        across=[tick for tick in Axis(0, length - 1).ticks(6) if "." not in tick.label or "e" in tick.label],
        up=up.ticks(4),
        is_log=up.is_log,
        is_banded=is_banded,
        not_finite="".join(f"M{at} 0v100" for at in x[broken].tolist()),
        difference=_line(x, below, low[2], high[2], is_banded) if below.low < below.high else "",
        difference_up=below.ticks(3),
        departure=_departure(subject.difference) if subject.difference else None,
    )


def _departure(difference: ArrayDifference) -> Tick | None:
    if not (index := departure_of(difference)):
        return None
    label = cut(visible(f"departs at {index_text(difference, index)}"), 44)
    return Tick(round(100 * index / (difference.golden.length - 1), 2), label)


def _points(x: Array, y: Array) -> list[str]:
    return [f"{a} {b:.1f}" for a, b in zip(x.tolist(), y.tolist(), strict=True)]


def _line(x: Array, axis: Axis, low: Array, high: Array, is_banded: bool) -> str:
    """Return a path with a gap wherever there is no finite number. A point between two gaps shows as a dot."""
    top, bottom = 100 - axis.percent(high), 100 - axis.percent(low)
    present = np.flatnonzero(~np.isnan(top))
    path = ""
    for run in np.split(present, np.flatnonzero(np.diff(present) > 1) + 1) if present.size else []:
        back = _points(x[run[::-1]], bottom[run[::-1]]) if is_banded else []
        path += f"M{' '.join([*_points(x[run], top[run]), *back])}h0"
    return path


@dataclass(frozen=True)
class Steps:
    """Its paths are for SVG, in a box that is 100 high and has a unit of width for each bar."""

    caption: str
    count: int
    bars: dict[str, str]  # By state, such as "identical" or "outside". The legend in figures.html lists them.
    across: list[Tick]
    up: list[Tick]
    bound: float  # The height of the tolerance, in percent.
    origin: Tick | None


class _Bar(NamedTuple):
    name: str
    state: str
    height: float


def _layers(value: Value) -> dict[str, Sequence[Leaf]]:
    """Return the steps of a trace or the arrays of a stack by their names, or nothing for any other value."""
    if is_trace(value):
        return {one.step.title: one.leaves for one in steps_of(value) if any(leaf.length for leaf in one.leaves)}
    if value.leaves[0].kind not in ("mapping", "ordered", "sequence"):
        return {}
    arrays = [leaf for leaf in in_own_order(value.leaves) if leaf.is_numeric and not label_in(leaf.path)]
    is_stack = sum(leaf.length > 1 for leaf in arrays) >= _FEWEST_LAYERS
    return {place_of(leaf.path): [leaf] for leaf in arrays} if is_stack else {}


def errors_figure(golden: Value, actual: Value, changed: Sequence[ChangedLeaf], origin: str) -> Steps | None:
    """Draw each step's error as a multiple of its tolerance. `origin` is the path where the change began."""

    def name_of(path: str) -> str:
        return step.title if (step := step_of(path)) else place_of(path)

    worst = {name_of(leaf.path): leaf for leaf in sorted(changed, key=lambda leaf: (not leaf.passed, leaf.ratio))}
    layers = _layers(golden)
    digests = {leaf.path: leaf.digest for leaf in actual.leaves}

    def bar_of(name: str, leaves: Sequence[Leaf]) -> _Bar:
        if name in worst:
            leaf = worst[name]
            return _Bar(name, "other" if leaf.ratio == math.inf else "within" if leaf.passed else "outside", leaf.ratio)
        if not is_trace(golden) and leaves[0].path not in digests:  # It is gone.
            return _Bar(name, "other", math.inf)
        is_same = all(digests.get(leaf.path, leaf.digest) == leaf.digest for leaf in leaves)
        return _Bar(name, "identical" if is_same else "ignored", 0.0)

    bars = [bar_of(name, leaves) for name, leaves in layers.items()]
    moved = sum(bar.state != "identical" for bar in bars)
    if len(bars) < 2 or not moved:
        return None
    sizes = [bar.height for bar in bars if 0 < bar.height < math.inf]
    axis = Axis(max(min([*sizes, 1]) / 10, 1e-6), min(max([*sizes, 1]) * 3, 9e14), is_log=True)
    up = [tick._replace(label=f"{tick.label}x") for tick in axis.ticks(6)]
    caption = "error by step, in the order of the run"
    if not is_trace(golden):
        caption = f"error by array, in order: {moved:,} of {len(bars):,} changed"
    marker = None
    if (name := name_of(origin)) in layers:
        marker = Tick(round(100 * (list(layers).index(name) + 0.5) / len(bars), 2), f"first: {cut(visible(name), 36)}")
    bound = round(float(axis.percent(np.ones(1))[0]), 1)
    return Steps(caption, min(len(bars), _BARS), *_drawn(bars, axis), up, bound, marker)


def _drawn(bars: Sequence[_Bar], axis: Axis) -> tuple[dict[str, str], list[Tick]]:
    """Return the path of each state, and the names that fit below the bars."""
    count = min(len(bars), _BARS)
    stretches = (bars[at * len(bars) // count : (at + 1) * len(bars) // count] for at in range(count))
    shown = [max(stretch, key=lambda bar: (bar.height, bar.state != "identical")) for stretch in stretches]
    heights = axis.percent(np.array([bar.height for bar in shown])).clip(2).tolist()
    paths: dict[str, str] = {}
    for at, (bar, height) in enumerate(zip(shown, heights, strict=True)):
        paths[bar.state] = paths.get(bar.state, "") + f"M{at}.14 100v-{height:.1f}h.72V100z"
    names = [cut(visible(bar.name), 24) for bar in shown]
    fitting = max(2, _LABEL_ROOM // (max(map(len, names)) + 2))
    return paths, [Tick(round(100 * (at + 0.5) / count, 2), names[at]) for at in range(0, count, -(-count // fitting))]
