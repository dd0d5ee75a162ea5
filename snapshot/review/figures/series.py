"""Draw a series as lines over its index, with the difference below."""

from dataclasses import dataclass

import numpy as np

from snapshot.compare.shapes import first_departure
from snapshot.report.places import index_text
from snapshot.review.figures.common import Axis, Subject, Tick, labels_for, shares
from snapshot.review.phrases import cut
from snapshot.text import visible
from snapshot.values.stored_form import Array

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
    index = first_departure(subject.difference)
    departure = None
    if index:
        verb = "first moves" if subject.difference.passed else "departs"
        departure = Tick(
            round(100 * index / (length - 1), 2), cut(visible(f"{verb} at {index_text(subject.difference, index)}"), 44)
        )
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
