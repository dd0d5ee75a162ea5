"""Name a leaf, and describe how it differs, in full or in one line. arrays.py has the words for numbers."""

import difflib
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from snapshot.compare.diagnosis import Diagnosis, Region
from snapshot.compare.differences import (
    ArrayDifference,
    Choice,
    Divergence,
    LinesDifference,
    StructureDifference,
    TextDifference,
)
from snapshot.compare.explain import Explained, Terms
from snapshot.compare.measure import rounded_up
from snapshot.compare.suspicious import Suspicion
from snapshot.report.alike import rounded_amount
from snapshot.report.arrays import array_line, array_lines, movement_text
from snapshot.report.texts import reworded_lines
from snapshot.text import counted, first_few, quoted, shared_start, visible
from snapshot.values.describe import form_of
from snapshot.values.paths import label_in, plain_path
from snapshot.values.steps import split_step
from snapshot.values.tree import CONTAINERS, Leaf, Value

_KEYS_SHOWN = 6
_SHORT_TEXT = 80
_CONTEXT = 60  # In characters.
_DIFF_LINES = 20
_DIFF_WINDOW = 200  # Only this many lines from the first difference on are compared, since difflib is quadratic.
_NO_RECTANGLE = "; a CSV file is read as text if it has a title, empty or uneven rows, or words and no header"
_SIGNS = {  # For a change, and for one of two peers.
    "empty": ("the text is now empty", "the text is empty"),
    "repeats": ("the text now repeats itself", "the text repeats itself"),
    "nan": ("there are new NaN", "there are more NaN"),
    "infinite": ("there are new infinite values", "there are more infinite values"),
    "constant": ("the numbers are now constant", "the numbers are constant"),
}


def leaf_lines(shown: Explained, inputs: Mapping[str, Value], verbosity: int = 0) -> Iterator[str]:
    """Describe the difference of one leaf. The first line sums it up."""
    match difference := shown.difference:
        case StructureDifference():
            yield _structure_text(difference, shown.terms)
        case LinesDifference():
            yield from reworded_lines(difference, shown.terms, is_verbose=verbosity > 0)
        case TextDifference() if _is_short_label(difference):
            yield _both_texts(difference, shown.terms)
        case TextDifference():
            yield from _text_lines(difference, shown.terms, is_verbose=verbosity > 0)
        case Divergence():
            yield from _divergence_lines(difference, shown.terms)
        case ArrayDifference():
            yield from array_lines(difference, shown, inputs)


def leaf_line(shown: Explained, known_source: str = "") -> str:
    """Describe it in one line. A tolerance from `known_source` is not spelled out again."""
    difference = shown.difference
    line = array_line(difference, shown, known_source) if isinstance(difference, ArrayDifference) else None
    line = line or next(leaf_lines(shown, {}))
    if type(difference) is TextDifference and _is_short(difference) and not _is_short_label(difference):
        return f"{line}: {_both_texts(difference, shown.terms)}"
    return line + (f"; looks like: {diagnosis_text(shown.specific_diagnosis)}" if shown.specific_diagnosis else "")


def movement_line(shown: Explained) -> str:
    """Say in one line what changed, whatever its tolerance."""
    difference = shown.difference
    return movement_text(difference, shown) if isinstance(difference, ArrayDifference) else next(leaf_lines(shown, {}))


def source_of(shown: Explained) -> str:
    """Return where a leaf's tolerance comes from, if it is an array."""
    return shown.difference.tolerance.source if isinstance(shown.difference, ArrayDifference) else ""


def path_text(path: str) -> str:
    """Return a leaf's path, spelled as in a rule's `path`."""
    path = plain_path(path)
    item = re.fullmatch(r"\[(\d+)\]", path)
    return f"{path} (item {item[1]})" if item else visible(path)


def place_of(path: str) -> str:
    """Return a leaf's path as people think of it, with a step under its name."""
    step, inner = split_step(plain_path(path))
    return inner if step is None else step.title + ("." if inner[:1] not in ("", "[") else "") + inner


def suspicion_text(suspicion: Suspicion) -> str:
    place = f" in {path_text(suspicion.path)}" if plain_path(suspicion.path) else ""
    of_a_change, of_a_peer = _SIGNS[suspicion.sign]
    sign = f"on {suspicion.side} {of_a_peer}" if suspicion.side else of_a_change
    return sign + place + (f" and {suspicion.others:,} more" if suspicion.others else "")


