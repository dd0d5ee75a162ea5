"""Describe the differences of one value, in lines for a terminal. Both failures and reviews use this."""

import re
from collections.abc import Iterator, Mapping, Sequence

from snapshot.compare.differences import ArrayDifference, Divergence, StructureDifference, TextDifference
from snapshot.compare.explain import Explained
from snapshot.compare.suspicious import Suspicion
from snapshot.report.arrays import array_lines
from snapshot.report.diagnosis import diagnosis_text
from snapshot.report.texts import divergence_lines, text_lines
from snapshot.text import quoted, visible
from snapshot.values.describe import form_of
from snapshot.values.paths import label_in, plain_path
from snapshot.values.tree import CONTAINERS, Leaf, Value

_MAX_SHOWN_IN_FULL = 50
_MAX_NAMED = 50
_KEYS_SHOWN = 6
_SHORT_TEXT = 80
_SIGNS = {
    "empty": "the text is now empty",
    "repeats": "the text now repeats itself",
    "nan": "there are new NaN",
    "infinite": "there are new infinite values",
    "constant": "the numbers are now constant",
}


def differences_lines(shown: Sequence[Explained], inputs: Mapping[str, Value] | None = None) -> Iterator[str]:
    for one in shown[:_MAX_SHOWN_IN_FULL]:
        first, *rest = leaf_lines(one, inputs or {})
        if one.diagnosis:
            rest.append(f"looks like: {diagnosis_text(one.diagnosis)}")
        if path := plain_path(one.difference.path):
            yield f"{path_text(path)}: {first}"
            yield from (f"  {line}" for line in rest)
        else:
            yield from (first, *rest)
    if more := shown[_MAX_SHOWN_IN_FULL:]:
        paths = ", ".join(visible(plain_path(one.difference.path)) for one in more[:_MAX_NAMED])
        yield f"and {len(more):,} more: {paths}{', ...' if len(more) > _MAX_NAMED else ''}"


def path_text(path: str) -> str:
    """Return a leaf's path, spelled as in a rule's `path`."""
    path = plain_path(path)
    item = re.fullmatch(r"\[(\d+)\]", path)
    return f"{path} (item {item[1]})" if item else visible(path)


def suspicion_text(suspicion: Suspicion) -> str:
    place = f" in {path_text(suspicion.path)}" if plain_path(suspicion.path) else ""
    return _SIGNS[suspicion.sign] + place + (f" and {suspicion.others:,} more" if suspicion.others else "")


def leaf_lines(shown: Explained, inputs: Mapping[str, Value]) -> Iterator[str]:
    """Describe the difference of one leaf. The first line sums it up."""
    match difference := shown.difference:
        case StructureDifference():
            yield structure_text(difference)
        case TextDifference() if _is_short_part(difference):
            yield f"the golden has {quoted(difference.golden)}, the actual {quoted(difference.actual)}"
        case TextDifference():
            yield from text_lines(difference)
        case Divergence():
            yield from divergence_lines(difference)
        case ArrayDifference():
            yield from array_lines(difference, shown.measured, inputs)


def _is_short_part(difference: TextDifference) -> bool:
    """Return whether it is a unit, a date or the like, which is best read whole."""
    is_part = label_in(difference.path) or plain_path(difference.path) != difference.path
    return bool(is_part) and max(len(difference.golden), len(difference.actual)) <= _SHORT_TEXT


def _order_text(what: str, was: Sequence[str], now: Sequence[str]) -> str:
    first = next((at for at, (old, new) in enumerate(zip(was, now, strict=True)) if old != new), 0)
    stop = first + _KEYS_SHOWN
    golden, actual = (
        ", ".join(["..."] * bool(first) + [*keys[first:stop]] + ["..."] * (stop < len(keys))) for keys in (was, now)
    )
    return f"another {what}: the golden has {golden}; the actual {actual}"


def structure_text(difference: StructureDifference) -> str:
    golden, actual = difference.golden, difference.actual
    if golden and difference.order:
        return _order_text("order of columns" if golden.kind == "table" else "order", *difference.order)
    if golden and actual:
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


def error_lines(golden: Value, actual: Value) -> Iterator[str]:
    """Describe the exception if only one of the two sides raised one."""
    for name, value, other in (("golden", golden, actual), ("actual", actual, golden)):
        if value.label == "error" != other.label:
            texts = {leaf.path: leaf.text() for leaf in value.leaves if leaf.kind == "text"}
            yield f"the {name} raised {visible(texts.get('type', ''))}: {quoted(texts.get('message', ''), 400)}"
