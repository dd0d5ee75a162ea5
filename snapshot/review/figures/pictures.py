"""Draw pictures in their own colours and proportions, with their difference."""

from collections.abc import Iterator

import numpy as np

from snapshot.compare.shapes import Picture, changed_pixels
from snapshot.review.figures.common import Subject, labels_for, shares
from snapshot.review.figures.panels import NOT_FINITE, Panel, Panels, address_of, error_panel
from snapshot.values.statistics import statistics_of
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf

_SIDE = 1024  # A larger picture is reduced by a whole factor.
_BAND = 1 << 17  # About this many pixels are read at a time.
_OF_A_BATCH = 3


def picture_figures(subject: Subject, picture: Picture) -> Iterator[Panels]:
    """Yield a figure for each of the first pictures of a batch, or for the first that changed."""
    pixels = changed_pixels(subject.difference) if subject.difference and picture.batch > 1 else None
    numbers = pixels.pictures if pixels else range(picture.batch)
    low, high = _range(subject)
    step = -(-max(picture.height, picture.width) // _SIDE)
    for number in numbers[:_OF_A_BATCH]:
        notes = [{1: "grey", 3: "RGB", 4: "RGBA"}[picture.channels], f"from {' to '.join(labels_for([low, high]))}"]
        notes += [f"reduced {step} times"] * (step > 1)
        if picture.batch > 1:
            notes.append(f"picture [{number}]")
            notes += [f"{len(numbers):,} of {picture.batch:,} changed"] * bool(pixels)
        sides, errors = _reduced(subject, picture, number, step)
        tones = [shares(side, low, high) for side in sides]
        panels = [Panel(name, _address(side, one)) for name, side, one in zip(subject.sides, sides, tones, strict=True)]
        if errors is not None:
            panels.append(error_panel(errors, tones[0][:3].mean(axis=0)))
        aspect = picture.width / picture.height
        yield Panels(
            subject.place, subject.leaf.shape, ", ".join(notes), aspect, tuple(panels), True, picture.width < 300
        )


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
    return address_of(pixels[0] if len(pixels) == 1 else np.stack(list(pixels), axis=-1))