def _structure_text(difference: StructureDifference, terms: Terms) -> str:
    golden, actual = difference.golden, difference.actual
    step, inner = split_step(difference.path)
    if difference.after:
        return visible(f"out of order: it ran after {difference.after.title}, and in {terms.the_old} it runs before")
    if step and not inner and not actual:
        return f"missing: {terms.the_old} has this step, and it did not run"
    if step and not inner and not golden:
        return f"extra: it ran, and {terms.the_old} has no such step"
    if golden and difference.order:
        return _order_text("order of columns" if golden.kind == "table" else "order", *difference.order, terms)
    if golden and actual:
        if difference.gained and difference.forms:
            return f"new labels: {terms.both('is', *difference.forms)}"
        if golden.kind == actual.kind:
            what = "length" if golden.kind in ("sequence", "rows") else "shape"
        elif {golden.kind, actual.kind} & (CONTAINERS | {"text", "bytes"}):
            what = "structure"
        else:
            what = "dtype" if golden.shape == actual.shape else "dtype and shape"
        was, now = difference.forms or (form_of(golden), form_of(actual))
        has_rows = any(side.kind == "table" or (side.is_numeric and len(side.shape) == 2) for side in (golden, actual))
        hint = _NO_RECTANGLE if has_rows and not golden.path and "text" in (golden.kind, actual.kind) else ""
        return f"another {what}: {terms.both('has' if terms.are_peers else 'is', was, now)}{hint}"
    if golden:
        return f"gone: {terms.the_old} has {_label_or_form(golden)} here"
    assert actual
    return f"new: {terms.both('has', 'nothing here', _label_or_form(actual))}"


def _label_or_form(leaf: Leaf) -> str:
    return quoted(leaf.text(), _SHORT_TEXT) if leaf.kind == "text" and label_in(leaf.path) else form_of(leaf)


def _order_text(what: str, was: Sequence[str], now: Sequence[str], terms: Terms) -> str:
    first = next((at for at, (old, new) in enumerate(zip(was, now, strict=True)) if old != new), 0)
    golden, actual = ("..., " * bool(first) + first_few(keys[first:], _KEYS_SHOWN) for keys in (was, now))
    return f"another {what}: {terms.the_old} has {golden}; {terms.the_new} {actual}"


def _is_short_label(difference: TextDifference) -> bool:
    """Return whether it is a unit, a date or the like, which is best read whole."""
    is_label = label_in(difference.path) or plain_path(difference.path) != difference.path
    return bool(is_label) and _is_short(difference)


def _is_short(difference: TextDifference) -> bool:
    return max(len(difference.golden), len(difference.actual)) <= _SHORT_TEXT


def _both_texts(difference: TextDifference, terms: Terms) -> str:
    return terms.both("has", quoted(difference.golden), quoted(difference.actual))


def _text_lines(difference: TextDifference, terms: Terms, *, is_verbose: bool = False) -> Iterator[str]:
    golden, actual = difference.golden, difference.actual
    shared = len(shared_start(golden, actual))
    what = "bytes differ from byte" if difference.of_bytes else "text differs from character"
    yield f"the {what} {shared:,} on"
    start = max(0, shared - _CONTEXT)
    was, now = (text[max(0, golden.rfind("\n", 0, shared) - _CONTEXT) :].split("\n") for text in (golden, actual))
    is_one_line = max(len(was), len(now)) < 3 or shared - golden.rfind("\n", 0, shared) > 2 * _CONTEXT
    if is_one_line:
        width = max(len(terms.old), len(terms.new))
        for sign, name, text in (("-", terms.old, golden), ("+", terms.new, actual)):
            yield f"  {sign} {name:{width}} {'...' if start else ''}{quoted(text[start:], 4 * _CONTEXT)}"
    else:
        while len(was) > 2 < len(now) and was[-2:] == now[-2:]:  # Many equal lines confuse difflib.
            del was[-1], now[-1]
        lines = list(islice(difflib.unified_diff(was[:_DIFF_WINDOW], now[:_DIFF_WINDOW], n=1), 3, None))
        if terms.are_peers:  # Their order says nothing.
            yield f"  - is {terms.old}, and + is {terms.new}"
        room = len(lines) if is_verbose else _DIFF_LINES
        for line in lines[:room]:
            yield "  ..." if line.startswith("@") else f"  {line[0]} {quoted(line[1:], 4 * _CONTEXT)}"
        if len(lines) > room:
            yield "  ... and more"
    if (pair := golden[shared : shared + 1] + actual[shared : shared + 1]) and not pair.isascii():
        code = "0x{:02X}" if difference.of_bytes else "U+{:04X}"
        yield f"  there: {' against '.join(code.format(ord(character)) for character in pair)}"


