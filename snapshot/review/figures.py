"""Compute the figures of the HTML report as plain data. An array of any size is read once, in blocks."""

import difflib
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, TypeAlias

import numpy as np

from snapshot.compare.differences import ArrayDifference, Difference, Divergence, TextDifference
from snapshot.compare.elements import judge
from snapshot.text import shared_start
from snapshot.values.statistics import statistics_of
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf, Value, child

SHADES = 63  # A heatmap has this many shades, from 0. The next index, SHADES, marks NaN and infinity.
BLANK = SHADES + 1  # Marks a cell that has no element.

_ROWS, _COLUMNS = 48, 64
_BARS = 24
_LEAST_EXPONENT, _EXPONENTS = -1073, 2098  # The range of exponents that np.frexp gives for a float64.
_ARRAYS, _TEXTS = 2, 4  # The most figures of each kind for one change.
# How many characters are compared before and from the first difference. They are limited because difflib is quadratic.
_CONTEXT, _WINDOW = 200, 1200
_TOKENS = 200
_MASK_FROM, _MASK_GAP = 9000.0, 1000.0


@dataclass(frozen=True)
class Heatmap:
    shades: Array  # A 2-D array of uint8.
    low: float
    high: float


@dataclass(frozen=True)
class Bar:
    """A histogram bar that counts the errors from `low` up to `high`, within and outside tolerance."""

    low: float
    high: float
    within: int
    outside: int


@dataclass(frozen=True)
class ArrayFigure:
    path: str
    shape: tuple[int, ...]
    golden: Heatmap
    actual: Heatmap
    error: Heatmap
    bars: tuple[Bar, ...]


@dataclass(frozen=True)
class TextFigure:
    path: str
    of_ids: bool  # Whether it shows a generation's token ids rather than the words of a text.
    runs: tuple[tuple[Literal["same", "gone", "new"], str], ...]
    cut_before: bool
    cut_after: bool


Figure: TypeAlias = ArrayFigure | TextFigure


def figures_of(golden: Value, actual: Value, differences: Sequence[Difference]) -> tuple[Figure, ...]:
    arrays = (
        _array_figure(difference)
        for difference in differences
        if isinstance(difference, ArrayDifference)
        and (difference.golden.is_numeric or difference.golden.kind == "bool")
        and difference.golden.length > 1
    )
    return *islice(_text_figures(golden, actual, differences), _TEXTS), *islice(arrays, _ARRAYS)


def _array_figure(difference: ArrayDifference) -> ArrayFigure:
    """Build the heatmaps and histogram. Each cell shows its element that moved most, so no outlier is averaged away."""
    leaf = difference.golden
    rows, columns = _as_matrix(leaf)
    height, width = min(rows, _ROWS), min(columns, _COLUMNS)
    was, now = np.full((2, height * width), np.nan)
    largest = np.full(height * width, -1.0)
    counts = np.zeros(2 * _EXPONENTS, np.int64)
    start = 0
    with np.errstate(all="ignore"):
        for g, a in zip(leaf.numbers(), difference.actual.numbers(), strict=True):
            judged = judge(leaf.kind, g, a, difference.tolerance)
            moved = np.ones(judged.at.size) if judged.error is None else judged.error.astype(np.float64)
            sized = np.isfinite(moved) & (moved > 0)
            bins = np.frexp(moved[sized])[1] - _LEAST_EXPONENT
            counts += np.bincount(2 * bins + judged.outside[sized], minlength=counts.size)
            error = np.zeros(g.size)
            error[judged.at] = np.where(np.isnan(moved), np.inf, moved)
            row, column = np.divmod(np.arange(start, start + g.size), columns)
            cell = row * height // rows * width + column * width // columns
            np.maximum.at(largest, cell, error)
            shown = np.flatnonzero(error == largest[cell])
            was[cell[shown]], now[cell[shown]] = _real(g[shown]), _real(a[shown])
            start += g.size
        padding = largest < 0  # The unused end of a wrapped vector's last row.
        low, high = _colour_range(np.concatenate([was, now]), leaf)
        worst = float(largest[np.isfinite(largest)].max(initial=0))
        maps = [(was, low, high), (now, low, high), (largest, 0.0, worst)]
        golden, actual, errors = (_heatmap(cells.reshape(height, width), *ends) for cells, *ends in maps)
        for heatmap in (golden, actual, errors):
            heatmap.shades[padding.reshape(height, width)] = BLANK
        return ArrayFigure(difference.path, leaf.shape, golden, actual, errors, _bars(counts.reshape(-1, 2)))


