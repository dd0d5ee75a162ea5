"""Render changes as one HTML page that works offline. Only this module needs the `html` extra."""

import base64
import hashlib
import io
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.resources import files

import jinja2
import matplotlib
import numpy as np
from markupsafe import Markup
from PIL import Image

from snapshot.review import phrases
from snapshot.review.change import KINDS, Change, Comparison
from snapshot.review.details import detailed
from snapshot.review.figures import BLANK, SHADES, ArrayFigure, Bar, Heatmap, TextFigure, figures_of
from snapshot.review.ranking import Diff
from snapshot.text import counted, visible, visible_lines

SHOWN_IN_FULL = 2_500  # How many changes get details.

_LISTED = 10_000
_PICTURE_BYTES = 32 << 20
_NOT_FINITE = (255, 0, 200)
_COLOURS = {"value": "viridis", "error": "inferno"}


@dataclass(frozen=True)
class _Entry:
    change: Change
    texts: list[TextFigure]
    arrays: list[tuple[ArrayFigure, list[str]]]  # Each comes with the data URLs of its three heatmaps.
    lacks_pictures: bool


def with_figures(comparison: Comparison) -> Change:
    old, new = comparison.old, comparison.new
    differences = [one.difference for one in comparison.differences]
    return detailed(comparison, figures_of(old.value, new.value, differences) if old and new else ())


def html_report(diff: Diff) -> str:
    folder = files(__package__)
    template, style, script = (folder.joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"visible": visible, "spelled": _spelled, "number": "{:.3g}".format, "count": "{:,}".format}
    palettes = {name: _palette(colours) for name, colours in _COLOURS.items()}
    listed = diff.changes[:_LISTED]
    filters = {
        "hardware": Counter(change.place.hardware for change in listed),
        "dtype": Counter(visible(change.dtype) for change in listed),
    }
    return environment.from_string(template).render(
        diff=diff,
        entries=_entries(listed, palettes),
        left_out=diff.changes[_LISTED:],
        filters={name: sorted(counts.items()) for name, counts in filters.items()},
        kinds=[(kind, count) for kind in KINDS if (count := sum(change.kind == kind for change in listed))],
        states=Counter(state for change in listed for state in _states(change)),
        ramps={name: _ramp(palette) for name, palette in palettes.items()},
        style=Markup(style),
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        phrases=phrases,
        counted=counted,
        states_of=_states,
        gauge=_gauge,
        outlines=_outlines,
    )


def _entries(changes: list[Change], palettes: dict[str, bytes]) -> Iterator[_Entry]:
    room = _PICTURE_BYTES
    for change in changes:
        figures = change.details.figures if change.details else ()
        wanted = [figure for figure in figures if isinstance(figure, ArrayFigure)]
        arrays = []
        for figure in wanted if room > 0 else ():
            maps = (figure.golden, "value"), (figure.actual, "value"), (figure.error, "error")
            pictures = [_picture(heatmap, palettes[colours]) for heatmap, colours in maps]
            room -= sum(map(len, pictures))
            arrays.append((figure, pictures))
        texts = [figure for figure in figures if isinstance(figure, TextFigure)]
        yield _Entry(change, texts, arrays, len(arrays) < len(wanted))


def _palette(name: str) -> bytes:
    colours = matplotlib.colormaps[name](np.linspace(0, 1, SHADES), bytes=True)
    return bytes(colours[:, :3].tobytes() + bytes(_NOT_FINITE) + bytes(3))


def _ramp(palette: bytes) -> str:
    stops = np.linspace(0, SHADES - 1, 9).round().astype(int)
    return ", ".join(f"#{palette[3 * stop : 3 * stop + 3].hex()}" for stop in stops)


def _picture(heatmap: Heatmap, palette: bytes) -> str:
    """Return a PNG data URL with one pixel for each cell.

    It uses Pillow, which comes with matplotlib, because a matplotlib figure for each heatmap would take minutes.
    """
    image, out = Image.fromarray(heatmap.shades), io.BytesIO()
    image.putpalette(palette)
    image.save(out, "png", transparency=BLANK)
    return f"data:image/png;base64,{base64.b64encode(out.getvalue()).decode()}"


def _states(change: Change) -> list[str]:
    """Return the states of a change. The first one decides its colour."""
    weighed = [] if change.weight is None else ["within" if change.weight.passed else "outside"]
    return ["suspicious"] * bool(change.flags) + weighed + ["behind"] * bool(change.not_updated)


def _gauge(ratio: float) -> int:
    """Return how full the gauge is, in percent. Its log scale runs from 0.01 to a million times the tolerance."""
    return round(100 * (math.log10(min(max(ratio, 0.015), 1e6)) + 2) / 8)


def _outlines(bars: tuple[Bar, ...]) -> dict[str, object]:
    """Return a histogram as two overlaid SVG paths. Its log scale keeps one outlier among millions visible."""
    tallest = max(bar.within + bar.outside for bar in bars)

    def path(counts: Iterable[int]) -> str:
        tops = (100 - round(100 * math.log1p(count) / math.log1p(tallest)) for count in counts)
        return "".join(f"M{at}.06 100V{top}h.88V100z" for at, top in enumerate(tops) if top < 100)

    within, outside = sum(bar.within for bar in bars), sum(bar.outside for bar in bars)
    return {
        "within": path(bar.within + bar.outside if bar.within else 0 for bar in bars),
        "outside": path(bar.outside for bar in bars),
        "tallest": tallest,
        "counts": f"{within:,} within, {outside:,} outside tolerance",
    }


def _spelled(text: str, changed: bool) -> str:
    """Make text printable. In changed text, a line break is also spelled out so that it can be seen."""
    return visible_lines(text).replace("\n", "\\n\n") if changed else visible_lines(text)
