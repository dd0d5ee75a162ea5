"""Draw pictures in their own colours, and any other array as heatmaps with a histogram of its errors."""

import base64
import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from snapshot.report.page.plotting import Subject, Tick, errors_of, labels_for, shares
from snapshot.values.dtypes import REALS
from snapshot.values.statistics import statistics_of
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf

SHADES = 63  # A map has this many shades, from 0. The next index, SHADES, marks NaN and infinity.
GREYS = SHADES + 1  # The first of 64 dim greys, in which a picture shows through where it has not changed.
NOT_FINITE = (255, 0, 200)
# Each grows steadily lighter, so that it also reads without colour.
RAMPS = {
    "value": ("#1c1650", "#2b4a8e", "#21808f", "#35ad7c", "#93d04c", "#f7ea55"),
    "error": ("#8a3ab8", "#c8407a", "#ea6a2e", "#f9ae28", "#fcf4a3"),
}


_ROWS, _COLUMNS = 64, 96
_BARS = 24
_LEAST_EXPONENT, _EXPONENTS = -1073, 2098  # The range of exponents that np.frexp gives for a float64.
_MASK_FROM, _MASK_GAP = 9000.0, 1000.0
_SIDE = 1024  # A larger picture is reduced by a whole factor.
_BAND = 1 << 17  # About this many pixels are read at a time.
_OF_A_BATCH = 3
_SHORTEST_SIDE, _WIDEST_ASPECT = 16, 8
_CHANNELS = {1: "grey", 3: "RGB", 4: "RGBA"}


class Scale(NamedTuple):
    ramp: str  # One of RAMPS, or empty if there are only words.
    ends: tuple[str, ...]


class Panel(NamedTuple):
    name: str
    address: str  # A data URL.
    scale: Scale | None = None


class Bar(NamedTuple):
    """A histogram bar that counts the errors from `low` up to `high`, within and outside tolerance."""

    low: float
    high: float
    within: int
    outside: int


@dataclass(frozen=True)
class Panels:
    place: str
    shape: tuple[int, ...]
    note: str
    aspect: float  # Width over height.
    panels: tuple[Panel, ...]
    is_picture: bool = False
    is_magnified: bool = True  # Whether each cell should show as a sharp square.
    bars: tuple[Bar, ...] = ()
    down: Sequence[Tick] = ()  # The indices of some rows of a heatmap.
    across: Sequence[Tick] = ()


def _palette(stops: tuple[str, ...]) -> bytes:
    colours = np.array([list(bytes.fromhex(stop[1:])) for stop in stops])
    places = np.linspace(0, len(stops) - 1, SHADES)
    ramp = np.column_stack([np.interp(places, range(len(stops)), channel) for channel in colours.T])
    return np.vstack([ramp, NOT_FINITE, np.linspace(12, 52, 64).repeat(3).reshape(-1, 3)]).astype(np.uint8).tobytes()


_PALETTES = {name: _palette(stops) for name, stops in RAMPS.items()}


def _address_of(pixels: Array, ramp: str | None = None) -> str:
    image, out = Image.fromarray(pixels.astype(np.uint8)), io.BytesIO()
    if ramp:
        image.putpalette(_PALETTES[ramp])
    image.save(out, "png", compress_level=2)
    return f"data:image/png;base64,{base64.b64encode(out.getvalue()).decode()}"


def _shades_of(cells: Array, low: float, high: float) -> Array:
    return np.where(np.isfinite(cells), np.round(shares(cells, low, high) * (SHADES - 1)), SHADES)


def _error_panel(errors: Array, behind: Array | None = None) -> Panel:
    """Colour every error, however small. Elsewhere, show `behind` dimly, which runs from 0 to 1."""
    worst = float(errors[np.isfinite(errors)].max(initial=0))
    unchanged = GREYS if behind is None else GREYS + np.fmax(behind, 0) * 63
    shades = np.where(errors == 0, unchanged, _shades_of(errors, 0, worst))
    scale = Scale("error", ("above 0", *labels_for([worst]))) if worst else Scale("", ("only NaN or infinity",))
    return Panel("difference", _address_of(shades, "error"), scale)