def _divergence_lines(divergence: Divergence, terms: Terms) -> Iterator[str]:
    shared = _shared_words(divergence.golden_text, divergence.actual_text)
    kind = "sampled generation" if divergence.sampled else "generation"
    yield f"the {kind} diverges at token {divergence.step}, after {counted(divergence.step, 'shared token')}"
    width = max(map(len, ("shared", terms.old, terms.new)))
    yield f"  {'shared':{width}}  {'...' if len(shared) > 2 * _CONTEXT else ''}{quoted(shared[-2 * _CONTEXT :])}"
    sides = (
        (terms.old, divergence.golden_text, divergence.golden, divergence.actual),
        (terms.new, divergence.actual_text, divergence.actual, divergence.golden),
    )
    for name, text, choice, other in sides:
        yield f"  {name:{width}}  {quoted(text[len(shared) :], 2 * _CONTEXT)}  {_choice_text(choice, other)}"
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
        return f"(id {choice.token})"
    return f"(id {choice.token}; margin {choice.margin:.3g} from its best to id {other.token})"


def range_text(diagnoses: Iterable[Diagnosis | None]) -> str:
    """Return text like "scaled by 1.05 to 2.5" for alike changes. It is empty unless their amounts differ."""
    found = [one for one in diagnoses if one and one.kind in ("scaled", "offset")]
    if len({rounded_amount(one) for one in found}) < 2:
        return ""
    found.sort(key=lambda one: one.amount.real)
    return f"{found[0].kind} by {_amount_text(found[0])} to {_amount_text(found[-1])}"


def diagnosis_text(diagnosis: Diagnosis) -> str:
    """Return what follows "looks like"."""
    lies = "nearly all of the error is in" if diagnosis.kind == "concentrated" else "confined to"
    parts = [_kind_text(diagnosis), diagnosis.region and f"{lies} {_region_text(diagnosis.region)}"]
    return ", ".join(part for part in parts if part)


def _kind_text(diagnosis: Diagnosis) -> str:
    amount = diagnosis.amount
    match diagnosis.kind:
        case "transposed":
            return f"transposed, to the order of axes {diagnosis.axes}"
        case "reshaped":
            return "reshaped, the same numbers in the same order"
        case "permuted":
            return "permuted, the same numbers in another order"
        case "shifted":
            return f"shifted by one along axis {diagnosis.axes[0]}, towards the {'end' if amount == 1 else 'start'}"
        case "scaled" | "offset":
            return f"{diagnosis.kind} by {_amount_text(diagnosis)}"
        case "negated":
            return "sign flipped" + (" in some elements" if diagnosis.partly else "")
        case "conjugated":
            return "conjugated, the sign of the imaginary part flipped"
        case "zeroed":
            return "zeros" if diagnosis.partly else "all zeros"
        case "rounded":
            return f"rounded to a lower precision, that of {diagnosis.precision}"
        case "nonfinite":
            counts = ("NaN", diagnosis.nans), ("infinity", diagnosis.infinities)
            return " and ".join(f"new {name} in {counted(count, 'element')}" for name, count in counts if count)
        case "noise":
            return f"noise everywhere, about {amount.real:.1g} of the numbers' size"
        case "confined" | "concentrated":
            return ""


def _amount_text(diagnosis: Diagnosis) -> str:
    number, digits = diagnosis.amount, 4
    if diagnosis.kind == "scaled":  # A factor near 1 needs the digits that tell it from 1.
        digits -= min(0, math.ceil(math.log10(abs(number - 1) or 1)))
    if abs(number.imag) <= abs(number) * 10.0**-digits:
        return f"{number.real:.{digits}g}"
    return f"{number:.{digits}g}"


def _region_text(region: Region) -> str:
    """Name one row, column or tail of a vector or a matrix. Any other region is written as an index."""
    shape = region.shape
    if len(shape) > 2 or len(region.spans) > 1:
        spans = (region.spans.get(axis) for axis in range(len(shape)))
        return f"[{', '.join(':' if not s else str(s[0]) if s[0] == s[1] else f'{s[0]}:' for s in spans)}]"
    ((axis, (low, high)),) = region.spans.items()
    noun = "element" if len(shape) == 1 else ("row", "column")[axis]
    if low < high:
        return f"the tail, the last {high - low + 1:,} {noun}s"
    return f"the last {noun} ({noun} {low})" if high == shape[axis] - 1 else f"{noun} {low}"
