"""Build the details that a report shows below the heading of a change."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from snapshot.compare.differences import Divergence
from snapshot.compare.explain import Explained
from snapshot.report.diagnosis import diagnosis_text
from snapshot.report.differences import differences_lines, error_lines
from snapshot.report.provenance import provenance_lines
from snapshot.report.tolerances import recorded_options_text
from snapshot.report.traces import TraceWords
from snapshot.review.change import Change, Comparison, Details
from snapshot.review.figures import Figure
from snapshot.review.phrases import cut
from snapshot.store.listing import value_lines
from snapshot.text import visible
from snapshot.values.steps import is_trace

_PREVIEW_LINES = 12
_WIDTH = 500


def detailed(comparison: Comparison, figures: tuple[Figure, ...] = ()) -> Change:
    lines = tuple(cut(visible(line), _WIDTH) for line in _lines(comparison))
    looks_like = _looks_like(comparison.differences[0]) if comparison.differences else ""
    return replace(comparison.change, details=Details(lines, looks_like, figures))


def _looks_like(largest: Explained) -> str:
    """Return the hint for the largest difference only, so that noise in another leaf cannot make it look harmless."""
    if isinstance(divergence := largest.difference, Divergence):
        return "a near tie, which noise can flip" if divergence.is_near_tie and not divergence.moved_before else ""
    return diagnosis_text(largest.diagnosis) if largest.diagnosis else ""


def _lines(comparison: Comparison) -> Iterator[str]:
    old, new = comparison.old, comparison.new
    if old and new:
        if is_trace(old.value) and is_trace(new.value) and comparison.differences:
            trace = TraceWords(old.value, comparison.differences)
            yield f"first changed at {trace.origin()}"
            yield from (*trace.first_lines(), *trace.other_lines("changed"), trace.matching_text())
        else:
            yield from differences_lines(comparison.differences)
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
