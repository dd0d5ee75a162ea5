"""Draw any array as heatmaps, with a histogram of its errors."""

import math

import numpy as np

from snapshot.review.figures.common import Subject, errors_of, labels_for
from snapshot.review.figures.panels import Bar, Panel, Panels, Scale, address_of, error_panel, shades_of
from snapshot.values.statistics import statistics_of
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf

_ROWS, _COLUMNS = 64, 96
_BARS = 24
_LEAST_EXPONENT, _EXPONENTS = -1073, 2098  # The range of exponents that np.frexp gives for a float64.
_MASK_FROM, _MASK_GAP = 9000.0, 1000.0


def heatmap_figure(subject: Subject) -> Panels:
    """A cell shows its element that moved most, or on a single side its largest, so no outlier is averaged away."""
    leaf = subject.leaf
    columns = next((size for size in reversed(leaf.shape) if size > 1), 1)
    rows = leaf.length // columns
    height, width = min(rows, _ROWS), min(columns, _COLUMNS)
    cells = np.full((len(subject.sides), height * width), np.nan)
    largest = np.full(height * width, -1.0)
    counts = np.zeros(2 * _EXPONENTS, np.int64)
    for positions, sides, judged in subject.blocks():
        if judged:
            weights = errors_of(judged, positions.size)
            moved = weights[judged.at]
            sized = np.isfinite(moved) & (moved > 0)
            bins = np.frexp(moved[sized])[1] - _LEAST_EXPONENT
            counts += np.bincount(2 * bins + judged.outside[sized], minlength=counts.size)
        else:
            weights = np.where(np.isnan(sides[0]), np.inf, np.abs(sides[0]))
        row, column = np.divmod(positions, columns)
        cell = row * height // rows * width + column * width // columns
        np.maximum.at(largest, cell, weights)
        shown = np.flatnonzero(weights == largest[cell])
        cells[:, cell[shown]] = [side[shown] for side in sides]
    low, high, scale = _colour_range(cells, leaf)
    maps = shades_of(cells, low, high).reshape(-1, height, width)
    panels = [Panel(name, address_of(one, "value"), scale) for name, one in zip(subject.sides, maps, strict=True)]
    if subject.difference:
        panels.append(error_panel(largest.reshape(height, width)))
    note = f"as {rows:,} rows of {columns:,}" if sum(size > 1 for size in leaf.shape) > 2 else ""
    aspect = min(max(columns / rows, 1.0), 5.0 if rows == 1 else 2.0)
    return Panels(subject.place, leaf.shape, note, aspect, tuple(panels), bars=_bars(counts.reshape(-1, 2)))


def _colour_range(cells: Array, leaf: Leaf) -> tuple[float, float, Scale]:
    """Return the range to colour. It leaves out masks and a few huge activations, or the rest would get one colour."""
    finite = cells[np.isfinite(cells)]
    if not finite.size:
        return 0.0, 0.0, Scale("", ("only NaN or infinity",))
    statistics = statistics_of(leaf)
    limit = max(_MASK_FROM, _MASK_GAP * statistics.scale) if statistics and statistics.scale else math.inf
    usual = np.sort(finite[np.abs(finite) < limit] if (np.abs(finite) < limit).any() else finite)
    low, high = float(usual[0]), float(usual[-1])
    inner = usual[[usual.size // 50, ~(usual.size // 50)]].tolist()
    if 0 < 4 * (inner[1] - inner[0]) < high - low:
        low, high = inner
    first, last = labels_for([low, high])
    if finite.min() == finite.max():
        return low, high, Scale("", (f"all {first}",))
    return (
        low,
        high,
        Scale("value", ("\u2264 " * int(finite.min() < low) + first, "\u2265 " * int(finite.max() > high) + last)),
    )


def _bars(counts: Array) -> tuple[Bar, ...]:
    """Group the counts, which have a row for each power of two, into bars. A single bar would say nothing."""
    used = np.flatnonzero(counts.any(axis=1))
    if used.size < 2:
        return ()
    first, last = int(used[0]), int(used[-1])
    step = (last - first) // _BARS + 1
    starts = np.arange(first, last + 1, step)
    edges = np.ldexp(1.0, np.append(starts, starts[-1] + step) + _LEAST_EXPONENT - 1).tolist()
    sums = np.add.reduceat(counts, starts).tolist()
    return tuple(Bar(low, high, *pair) for low, high, pair in zip(edges, edges[1:], sums, strict=False))