def heatmap_figure(subject: Subject) -> Panels:
    """A cell shows its element that moved most, or on a single side its largest, so no outlier is averaged away."""
    leaf = subject.leaf
    last = max((axis for axis, size in enumerate(leaf.shape) if size > 1), default=0)
    columns = leaf.shape[last]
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
    maps = _shades_of(cells, low, high).reshape(-1, height, width)
    panels = [Panel(name, _address_of(one, "value"), scale) for name, one in zip(subject.sides, maps, strict=True)]
    if subject.difference:
        panels.append(_error_panel(largest.reshape(height, width)))
    note = f"as {rows:,} rows of {columns:,}" if sum(size > 1 for size in leaf.shape) > 2 else ""
    aspect = min(max(columns / rows, 1.0), 5.0 if rows == 1 else 2.0)
    bars, down, across = _bars(counts.reshape(-1, 2)), _indices(leaf.shape[:last]), _indices((columns,))
    return Panels(subject.place, leaf.shape, note, aspect, tuple(panels), bars=bars, down=down, across=across)


def _indices(shape: tuple[int, ...]) -> list[Tick]:
    """Return a few indices for one side of a heatmap, which runs through these axes."""
    count = math.prod(shape)
    return [
        Tick(round(100 * (at + 0.5) / count, 1), ",".join(map(str, np.unravel_index(at, shape))))
        for at in sorted({0, count // 2, count - 1} if shape else ())
    ]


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


class Picture(NamedTuple):
    """How an array holds one picture, or a batch of them."""

    batch: int
    height: int
    width: int
    channels: int
    channels_first: bool = False


def picture_of(leaf: Leaf) -> Picture | None:
    """Return how a leaf holds pictures: (H, W), (H, W, C) or (C, H, W), the last two also behind a batch axis."""
    shape, rank = leaf.shape, len(leaf.shape)
    if not (leaf.kind in REALS or leaf.kind in ("uint8", "uint16")) or not 2 <= rank <= 4 or not leaf.length:
        return None
    batch = math.prod(shape[:-3])
    if rank == 2:
        picture = Picture(1, shape[0], shape[1], 1)
    elif shape[-1] in _CHANNELS:
        picture = Picture(batch, shape[-3], shape[-2], shape[-1])
    elif shape[-3] in _CHANNELS:
        picture = Picture(batch, shape[-2], shape[-1], shape[-3], channels_first=True)
    else:
        return None
    short, long = sorted((picture.height, picture.width))
    if short < _SHORTEST_SIDE or long > _WIDEST_ASPECT * short:
        return None
    is_colour = picture.channels == 3 or (picture.channels == 4 and not picture.channels_first)
    return picture if is_colour or _holds_intensities(leaf) else None


def _holds_intensities(leaf: Leaf) -> bool:
    """Tell a picture from a matrix or from four heads of attention, which have the same shapes."""
    if leaf.kind not in REALS:
        return True
    found = statistics_of(leaf)
    if not found or found.low is None or found.high is None or found.mean is None:
        return False
    # Probabilities over a side of a picture's length have a smaller mean.
    return found.low >= 0 and found.high <= 1 and found.mean > 1.1 / _SHORTEST_SIDE


def picture_figures(subject: Subject, picture: Picture) -> Iterator[Panels]:
    """Yield a figure for each of the first pictures of a batch, or for the first that changed."""
    numbers = _changed_pictures(subject, picture) if subject.difference else range(picture.batch)
    low, high = _range(subject)
    step = -(-max(picture.height, picture.width) // _SIDE)
    for number in numbers[:_OF_A_BATCH]:
        notes = [_CHANNELS[picture.channels], f"from {' to '.join(labels_for([low, high]))}"]
        notes += [f"reduced {step} times"] * (step > 1)
        if picture.batch > 1:
            notes.append(f"picture [{number}]")
            notes += [f"{len(numbers):,} of {picture.batch:,} changed"] * bool(subject.difference)
        sides, errors = _reduced(subject, picture, number, step)
        tones = [shares(side, low, high) for side in sides]
        panels = [Panel(name, _address(side, one)) for name, side, one in zip(subject.sides, sides, tones, strict=True)]
        if errors is not None:
            panels.append(_error_panel(errors, tones[0][:3].mean(axis=0)))
        aspect = picture.width / picture.height
        yield Panels(
            subject.place, subject.leaf.shape, ", ".join(notes), aspect, tuple(panels), True, picture.width < 300
        )


def _changed_pictures(subject: Subject, picture: Picture) -> Sequence[int]:
    """Return the pictures of a batch that are outside the tolerance, or those that moved if none is."""
    moved, outside = np.zeros((2, picture.batch), bool)
    for positions, _, judged in subject.blocks():
        assert judged
        numbers = positions[judged.at] // (subject.leaf.length // picture.batch)
        moved[numbers] = outside[numbers[judged.outside]] = True
    return [int(number) for number in np.flatnonzero(outside if outside.any() else moved)]


def _range(subject: Subject) -> tuple[float, float]:
    """Return the numbers for black and white, which are the same for both sides."""
    found = [statistics_of(leaf) for leaf in subject.sides.values()]
    ends = [end for one in found if one for end in (one.low, one.high) if end is not None]
    low, high = min(ends, default=0), max(ends, default=0)
    if subject.leaf.kind == "uint8" and high > 1:
        return 0, 255
    return (0, 1) if low >= 0 and high <= 1 else (low, high)


def _reduced(subject: Subject, picture: Picture, number: int, step: int) -> tuple[list[Array], Array | None]:
    """Return each side's mean over squares of `step` pixels, and the largest error in each square."""

    def pooled(how: np.ufunc, band: Array) -> Array:
        for axis in (-2, -1) if step > 1 else ():
            band = how.reduceat(band, np.arange(0, band.shape[axis], step), axis)
        return band

    means: list[list[Array]] = [[] for _ in subject.sides]
    errors = []
    rows = step * max(1, _BAND // (picture.width * step))
    for top in range(0, picture.height, rows):
        bands = [_rows(leaf, picture, number, top, min(top + rows, picture.height)) for leaf in subject.sides.values()]
        counts = pooled(np.add, np.ones_like(bands[0][0]))
        for side, band in zip(means, bands, strict=True):
            side.append(pooled(np.add, band) / counts)
        if subject.difference:
            was, now = bands
            distance = np.abs(now - was)
            if (unclear := np.isnan(distance)).any():
                distance[unclear] = np.where((was == now) | (np.isnan(was) & np.isnan(now)), 0, np.inf)[unclear]
            errors.append(pooled(np.maximum, distance.max(axis=0)))
    return [np.concatenate(side, axis=1) for side in means], np.concatenate(errors) if errors else None


def _rows(leaf: Leaf, picture: Picture, number: int, top: int, bottom: int) -> Array:
    """Return some rows of one picture, with the channels first, where numpy reduces over them fastest."""
    height, width, channels = picture.height, picture.width, picture.channels
    rows = np.empty((channels, (bottom - top) * width), np.float64 if leaf.nbytes > 2 * leaf.length else np.float32)
    if picture.channels_first:
        for channel in range(channels):
            first = (number * channels + channel) * height
            rows[channel] = leaf.numbers_at((first + top) * width, (first + bottom) * width)
    else:
        start, stop = ((number * height + row) * width * channels for row in (top, bottom))
        rows[:] = leaf.numbers_at(start, stop).reshape(-1, channels).T
    return rows.reshape(channels, -1, width)


def _address(numbers: Array, tones: Array) -> str:
    pixels = (255 * tones + 0.5).astype(np.uint8)
    if (broken := ~np.isfinite(numbers).all(axis=0)).any():
        pixels = pixels.repeat(3, axis=0) if len(pixels) == 1 else pixels
        pixels[:, broken] = np.array([*NOT_FINITE, 255])[: len(pixels), None]
    return _address_of(pixels[0] if len(pixels) == 1 else np.stack(list(pixels), axis=-1))
