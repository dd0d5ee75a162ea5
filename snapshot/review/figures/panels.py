"""The images that heatmaps and pictures are made of, with their colours."""

import base64
import io
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from snapshot.review.figures.common import labels_for, shares
from snapshot.values.stored_form import Array

SHADES = 63  # A map has this many shades, from 0. The next index, SHADES, marks NaN and infinity.
GREYS = SHADES + 1  # The first of 64 dim greys, in which a picture shows through where it has not changed.
NOT_FINITE = (255, 0, 200)
# Each grows steadily lighter, so that it also reads without colour.
RAMPS = {
    "value": ("#1c1650", "#2b4a8e", "#21808f", "#35ad7c", "#93d04c", "#f7ea55"),
    "error": ("#8a3ab8", "#c8407a", "#ea6a2e", "#f9ae28", "#fcf4a3"),
}


class Scale(NamedTuple):
    ramp: str  # One of RAMPS, or empty if there are only words.
    ends: tuple[str, ...]


class Panel(NamedTuple):
    name: str
    address: str  # A data URL.
    scale: Scale | None = None
    own: "Panels | None" = None  # Set if the sides differ in shape: the figure of this side alone.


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


def _palette(stops: tuple[str, ...]) -> bytes:
    colours = np.array([list(bytes.fromhex(stop[1:])) for stop in stops])
    places = np.linspace(0, len(stops) - 1, SHADES)
    ramp = np.column_stack([np.interp(places, range(len(stops)), channel) for channel in colours.T])
    return np.vstack([ramp, NOT_FINITE, np.linspace(12, 52, 64).repeat(3).reshape(-1, 3)]).astype(np.uint8).tobytes()


_PALETTES = {name: _palette(stops) for name, stops in RAMPS.items()}


def address_of(pixels: Array, ramp: str | None = None) -> str:
    image, out = Image.fromarray(pixels.astype(np.uint8)), io.BytesIO()
    if ramp:
        image.putpalette(_PALETTES[ramp])
    image.save(out, "png", compress_level=2)
    return f"data:image/png;base64,{base64.b64encode(out.getvalue()).decode()}"


def shades_of(cells: Array, low: float, high: float) -> Array:
    return np.where(np.isfinite(cells), np.round(shares(cells, low, high) * (SHADES - 1)), SHADES)


def error_panel(errors: Array, behind: Array | None = None) -> Panel:
    """Colour every error, however small. Elsewhere, show `behind` dimly, which runs from 0 to 1."""
    worst = float(errors[np.isfinite(errors)].max(initial=0))
    unchanged = GREYS if behind is None else GREYS + np.fmax(behind, 0) * 63
    shades = np.where(errors == 0, unchanged, shades_of(errors, 0, worst))
    scale = Scale("error", ("above 0", *labels_for([worst]))) if worst else Scale("", ("only NaN or infinity",))
    return Panel("difference", address_of(shades, "error"), scale)
