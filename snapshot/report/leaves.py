"""Describe how one leaf differs, in full or in one line."""

from collections.abc import Iterator, Mapping, Sequence

from snapshot.compare.differences import ArrayDifference, Divergence, StructureDifference, TextDifference
from snapshot.compare.explain import Explained
from snapshot.report.arrays import array_lines, count_line, worst_text
from snapshot.report.diagnosis import diagnosis_text
from snapshot.report.places import index_text
from snapshot.report.texts import divergence_lines, text_lines
from snapshot.report.tolerances import tolerance_text
from snapshot.text import first_few, quoted
from snapshot.values.describe import form_of
from snapshot.values.paths import label_in, plain_path
from snapshot.values.tree import CONTAINERS, Leaf, Value

_KEYS_SHOWN = 6
_SHORT_TEXT = 80


def leaf_lines(shown: Explained, inputs: Mapping[str, Value], verbosity: int = 0) -> Iterator[str]:
    """Describe the difference of one leaf. The first line sums it up."""
    match difference := shown.difference:
        case StructureDifference():
            yield structure_text(difference)
        case TextDifference() if _is_short_part(difference):
            yield _both_texts(difference)
        case TextDifference():
            yield from text_lines(difference, is_verbose=verbosity > 0)
        case Divergence():
            yield from divergence_lines(difference)
        case ArrayDifference():
            yield from array_lines(difference, shown, inputs)


def leaf_line(shown: Explained, known_source: str = "") -> str:
    """Describe it in one line. A tolerance from `known_source` is not spelled out again."""
    difference = shown.difference
    if isinstance(difference, TextDifference) and _is_short(difference) and not _is_short_part(difference):
        return f"{next(leaf_lines(shown, {}))}: {_both_texts(difference)}"
    if isinstance(difference, ArrayDifference) and not difference.tolerance.step:
        line = _array_line(difference, shown, known_source)
    else:
        line = next(leaf_lines(shown, {}))
    return line + (f"; looks like: {diagnosis_text(shown.diagnosis)}" if shown.has_clue and shown.diagnosis else "")


def _array_line(difference: ArrayDifference, shown: Explained, known_source: str) -> str:
    measured = shown.measured
    bound = "tolerance" if difference.tolerance.source == known_source else tolerance_text(difference.tolerance)
    if not difference.golden.shape and measured.worst:
        verdict = f", {'within' if difference.passed else 'outside'} {bound}" if difference.golden.is_numeric else ""
        return worst_text(difference, measured.worst[0]) + verdict
    line = count_line(difference, measured, bound)
    if shown.departure:
        line += f", first at {index_text(difference, shown.departure.position)}"
    if measured.max_error is not None:
        line += f", by up to {measured.max_error:.3g}"
    is_labelled = measured.worst and difference.labels and difference.labels[0].at(measured.worst[0].index)
    if measured.worst and (is_labelled or measured.max_error is None):
        line += f"; {worst_text(difference, measured.worst[0])}"
    return line


def _is_short_part(difference: TextDifference) -> bool:
    """Return whether it is a unit, a date or the like, which is best read whole."""
    is_part = label_in(difference.path) or plain_path(difference.path) != difference.path
    return bool(is_part) and _is_short(difference)


def _is_short(difference: TextDifference) -> bool:
    return max(len(difference.golden), len(difference.actual)) <= _SHORT_TEXT


def _both_texts(difference: TextDifference) -> str:
    return f"the golden has {quoted(difference.golden)}, the actual {quoted(difference.actual)}"


def _order_text(what: str, was: Sequence[str], now: Sequence[str]) -> str:
    first = next((at for at, (old, new) in enumerate(zip(was, now, strict=True)) if old != new), 0)
    golden, actual = ("..., " * bool(first) + first_few(keys[first:], _KEYS_SHOWN) for keys in (was, now))
    return f"another {what}: the golden has {golden}; the actual {actual}"


def structure_text(difference: StructureDifference) -> str:
    golden, actual = difference.golden, difference.actual
    if golden and difference.order:
        return _order_text("order of columns" if golden.kind == "table" else "order", *difference.order)
    if golden and actual:
        if difference.gained and difference.forms:
            return f"new labels: the golden is {difference.forms[0]}, the actual {difference.forms[1]}"
        if golden.kind == actual.kind:
            what = "length" if golden.kind == "sequence" else "shape"
        elif {golden.kind, actual.kind} & (CONTAINERS | {"text", "bytes"}):
            what = "structure"
        else:
            what = "dtype" if golden.shape == actual.shape else "dtype and shape"
        was, now = difference.forms or (form_of(golden), form_of(actual))
        return f"another {what}: the golden is {was}, the actual {now}"
    if golden:
        return f"gone: the golden has {_label_or_form(golden)} here"
    assert actual
    return f"new: the golden has nothing here, the actual {_label_or_form(actual)}"


def _label_or_form(leaf: Leaf) -> str:
    return quoted(leaf.text(), _SHORT_TEXT) if leaf.kind == "text" and label_in(leaf.path) else form_of(leaf)
