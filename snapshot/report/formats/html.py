"""Render changes as one HTML page that works offline. Only this module and the figures need the `html` extra."""

import base64
import hashlib
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby

import jinja2
from markupsafe import Markup, escape

from snapshot.report import phrases
from snapshot.report.change import KINDS, Change, Comparison
from snapshot.report.figures.choose import figures_of
from snapshot.report.figures.common import labels_for
from snapshot.report.figures.images import RAMPS, Bar
from snapshot.report.old_details import detailed
from snapshot.report.ranking import Diff, groups_of
from snapshot.report.weight import place_of
from snapshot.text import counted, visible, visible_lines

SHOWN_IN_FULL = 2_500  # How many changes get details.

_LISTED = 10_000
_OPEN = 3  # How many findings are open at first.


def with_figures(comparison: Comparison) -> Change:
    golden, actual = (side.value if side else None for side in (comparison.old, comparison.new))
    figures = figures_of(golden, actual, comparison.differences)
    return detailed(comparison, _templates().get_template("figures.html").render(figures=figures).strip())


def html_report(diff: Diff) -> str:
    listed, labels = diff.changes[:_LISTED], diff.sides.labels
    present = {state for change in listed for state in (change.kind, *phrases.states_of(change))}
    states = (
        {kind: phrases.label(kind, labels) for kind in KINDS} | phrases.STATES | {"behind": "not updated elsewhere"}
    )
    filters = {
        "hardware": {name: name for name in phrases.by_hardware(listed) if name},
        "dtype": {name: name for name in sorted({visible(change.dtype) for change in listed})},
        "change": {state: words for state, words in states.items() if state in present},
    }
    script = _source("page.js") + _source("figures.js")
    return (
        _templates()
        .get_template("page.html")
        .render(
            diff=diff,
            groups=groups_of(listed),
            left_out=diff.changes[_LISTED:],
            filters=filters,
            leaf_lists={names: number for number, names in enumerate(dict.fromkeys(map(_leaf_names, listed)))},
            style=Markup(_source("page.css") + _source("figures.css")),
            script=Markup(script),
            script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("snapshot.report.formats", "page"),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"visible": visible, "spelled": _spelled, "prose": _prose, "count": "{:,}".format}
    environment.filters["kind"] = lambda figure: type(figure).__name__
    environment.globals |= {"phrases": phrases, "counted": counted, "ramps": RAMPS, "open_at_first": _OPEN}
    environment.globals |= {"gauge": _gauge, "outlines": _outlines, "paragraphs": _paragraphs, "leaves": _leaf_names}
    environment.globals["in_html"] = _in_html
    return environment


def _source(name: str) -> str:
    environment = _templates()
    assert environment.loader
    return environment.loader.get_source(environment, name)[0]


def _leaf_names(change: Change) -> tuple[str, ...]:
    return tuple(place_of(leaf.path) for leaf in change.weight.leaves) if change.weight else ()


def _prose(text: str) -> Markup:
    """Escape text, and keep a browser from breaking a number such as 1e-05 at its hyphen."""
    return Markup(re.sub(r"\b[\d.]+e-\d+", r'<span class="number">\g<0></span>', str(escape(text))))


def _in_html(phrase: Callable[..., str], change: Change) -> Markup:
    """Return a phrase that takes functions to format users' text with. Its other words are ours, and plain."""
    return Markup(
        phrase(change, lambda name: f"<code>{escape(visible(name))}</code>", lambda text: str(_prose(visible(text))))
    )


def _paragraphs(lines: Sequence[str]) -> Iterator[tuple[int | None, str]]:
    """Yield each line that may wrap with its indent, and each run of lines in columns with None."""
    for has_columns, run in groupby(lines, key=lambda line: "  " in line.strip()):
        if has_columns:
            yield None, "\n".join(run)
        else:
            yield from ((len(line) - len(line.lstrip()), line.strip()) for line in run)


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
        "ends": labels_for([bars[0].low, bars[-1].high]),
        "counts": f"{within:,} within, {outside:,} outside tolerance",
    }


def _spelled(text: str, changed: bool) -> str:
    """Make text printable. In changed text, a line break is also spelled out so that it can be seen."""
    return visible_lines(text).replace("\n", "\\n\n") if changed else visible_lines(text)