def _as_matrix(leaf: Leaf) -> tuple[int, int]:
    """Return the rows and columns to draw. The last axis gives the columns, and a long vector wraps like text."""
    sizes = [size for size in leaf.shape if size > 1]
    columns = sizes[-1] if len(sizes) > 1 or leaf.length <= 16 else math.ceil(math.sqrt(leaf.length * _COLUMNS / _ROWS))
    return -(-leaf.length // columns), columns


def _real(block: Array) -> Array:
    return np.abs(block) if block.dtype.kind == "c" else block


def _colour_range(cells: Array, leaf: Leaf) -> tuple[float, float]:
    """Return the range to colour. Mask values such as -1e9 are left out, or all other values would get one colour."""
    statistics = statistics_of(leaf)
    limit = max(_MASK_FROM, _MASK_GAP * statistics.scale) if statistics and statistics.scale else math.inf
    usual = cells[np.abs(cells) < limit]
    return (float(usual.min()), float(usual.max())) if usual.size else (0.0, 0.0)


def _heatmap(cells: Array, low: float, high: float) -> Heatmap:
    # The numbers are halved so that the span cannot overflow.
    share = np.nan_to_num((cells / 2 - low / 2) / (high / 2 - low / 2)).clip(0, 1)
    shades = np.where(np.isfinite(cells), np.ceil(share * (SHADES - 1)), SHADES)
    return Heatmap(shades.astype(np.uint8), low, high)


def _bars(counts: Array) -> tuple[Bar, ...]:
    """Group the counts into histogram bars. `counts` has a row for each power of two."""
    used = np.flatnonzero(counts.any(axis=1))
    if not used.size:
        return ()
    first, last = int(used[0]), int(used[-1])
    step = (last - first) // _BARS + 1
    starts = np.arange(first, last + 1, step)
    edges = np.ldexp(1.0, np.append(starts, starts[-1] + step) + _LEAST_EXPONENT - 1).tolist()
    sums = np.add.reduceat(counts, starts).tolist()
    return tuple(Bar(low, high, *pair) for low, high, pair in zip(edges, edges[1:], sums, strict=False))


def _text_figures(golden: Value, actual: Value, differences: Sequence[Difference]) -> Iterator[TextFigure]:
    for difference in differences:
        if isinstance(difference, TextDifference):
            yield _words_figure(difference.path, difference.golden, difference.actual)
        elif isinstance(difference, Divergence):
            yield _words_figure(difference.path, difference.golden_text, difference.actual_text)
            path, start = child(difference.path, "tokens"), max(0, difference.step - 20)
            was, now = (next(leaf for leaf in side.leaves if leaf.path == path).array() for side in (golden, actual))
            ids = ([f"{token} " for token in side[start : start + _TOKENS]] for side in (was, now))
            yield TextFigure(difference.path, True, _runs(*ids), start > 0, max(was.size, now.size) > start + _TOKENS)


def _words_figure(path: str, golden: str, actual: str) -> TextFigure:
    shared = len(shared_start(golden, actual))
    start, stop = max(0, shared - _CONTEXT), shared + _WINDOW
    # Split much as a tokenizer does. A store holds token ids, but no vocabulary to spell them with.
    tokens = (re.findall(r" ?\w+| ?\S|\s", text[start:stop]) for text in (golden, actual))
    return TextFigure(path, False, _runs(*tokens), start > 0, max(len(golden), len(actual)) > stop)


def _runs(*sides: list[str]) -> tuple[tuple[Literal["same", "gone", "new"], str], ...]:
    was, now = sides
    runs: list[tuple[Literal["same", "gone", "new"], str]] = []
    for tag, i, j, k, m in difflib.SequenceMatcher(None, was, now).get_opcodes():
        if tag == "equal":
            runs.append(("same", "".join(was[i:j])))
        else:
            runs += [("gone", "".join(was[i:j])), ("new", "".join(now[k:m]))]
    return tuple(run for run in runs if run[1])
