"""Parse and cast the elements of a file for a given dtype."""

import math
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from snapshot.files.plain import dtype_of
from snapshot.files.tables import BOOLEANS, MISSING
from snapshot.values.dtypes import COMPLEX_PARTS, FLOATS
from snapshot.values.stored_form import Array, kind_of
from snapshot.values.tree import Leaf


class Misfit(ValueError):
    """A file's contents cannot be the value that a test checks."""


def parsed(cells: tuple[Any, ...], leaf: Leaf) -> Any:
    """Return the texts of a column, or of rows, as elements of the leaf's kind. Text has no axes of length one."""
    size = math.prod(leaf.shape)
    if not any(cells[size:]):  # pytest-regressions fills up the shorter columns with empty cells.
        cells = cells[:size]
    texts = np.array(cells, object)
    if texts.squeeze().shape != tuple(length for length in leaf.shape if length != 1) and (size or texts.size):
        raise Misfit(f"the file has the shape {texts.shape}")
    elements = []
    for text in texts.flat:
        try:
            elements.append(_element(text, leaf.kind))
        except (ValueError, KeyError, OverflowError, InvalidOperation):
            raise Misfit(f"the file has {text!r}") from None
    array = np.array(elements, object if leaf.kind in ("text", "text_array", "bigint") else None).reshape(leaf.shape)
    return array.tolist() if leaf.kind in ("text", "bigint") else array


def _element(text: str, kind: str) -> object:
    if kind in ("text", "text_array"):
        return text
    text = text.strip()
    if kind in FLOATS:
        return math.nan if text in MISSING else complex(text) if kind in COMPLEX_PARTS else float(text)
    if kind == "bool":
        return {**BOOLEANS, "1": True, "0": False}[text.lower()]
    if kind.startswith("datetime64"):
        if text not in MISSING and text != "NaT" and (moment := datetime.fromisoformat(text)).tzinfo:
            return np.datetime64(moment.astimezone(UTC).replace(tzinfo=None))
        return np.datetime64("NaT" if text in MISSING else text)
    if (number := Decimal(text)).adjusted() > 4000 or number != int(number):
        raise ValueError
    return int(number)


def cast(obj: object, kind: str) -> tuple[Array, bool]:
    """Return the numbers in a dtype, and whether that rounded them. Only floats may be rounded."""
    array = np.asarray(obj)
    own = kind_of(array.dtype)
    if not own or ("64[" in own or own == "datetime64") != ("64[" in kind):
        raise Misfit("the file has something else")
    if own in COMPLEX_PARTS and kind not in COMPLEX_PARTS:
        raise Misfit(f"the file has {own}")
    with np.errstate(all="ignore"):
        result = array.astype(dtype_of(kind))
        back = result.real if kind in COMPLEX_PARTS and own not in COMPLEX_PARTS else result
        is_rounded = not np.all((back.astype(array.dtype) == array) | ((back != back) & (array != array)))
        if kind in FLOATS:
            is_lost = bool(np.any(np.isfinite(result) != np.isfinite(array)))
        else:
            is_lost = is_rounded or ("64[" not in kind and bool(np.any((result < 0) != (array < 0))))
    if is_lost:
        raise Misfit(f"the file has numbers that {kind} cannot hold")
    return result, is_rounded
