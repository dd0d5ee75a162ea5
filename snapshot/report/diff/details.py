"""What is said of a change beyond its one line."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile

from snapshot.compare.differences import Difference, Divergence
from snapshot.report.diff.change import Change, Comparison, Details
from snapshot.report.diff.figures import Figure
from snapshot.report.diff.words import cut
from snapshot.report.differences import differences_lines, error_lines
from snapshot.report.failure import provenance_lines
from snapshot.store.listing import block_lines
from snapshot.store.model import Golden
from snapshot.text import visible

_LOOKS_LIKE = "looks like: "
_PREVIEW_LINES = 12
_WIDTH = 500


def detailed(comparison: Comparison, figures: tuple[Figure, ...] = ()) -> Change:
    lines = tuple(cut(visible(line), _WIDTH) for line in _lines(comparison))
    looks_like = _looks_like(comparison.differences[0], lines) if comparison.differences else ""
    return replace(comparison.change, details=Details(lines, looks_like, figures))


def _looks_like(largest: Difference, lines: tuple[str, ...]) -> str:
    """Of the largest difference only: noise in another leaf must not vouch for it."""
    if isinstance(largest, Divergence):
        return "a near tie, which noise can flip" if largest.is_near_tie and not largest.moved_before else ""
    indent = "  " if largest.path else ""
    own = takewhile(lambda line: line.startswith(indent), lines[1:])
    return next((line.removeprefix(indent + _LOOKS_LIKE) for line in own if line.startswith(indent + _LOOKS_LIKE)), "")


def _lines(comparison: Comparison) -> Iterator[str]:
    old, new = comparison.old, comparison.new
    if old and new:
        yield from differences_lines(comparison.differences)
        yield from error_lines(old.value, new.value)
        yield from provenance_lines(old.provenance, new.provenance)
        if old.options != new.options:  # the change is weighed by the new ones
            yield f"the test's options were {_options_text(old)}, now {_options_text(new)}"
    elif golden := old or new:
        lines = [line.removeprefix("  ") for line in islice(block_lines(golden), 1, _PREVIEW_LINES + 2)]
        yield from lines[:_PREVIEW_LINES]
        if lines[_PREVIEW_LINES:]:
            yield "... and more"


def _options_text(golden: Golden) -> str:
    return ", ".join(f"{name}={given!r}" for layer in golden.options for name, given in layer.items()) or "none"
