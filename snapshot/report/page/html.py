"""Lay out a report as one HTML page that works offline. Only this folder needs the `html` extra."""

import base64
import hashlib
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.resources import files
from itertools import groupby

import jinja2
from markupsafe import Markup, escape

from snapshot.report import overview
from snapshot.report.change import KINDS, Change, Rank
from snapshot.report.finding import Finding
from snapshot.report.leaves import place_of
from snapshot.report.overview import Report
from snapshot.report.page.figures import changed_labels, figures_of
from snapshot.report.page.images import RAMPS, Bar
from snapshot.report.page.plotting import labels_for
from snapshot.text import counted, visible, visible_lines

_LISTED = 10_000
_SHOWN_IN_FULL = 2_500  # These changes get details and figures, and so does the first of each group.
_DRAWN_BYTES = 32 << 20
_OPEN, _FEW = 3, 6  # How many groups are open at first, if there are few. More make a list to choose from.


class Page:
    def __init__(self) -> None:
        self._templates = _templates()
        self._figures: dict[Rank, str] = {}  # As HTML. No two changes have the same rank.
        self._size = 0

    def prepare(self, report: Report, change: Change, finding: Finding) -> Change:
        """Draw a finding while it can be read, if its change may come to be shown in full."""
        change = replace(change, likeness=finding.likeness)
        if report.position(change) >= (_LISTED if report.would_lead(change) else _SHOWN_IN_FULL):
            return change
        if self._size > 2 * _DRAWN_BYTES:
            self._drop_figures(report)
        figures = self._templates.get_template("figures.html").render(
            figures=figures_of(finding),
            names={"golden": finding.terms.old, "actual": finding.terms.new},
            labels=changed_labels(finding),
        )
        self._figures[change.rank] = figures.strip()
        self._size += len(figures)
        return change.with_details(finding)

    def _drop_figures(self, report: Report) -> None:
        """Keep the figures that fit a page, those of each group's first change before any other."""
        leaders = {group[0].rank for group in overview.groups_of(report.changes)}
        self._size = 0
        for rank in sorted(filter(self._figures.get, self._figures), key=lambda one: (one not in leaders, one)):
            if self._size < _DRAWN_BYTES:
                self._size += len(self._figures[rank])
            else:
                del self._figures[rank]

    def render(self, report: Report) -> str:
        self._drop_figures(report)
        listed = report.changes[:_LISTED]
        present = {state for change in listed for state in (change.kind, *overview.states_of(change))}
        states = {str(kind): report.sides.label(kind) for kind in KINDS} | overview.STATES
        states["behind"] = "not updated elsewhere"
        filters = {
            "hardware": {name: name for name in overview.hardware_of(listed)},
            "dtype": {name: name for name in sorted({visible(change.dtype) for change in listed})},
            "change": {state: words for state, words in states.items() if state in present},
        }
        script, groups = _source("page.js"), overview.groups_of(listed)
        return self._templates.get_template("page.html").render(
            sides=report.sides,
            changes=report.changes,
            groups=groups,
            open_at_first=_OPEN if len(groups) <= _FEW else 0,
            left_out=report.changes[_LISTED:],
            figures=self._figures,
            filters=filters,
            leaf_lists={names: number for number, names in enumerate(dict.fromkeys(map(_leaf_names, listed)))},
            style=Markup(_source("page.css") + _source("figures.css")),
            script=Markup(script),
            script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"visible": visible, "spelled": _spelled, "prose": _prose, "count": "{:,}".format}
    environment.filters["kind"] = lambda figure: type(figure).__name__
    environment.globals |= {"overview": overview, "counted": counted, "ramps": RAMPS}
    environment.globals |= {"gauge": _gauge, "outlines": _outlines, "paragraphs": _paragraphs, "leaves": _leaf_names}
    environment.globals |= {"in_html": _in_html, "code": partial(_tagged, "code"), "bold": partial(_tagged, "b")}
    return environment


def _source(name: str) -> str:
    return files("snapshot.report.page").joinpath(name).read_text("utf-8")


def _leaf_names(change: Change) -> tuple[str, ...]:
    return tuple(place_of(leaf.path) for leaf in change.leaves)


def _prose(text: str) -> Markup:
    """Escape text, and keep a browser from breaking a number such as 1e-05 at its hyphen."""
    return Markup(re.sub(r"\b[\d.]+e-\d+", r'<span class="number">\g<0></span>', str(escape(text))))


def _tagged(tag: str, text: str) -> str:
    return f"<{tag}>{escape(visible(text))}</{tag}>"


def _in_html(phrase: Callable[..., str]) -> Markup:
    """Return a phrase that takes functions to format users' text with. Its other words are ours, and plain."""
    return Markup(phrase(partial(_tagged, "code"), lambda text: str(_prose(visible(text)))))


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
