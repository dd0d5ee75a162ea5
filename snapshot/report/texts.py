"""Describe how a text or a generation differs, in lines for a terminal."""

import difflib
import re
from collections.abc import Iterator
from itertools import islice

from snapshot.compare.differences import Choice, Divergence, TextDifference
from snapshot.compare.measure import rounded_up
from snapshot.text import counted, quoted, shared_start

_CONTEXT = 60  # In characters.
_DIFF_LINES = 20
_DIFF_WINDOW = 200  # Only this many lines from the first difference on are compared, since difflib is quadratic.


def text_lines(difference: TextDifference, *, is_verbose: bool = False) -> Iterator[str]:
    golden, actual = difference.golden, difference.actual
    shared = len(shared_start(golden, actual))
    what = "bytes differ from byte" if difference.of_bytes else "text differs from character"
    yield f"the {what} {shared:,} on"
    start = max(0, shared - _CONTEXT)
    was, now = (text[max(0, golden.rfind("\n", 0, shared) - _CONTEXT) :].split("\n") for text in (golden, actual))
    is_one_line = max(len(was), len(now)) < 3 or shared - golden.rfind("\n", 0, shared) > 2 * _CONTEXT
    if is_one_line and not difference.of_bytes and (edit := list(_one_edit_lines(golden, actual, shared))):
        yield from edit
    elif is_one_line:
        for sign, text in (("- golden", golden), ("+ actual", actual)):
            yield f"  {sign} {'...' if start else ''}{quoted(text[start:], 4 * _CONTEXT)}"
    else:
        while len(was) > 2 < len(now) and was[-2:] == now[-2:]:  # Many equal lines confuse difflib.
            del was[-1], now[-1]
        lines = list(islice(difflib.unified_diff(was[:_DIFF_WINDOW], now[:_DIFF_WINDOW], n=1), 3, None))
        room = len(lines) if is_verbose else _DIFF_LINES
        for line in lines[:room]:
            yield "  ..." if line.startswith("@") else f"  {line[0]} {quoted(line[1:], 4 * _CONTEXT)}"
        if len(lines) > room:
            yield "  ... and more"
    if (pair := golden[shared : shared + 1] + actual[shared : shared + 1]) and not pair.isascii():
        code = "0x{:02X}" if difference.of_bytes else "U+{:04X}"
        yield f"  there: {' against '.join(code.format(ord(character)) for character in pair)}"


def _one_edit_lines(golden: str, actual: str, shared: int) -> Iterator[str]:
    """Describe words that were inserted or removed in one place, if that is all and the two sides would not show it."""
    short, long = sorted((golden, actual), key=len)
    start = short.rfind(" ", 0, shared) + 1  # The new words may begin with the same letters as those after them.
    stop = start + len(long) - len(short)
    words, rest = long[start:stop], short[start:]
    if len(rest) > _CONTEXT and long[stop:] == rest and words.endswith(" ") and words.strip():
        sign, verb = ("+", "inserted") if long is actual else ("-", "removed")
        yield f"  {sign} {quoted(words, 4 * _CONTEXT)}"
        yield f"  {counted(len(words.split()), 'word')} {verb} before {quoted(rest, _CONTEXT)}; the rest is the same"


def divergence_lines(divergence: Divergence) -> Iterator[str]:
    shared = _shared_words(divergence.golden_text, divergence.actual_text)
    kind = "sampled generation" if divergence.sampled else "generation"
    yield f"the {kind} diverges at token {divergence.step}, after {counted(divergence.step, 'shared token')}"
    yield f"  shared  {'...' if len(shared) > 2 * _CONTEXT else ''}{quoted(shared[-2 * _CONTEXT :])}"
    sides = (
        ("golden", divergence.golden_text, divergence.golden, divergence.actual),
        ("actual", divergence.actual_text, divergence.actual, divergence.golden),
    )
    for name, text, choice, other in sides:
        yield f"  {name}  {quoted(text[len(shared) :], 2 * _CONTEXT)}  {_choice_text(choice, other)}"
    if divergence.passed:
        yield f"a near tie, within near_tie={divergence.near_tie}"
    elif divergence.is_near_tie and divergence.moved_before:
        yield "a near tie, but the log-probabilities before it have moved too, so near_tie alone would not pass"
    elif divergence.is_near_tie:
        margin = max(divergence.golden.margin or 0, divergence.actual.margin or 0)
        yield f"a near tie, which noise can flip; would pass with near_tie={rounded_up(margin):g}"
    elif divergence.sampled and divergence.near_tie is not None:
        yield "near_tie never applies to sampled text"


def _shared_words(golden: str, actual: str) -> str:
    """Return the start that two texts share, without a partly shared last word.

    Two different tokens often begin with the same letters, which should not be shown as shared.
    """
    shared = shared_start(golden, actual)
    goes_on = any(text[len(shared) : len(shared) + 1].isalnum() for text in (golden, actual))
    begun = re.search(r"\s(\w+)\Z", shared[-_CONTEXT:]) if goes_on else None
    return shared.removesuffix(begun[1]) if begun else shared


def _choice_text(choice: Choice, other: Choice) -> str:
    if choice.token is None:
        return "(ends here)"
    if choice.margin is None:
        return f"(token {choice.token})"
    return f"(token {choice.token}; margin {choice.margin:.3g} from its best to token {other.token})"
