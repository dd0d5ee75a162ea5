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
from snapshot.values.tree import CONTAINERS, Value

_MAX_SHOWN_IN_FULL = 50
_MAX_NAMED = 50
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
        if path := one.difference.path:
            yield f"{path_text(path)}: {first}"
            yield from (f"  {line}" for line in rest)
        else:
            yield from (first, *rest)
    if more := shown[_MAX_SHOWN_IN_FULL:]:
        paths = ", ".join(visible(one.difference.path) for one in more[:_MAX_NAMED])
        yield f"and {len(more):,} more: {paths}{', ...' if len(more) > _MAX_NAMED else ''}"


def path_text(path: str) -> str:
    """Return a leaf's path, spelled as in a rule's `path`."""
    item = re.fullmatch(r"\[(\d+)\]", path)
    return f"{path} (item {item[1]})" if item else visible(path)


def suspicion_text(suspicion: Suspicion) -> str:
    place = f" in {path_text(suspicion.path)}" if suspicion.path else ""
    return _SIGNS[suspicion.sign] + place + (f" and {suspicion.others:,} more" if suspicion.others else "")


def leaf_lines(shown: Explained, inputs: Mapping[str, Value]) -> Iterator[str]:
    """Describe the difference of one leaf. The first line sums it up."""
    match difference := shown.difference:
        case StructureDifference():
            yield structure_text(difference)
        case TextDifference():
            yield from text_lines(difference)
        case Divergence():
            yield from divergence_lines(difference)
        case ArrayDifference():
            yield from array_lines(difference, shown.measured, inputs)


def structure_text(difference: StructureDifference) -> str:
    golden, actual = difference.golden, difference.actual
    if golden and actual:
        if golden.kind == actual.kind:
            what = "length" if golden.kind == "sequence" else "shape"
        elif {golden.kind, actual.kind} & (CONTAINERS | {"text", "bytes"}):
            what = "structure"
        else:
            what = "dtype" if golden.shape == actual.shape else "dtype and shape"
        return f"another {what}: the golden is {form_of(golden)}, the actual {form_of(actual)}"
    if golden:
        return f"gone: the golden has {form_of(golden)} here"
    assert actual
    return f"new: the golden has nothing here, the actual {form_of(actual)}"


def error_lines(golden: Value, actual: Value) -> Iterator[str]:
    """Describe the exception if only one of the two sides raised one."""
    for name, value, other in (("golden", golden, actual), ("actual", actual, golden)):
        if value.label == "error" != other.label:
            texts = {leaf.path: leaf.text() for leaf in value.leaves if leaf.kind == "text"}
            yield f"the {name} raised {visible(texts.get('type', ''))}: {quoted(texts.get('message', ''), 400)}"
