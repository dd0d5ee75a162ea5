"""Describe leaves and their elements in a few words.

The words are the same on every machine, because listings are committed.
"""

from typing import Any

import numpy as np

from snapshot.text import counted, quoted
from snapshot.values.dtypes import is_time
from snapshot.values.tree import SCALARS, Leaf

_NOUNS = {
    "none": "None",
    "text": "text",
    "bytes": "bytes",
    "generation": "a generation",
    "error": "an error",
    "enum": "an enum",
}
_COUNTED = {
    "trace": ("a trace", "step"),
    "mapping": ("a mapping", "item"),
    "ordered": ("an ordered mapping", "item"),
    "sequence": ("a sequence", "item"),
    "mixed": ("a sequence", "scalar"),
    "set": ("a set", "item"),
    "dataset": ("a dataset", "variable"),
    "series": ("a series", "row"),
    "column": ("a column", "row"),
}
_SHAPED = {"labelled": "a labelled array", "sparse": "a sparse array", "image": "an image", "quantity": "a quantity"}
_ARRAY_NOUNS = {"text_array": "text", "bytes_array": "bytes", "bigint": "large integer", "record": "structured"}


def form_of(leaf: Leaf) -> str:
    """Return the kind and shape of a leaf in words, like "float32 (2, 3)"."""
    if leaf.kind in _COUNTED:
        noun, item = _COUNTED[leaf.kind]
        return f"{noun} of {counted(sum(leaf.shape), item)}"
    if leaf.kind == "table":
        return f"a table of {counted(leaf.shape[0], 'row')} and {counted(leaf.shape[1], 'column')}"
    if leaf.kind in _SHAPED or (leaf.kind in SCALARS and not leaf.shape):
        return _SHAPED.get(leaf.kind, f"a {leaf.kind}") + (f" {leaf.shape}" if leaf.shape else "")
    return _NOUNS.get(leaf.kind) or f"{_ARRAY_NOUNS.get(leaf.kind, leaf.kind)} {leaf.shape or 'scalar'}"


def element_text(kind: str, element: Any, limit: int | None = None) -> str:
    """Return an element as text. A float gets the fewest digits that tell it from every other number of its dtype."""
    if isinstance(element, str):
        return quoted(element, limit)
    if isinstance(element, np.complexfloating):
        real, imaginary = element_text(kind, element.real), element_text(kind, element.imag)
        return f"{real}{'' if imaginary.startswith('-') else '+'}{imaginary}j"
    if isinstance(element, np.floating):
        digits = np.format_float_scientific(element, trim="-")
        return digits if element.itemsize > 8 else repr(float(digits))
    if kind == "bigint":
        return hex(element) if element.bit_length() > 2000 else str(element)
    if is_time(kind) and np.datetime_data(kind)[0] != "generic":
        return str(np.array(element).view(kind)[()])
    return str(element)
