"""Build the details that a report shows below the heading of a change."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from snapshot.compare.explain import Explained
from snapshot.compare.spread import origin_of
from snapshot.report.change import Change, Comparison, Details
from snapshot.report.differences import differences_lines, error_lines
from snapshot.report.likeness import hinted, looks_like
from snapshot.report.new_labels import new_labels_lines
from snapshot.report.phrases import cut
from snapshot.report.provenance import provenance_lines
from snapshot.report.spread import Spread, spread_of
from snapshot.report.tolerances import recorded_options_text
from snapshot.report.traces import TraceWords
from snapshot.report.weight import place_of
from snapshot.store.listing import value_lines
from snapshot.text import visible
from snapshot.values.steps import is_trace
from snapshot.values.tree import Value

_PREVIEW_LINES = 12
_WIDTH = 500


def detailed(comparison: Comparison, drawn: str = "") -> Change:
    spread = _spread(comparison)
    lines = tuple(cut(visible(line), _WIDTH) for line in _lines(comparison, spread))
    hint = place = ""
    if comparison.old and comparison.differences and comparison.change.weight:
        shown = hinted(comparison.old.value, comparison.differences)
        hint, place = looks_like(shown), place_of(shown.difference.path)
        place = "" if place == comparison.change.weight.place else place
    return replace(comparison.change, details=Details(lines, hint, place, spread.in_order, drawn))


def _spread(comparison: Comparison) -> Spread:
    old, new, weight = comparison.old, comparison.new, comparison.change.weight
    if not (old and new and weight) or (is_trace(old.value) and is_trace(new.value)):
        return Spread()
    # Of two large files only some arrays are described, and a run could span one that is not.
    is_whole = len(weight.leaves) == len(comparison.differences)
    return spread_of(old.value, new.value, comparison.differences) if is_whole else Spread()


def _lines(comparison: Comparison, spread: Spread) -> Iterator[str]:
    old, new = comparison.old, comparison.new
    if old and new:
        if is_trace(old.value) and is_trace(new.value) and comparison.differences:
            trace = TraceWords(old.value, comparison.differences)
            yield f"first changed at {trace.origin()}"
            yield from (*trace.first_lines(), *trace.other_lines("changed"), trace.matching_text())
        else:
            yield from differences_lines(_origin_first(old.value, comparison.differences))
            yield from filter(None, spread)
        yield from new_labels_lines(comparison.differences)
        yield from error_lines(old.value, new.value)
        yield from provenance_lines(old.provenance, new.provenance)
        if old.options != new.options:  # The change is measured with the new options.
            was, now = (recorded_options_text(side) or "none" for side in (old, new))
            yield f"the test's options were {was}, now {now}"
    elif golden := old or new:
        lines = list(islice(value_lines(golden.value), _PREVIEW_LINES + 1))
        yield from lines[:_PREVIEW_LINES]
        if lines[_PREVIEW_LINES:]:
            yield "... and more"


def _origin_first(golden: Value, differences: Sequence[Explained]) -> list[Explained]:
    """Put the origin first, then the leaves outside their tolerance, then the rest, each in the value's own order."""
    origin = origin_of(golden, differences) if differences else None
    return sorted(differences, key=lambda one: (one is not origin, one.difference.passed))
