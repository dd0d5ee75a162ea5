"""Describe the lines of a text that were compared one by one. arrays.py has the words for their numbers."""

from collections.abc import Iterator, Sequence

import numpy as np

from snapshot.compare.differences import ArrayDifference, Line, LinesDifference
from snapshot.compare.explain import Terms
from snapshot.compare.measure import Measured, rounded_up
from snapshot.compare.options import Options
from snapshot.compare.printed import LARGEST_LAST_PLACE
from snapshot.compare.texts import TextLabels
from snapshot.text import counted, cut, quoted, visible

_LINES_SHOWN, _WIDTH, _WORDS_SHOWN = 10, 240, 60


def reworded_lines(difference: LinesDifference, terms: Terms, *, is_verbose: bool) -> Iterator[str]:
    """Describe the lines that have other words, or no partner. The first line sums it up."""
    if difference.is_all_ignored:
        yield f"ignore_lines matches every line of {terms.the_old}, so nothing is left to compare; narrow it"
        return
    (was, now), first = difference.counts, difference.lines[0].number
    if was != now:
        yield f"{terms.both('has', counted(was, 'line'), f'{now:,}')}; they part at line {first}"
    elif spot := difference.spot:
        sides = (quoted(side, _WORDS_SHOWN) if side else "nothing" for side in (spot.golden, spot.actual))
        yield f"at line {difference.lines[1].number}, column {spot.column}, {terms.both('has', *sides)}"
    else:
        yield f"the text differs at line {difference.lines[1].number}"
    yield from _listed(difference.lines, len(difference.lines) if is_verbose else _LINES_SHOWN)


def text_labels(difference: ArrayDifference) -> TextLabels | None:
    """Return the labels of the numbers, if they stand in the lines of a text."""
    labels = difference.labels[0] if difference.labels else None
    return labels if isinstance(labels, TextLabels) and labels.has_lines else None


def moved_lines(difference: ArrayDifference) -> Iterator[str]:
    """Show the first lines of a text in which a number is outside its tolerance, and none that has only noise."""
    if labels := text_labels(difference):
        found = (start + judged.at[judged.outside] for start, _, _, judged in difference.pair.blocks(brief=True))
        yield from _listed(list(labels.lines(np.concatenate(list(found)), _LINES_SHOWN)), _LINES_SHOWN)


def ways_to_pass(difference: ArrayDifference, measured: Measured) -> Sequence[Options]:
    """An atol that covers the last digit of a text's largest number would hide any change in the others."""
    error = measured.worst[0].error if measured.worst else None
    if not difference.tolerance.last_places or not error or error == measured.max_error:
        return measured.would_pass
    both = Options(rtol=rounded_up(max(LARGEST_LAST_PLACE, difference.tolerance.rtol)), atol=rounded_up(error))
    return [way for way in measured.would_pass if way.rtol] or [both]


def _listed(lines: Sequence[Line], most: int) -> Iterator[str]:
    for line in lines[:most]:
        yield f"  {'+' if line.is_actual else '-'} {line.number}: {cut(visible(line.text.expandtabs()), _WIDTH)}"
    if len(lines) > most:
        yield "  ... and more"
