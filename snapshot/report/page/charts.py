"""Draw a series as lines over its index, and a trace or a stack of layers as one bar for each step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from snapshot.compare.shapes import departure_of
from snapshot.report.arrays import index_text
from snapshot.report.finding import ChangedLeaf
from snapshot.report.leaves import place_of
from snapshot.report.page.plotting import Axis, Subject, Tick, labels_for, shares
from snapshot.report.tolerances import times_text
from snapshot.text import cut, visible
from snapshot.values.paths import label_in
from snapshot.values.statistics import statistics_of
from snapshot.values.steps import is_trace, step_of, steps_of
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf, Value, in_own_order

_POINTS = 240  # A longer series is drawn by the least and the greatest of each stretch, so that no spike is lost.


@dataclass(frozen=True)
class Series:
    """Its paths are for SVG, in a box of 1000 by 100."""

    place: str
    shape: tuple[int, ...]
    lines: dict[str, str]
    across: list[Tick]
    up: list[Tick]
    is_log: bool
    is_banded: bool  # Whether each point stands for a stretch, so that a line is the outline of a band.
    not_finite: str  # Marks where a side is NaN or infinite.
    readout: list[str]  # One text for each point, from left to right.
    difference: str = ""
    allowed: str = ""  # The outline of the tolerance around the difference.
    difference_up: tuple[Tick, ...] = ()
    departure: Tick | None = None


def series_figure(subject: Subject) -> Series:
    length = subject.leaf.length
    count = min(length, _POINTS)
    # The rows are the sides, then their difference and its bound.
    low, high = np.full((2, 4, count), np.nan)
    broken = np.zeros(count, bool)
    for positions, sides, judged in subject.blocks():
        points = positions * count // length
        starts = np.flatnonzero(np.diff(points, prepend=-1))
        at = points[starts]
        broken[points[~np.isfinite(sides).all(axis=0)]] = True
        if subject.difference and judged:
            tolerance = subject.difference.tolerance.typical
            bound = tolerance.atol + tolerance.rtol * np.abs(sides[0])
            bound[judged.at] = np.fmin(bound[judged.at], np.nan if judged.bound is None else judged.bound)
            sides += sides[1] - sides[0], bound
        rows = np.where(np.isfinite(sides), sides, np.nan)
        low[: len(rows), at] = np.fmin(low[: len(rows), at], np.fmin.reduceat(rows, starts, axis=1))
        high[: len(rows), at] = np.fmax(high[: len(rows), at], np.fmax.reduceat(rows, starts, axis=1))
    x = np.linspace(0, 1000, count).round().astype(int)
    up = Axis.around(np.concatenate([low[:2], high[:2]]), may_be_log=True)
    across = [tick for tick in Axis(0, length - 1).ticks(6) if "." not in tick.label or "e" in tick.label]
    lines = {name: _line(x, up, low[row], high[row], count < length) for row, name in enumerate(subject.sides)}
    marks = "".join(f"M{at} 0v100" for at in x[broken].tolist())
    shared = subject.place, subject.leaf.shape, lines, across, up.ticks(4), up.is_log, count < length, marks
    readout = _readout(subject, low, high)
    if not subject.difference:
        return Series(*shared, readout)
    departure = None
    if found := departure_of(subject.difference):
        verb = "first moves" if subject.difference.passed else "departs"
        label = cut(visible(f"{verb} at {index_text(subject.difference, found.position)}"), 44)
        departure = Tick(round(100 * found.position / (length - 1), 2), label)
    if not np.nan_to_num([low[2], high[2]]).any():
        return Series(*shared, readout, departure=departure)
    below = Axis.around(np.concatenate([low[2], high[2], [0]]))
    bound = np.nan_to_num(high[3])
    ends = [100 - 100 * shares(sign * bound, below.low, below.high) for sign in (1, -1)]
    allowed = ""
    if (ends[1] - ends[0]).max() >= 1:
        allowed = f"M{' '.join(_points(np.append(x, x[::-1]), np.append(ends[0], ends[1][::-1])))}z"
    return Series(
        *shared, readout, _line(x, below, low[2], high[2], count < length), allowed, tuple(below.ticks(3)), departure
    )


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


def _readout(subject: Subject, low: Array, high: Array) -> list[str]:
    length, count, names = subject.leaf.length, low.shape[1], list(subject.sides)
    if count < length:
        starts = [-(-point * length // count) for point in range(count + 1)]
        if subject.difference:
            texts = [f"differs by up to {error:.3g}" for error in np.fmax(-low[2], high[2]).tolist()]
        else:
            texts = [" to ".join(labels_for(ends)) for ends in zip(low[0].tolist(), high[0].tolist(), strict=True)]
        return [
            f"{start:,} to {stop - 1:,}: {text}" for start, stop, text in zip(starts, starts[1:], texts, strict=False)
        ]
    sides = [leaf.numbers_at(0, length) for leaf in subject.sides.values()]
    form = ", ".join(f"{name} {{:.{6 if sides[0].dtype.kind in 'fc' else 15}g}}" for name in names)
    rows = [side.tolist() for side in sides]
    if subject.difference:
        form, rows = form + ", difference {:.3g}", [*rows, low[2].tolist()]
    return [f"{index}: {form.format(*row)}" for index, row in enumerate(zip(*rows, strict=True))]


_FEWEST_LAYERS = 4
_BARS = 300  # With more steps than this, a bar shows the worst of several.
_LABEL_ROOM = 110  # How many characters fit below the bars on a wide screen.


@dataclass(frozen=True)
class Steps:
    """Its paths are for SVG, in a box that is 100 high and has a unit of width for each bar."""

    caption: str
    bars: dict[str, str]  # By state, such as "identical" or "outside". The legend in figures.html lists them.
    across: list[Tick]
    up: list[Tick]
    readout: list[str]
    bound: float | None = None  # The height of the tolerance, in percent.
    origin: Tick | None = None


class _Bar(NamedTuple):
    name: str
    state: str
    height: float
    text: str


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
            return _error_bar(name, worst[name])
        if not is_trace(golden) and leaves[0].path not in digests:
            return _Bar(name, "other", math.inf, "gone")
        if any(digests.get(leaf.path, leaf.digest) != leaf.digest for leaf in leaves):  # It may be ignored, for one.
            return _Bar(name, "unmeasured", 0.0, "changed, but its error is not measured")
        return _Bar(name, "identical", 0.0, "identical")

    bars = [bar_of(name, leaves) for name, leaves in layers.items()]
    moved = sum(bar.state != "identical" for bar in bars)
    if len(bars) < 2 or not moved:
        return None
    sizes = [bar.height for bar in bars if 0 < bar.height < math.inf]
    axis = Axis(max(min([*sizes, 1]) / 10, 1e-6), min(max([*sizes, 1]) * 3, 9e14), is_log=True)
    powers = range(math.ceil(math.log10(axis.low)), math.floor(math.log10(axis.high)) + 1)
    ticked = [10.0**power for power in powers if power % (1 if len(powers) <= 6 else 3) == 0]
    up = list(map(Tick, axis.percent(np.array(ticked)).round(1).tolist(), map(_tick_text, ticked)))
    caption = "error by step, in the order of the run"
    if not is_trace(golden):
        caption = f"error by array, in order: {moved:,} of {len(bars):,} changed"
    marker = None
    if (name := name_of(origin)) in layers:
        marker = Tick(round(100 * (list(layers).index(name) + 0.5) / len(bars), 2), f"first: {cut(visible(name), 36)}")
    bound = round(float(axis.percent(np.ones(1))[0]), 1)
    return Steps(caption, *_drawn(bars, axis), up, _step_readout(bars), bound, marker)


def _tick_text(ratio: float) -> str:
    return times_text(ratio) if ratio >= 10 else f"{Decimal(f'{ratio:g}'):f}x"


def _error_bar(name: str, leaf: ChangedLeaf) -> _Bar:
    if leaf.ratio == math.inf:
        return _Bar(name, "other", math.inf, "no tolerance would allow its change")
    error = "" if leaf.max_error is None else f", largest error {leaf.max_error:.3g}"
    return _Bar(name, "within" if leaf.passed else "outside", leaf.ratio, f"{times_text(leaf.ratio)} tolerance{error}")


def sizes_figure(value: Value, side: str) -> Steps | None:
    """Draw the typical magnitude of each step of a value that has nothing to be compared with."""
    bars = []
    for name, leaves in _layers(value).items():
        if found := [one for one in map(statistics_of, leaves) if one]:
            size, nans = max(one.scale for one in found), sum(one.nans for one in found)
            text = f"typical magnitude {size:.3g}" + (f", {nans:,} NaN" if nans else "")
            bars.append(_Bar(name, "nan" if nans else side, math.inf if nans else size, text))
    sizes = [bar.height for bar in bars if 1e-300 < bar.height < 1e300]
    if len(bars) < 2 or not sizes:
        return None
    axis = Axis(min(sizes) / 10, max(sizes) * 2, is_log=True)
    caption = f"typical magnitude by {'step' if is_trace(value) else 'array'}, in order"
    return Steps(caption, *_drawn(bars, axis), axis.ticks(5), _step_readout(bars))


def _shown(bars: Sequence[_Bar]) -> list[_Bar]:
    count = min(len(bars), _BARS)
    stretches = (bars[at * len(bars) // count : (at + 1) * len(bars) // count] for at in range(count))
    return [max(stretch, key=lambda bar: (bar.height, bar.state != "identical")) for stretch in stretches]


def _step_readout(bars: Sequence[_Bar]) -> list[str]:
    return [f"{cut(visible(bar.name), 80)}: {bar.text}" for bar in _shown(bars)]


def _drawn(bars: Sequence[_Bar], axis: Axis) -> tuple[dict[str, str], list[Tick]]:
    shown = _shown(bars)
    heights = axis.percent(np.array([bar.height for bar in shown])).clip(2).tolist()
    paths: dict[str, str] = {}
    for at, (bar, height) in enumerate(zip(shown, heights, strict=True)):
        paths[bar.state] = paths.get(bar.state, "") + f"M{at}.14 100v-{height:.1f}h.72V100z"
    names = [cut(visible(bar.name), 24) for bar in shown]
    fitting = max(2, _LABEL_ROOM // (max(map(len, names)) + 2))
    every = -(-len(names) // fitting)
    return paths, [Tick(round(100 * (at + 0.5) / len(names), 2), names[at]) for at in range(0, len(names), every)]
