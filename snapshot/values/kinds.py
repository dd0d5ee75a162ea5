"""The few kinds that every library's values are turned into: tables, labelled arrays, quantities and so on.

docs/store-format.md lists the parts of each.

Parts come before the other children, except in a mapping or a dataset, where all are sorted. Some names are unusual:

- `definitions` are those of the names in a unit that are not the library's own.
- A table has `column_labels` if they are categories or periods, and `metadata` if it is of a subclass of pandas'.
  `index_columns` and `pandas_attrs` come from Arrow.
- A column's `parameters` and nested `fields` belong to its `type`. `type_codes` are a union's, and `null` is FITS's.
- The `dtype` of a labelled array holds the metadata of its dtype.

What lies under a mask is no part of the data, and neither is a masked array's fill value. Nulls and masked elements do
not count towards `rms` or `outliers`.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from snapshot.values.converters import converter_for
from snapshot.values.paths import PartKey, Repeated
from snapshot.values.scalars import scalar_of
from snapshot.values.stored_form import Array

_FILLERS: dict[type, object] = {bool: False, int: 0, float: 0.0, complex: 0j, str: "", bytes: b""}


@dataclass(frozen=True)
class Composite:
    """A container of the given kind, with its children."""

    kind: str
    shape: tuple[int, ...]
    items: Sequence[tuple[object, object]]


@dataclass(frozen=True)
class Texts:
    """An array of texts that needs no checking."""

    items: list[str]


@dataclass(frozen=True)
class Unordered:
    """The items of a set, which are stored as a sorted list."""

    items: Iterable[object]


def parts(**named: object) -> list[tuple[object, object]]:
    """Return children that are parts. None and empty mappings are left out."""
    return [
        (PartKey(name), part)
        for name, part in named.items()
        if part is not None and not (isinstance(part, dict) and not part)
    ]


def wrapped(kind: str, shape: Iterable[int], data: object, **labels: object) -> Composite:
    return Composite(kind, tuple(map(int, shape)), [*parts(**labels), (PartKey("data"), data)])


def table(rows: int, columns: Iterable[tuple[object, object]], **labels: object) -> Composite:
    seen: Counter[object] = Counter()
    items: list[tuple[object, object]] = []
    for name, values in columns:
        seen[name] += 1
        items.append((Repeated(name, seen[name]) if seen[name] > 1 else name, values))
    return Composite("table", (rows, len(items)), [*parts(**labels), *items])


def column(rows: int, data: object, nulls: Array | None = None, **labels: object) -> Composite:
    """Return a column that has more than numbers. `data` must hold zeros or empty texts at the nulls."""
    return wrapped("column", (rows,), data, **labels, nulls=nulls)


def object_column(objects: Array, nulls: Array, **labels: object) -> Composite:
    """Return a column of Python objects."""
    present = objects[~nulls]
    types = set(map(type, present.tolist()))
    filled = objects.copy()
    filled[nulls] = None
    if types <= {str, np.str_}:
        filled[nulls] = ""
        return column(len(objects), Texts(filled.tolist()), nulls, **labels)
    data = _of_one_type(types.pop(), filled, ~nulls) if len(types) == 1 else None
    if data is None:
        data = packed(filled.tolist()) or filled.tolist()
    return column(len(objects), data, nulls, **labels)


def packed(items: Sequence[Any]) -> Texts | Composite | None:
    """Return a list of scalars as one array for each type in it, or None if it holds anything else.

    Each array is as long as the list, so that an item keeps its index.
    """
    types = list(map(type, items))
    distinct = set(types)
    if distinct <= {str, np.str_}:
        return Texts(list(items))
    if distinct == {type(None)} or not all(cls is type(None) or _is_packable(cls) for cls in distinct):
        return None
    names = {cls: _name_of(cls) for cls in distinct}
    named = np.array(list(map(names.__getitem__, types)), object)
    objects = np.fromiter(items, object, len(items))
    classes = {name: cls for cls, name in names.items() if name != "None"}
    arrays = [(name, _of_one_type(classes[name], objects, named == name)) for name in sorted(classes)]
    return Composite("mixed", (len(items),), [*parts(types=Texts(named.tolist())), *arrays])


def _is_packable(cls: type) -> bool:
    is_number = cls is not np.timedelta64 and issubclass(cls, np.number | np.bool_)
    return cls in _FILLERS or ((is_number or bool(scalar_of(cls))) and not converter_for(cls))


def _name_of(cls: type) -> str:
    if scalar := scalar_of(cls):
        return scalar.kind
    same: dict[type, str] = {type(None): "None", np.float64: "float", np.int64: "int", np.bool_: "bool"}
    return same.get(cls, cls.__name__)


def _of_one_type(cls: type, objects: Array, present: Array) -> object:
    if not _is_packable(cls):
        return None
    scalar = scalar_of(cls)
    filled = np.full(len(objects), "" if scalar else _FILLERS.get(cls, 0), object)
    filled[present] = list(map(scalar.text, objects[present])) if scalar else objects[present]
    if scalar:
        return wrapped(scalar.kind, filled.shape, Texts(filled.tolist()))
    if cls in (str, bytes):
        return filled
    # Integers go as a list, since they may be of any size.
    return list(map(int, filled)) if cls in (int, np.int64) else filled.astype(cls)


def times(array: Array) -> Array:
    """Return times in microseconds, or finer if they need it. Libraries change their default unit between versions."""
    if array.dtype.kind not in "mM":
        return array
    coarse = array.astype(f"{array.dtype.kind}8[us]")
    return coarse if np.array_equal(coarse.astype(array.dtype).view("i8"), array.view("i8")) else array


def quantity(magnitude: Any, unit: str, **labels: object) -> Composite:
    return wrapped("quantity", getattr(magnitude, "shape", ()), magnitude, unit=unit, **labels)


def defined_unit(unit: str, definitions: Mapping[str, object]) -> object:
    """Return a unit on its own. It is its spelling, unless it has names that the user defined."""
    return quantity(1, unit, definitions=definitions) if definitions else unit


def unit_text(powers: Mapping[str, Any], scale: float = 1) -> str:
    """Spell a unit like "kg * m / s**2". Libraries change their own spelling with versions and settings."""

    def factor(name: str, power: float) -> str:
        exponent = Fraction(power).limit_denominator(1000)
        return name if exponent == 1 else f"{name}**{exponent if exponent.denominator == 1 else f'({exponent})'}"

    ordered = sorted((name, float(power)) for name, power in powers.items())
    above = ([] if scale == 1 else [f"{scale:.15g}"]) + [factor(name, power) for name, power in ordered if power > 0]
    below = [factor(name, -power) for name, power in ordered if power < 0]
    return " / ".join([" * ".join(above) or "1", *below]) if above or below else "dimensionless"


def sparse(shape: Iterable[int], indices: Array, values: Array) -> Composite:
    """Return the non-zero entries in C order, with repeated ones summed.

    `indices` has a row for each of `values`. If these have more axes, those are the last axes of the array.
    """
    if values.ndim > 1:
        entry, *inner = np.nonzero(values)
        indices, values = np.column_stack([indices[entry], *inner]), values[(entry, *inner)]
    shape, indices = tuple(map(int, shape)), indices.astype(np.int64, copy=False)
    order, is_first = in_c_order(indices, shape)
    indices, values = indices[order], values[order]
    if not is_first.all():
        indices, values = indices[is_first], np.add.reduceat(values, np.flatnonzero(is_first)).astype(values.dtype)
    if not (kept := values.astype(bool)).all():
        indices, values = indices[kept], values[kept]
    return Composite("sparse", shape, parts(indices=indices, data=values))


def in_c_order(indices: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Return the order that sorts rows of indices, and which of the sorted rows differ from the one before."""
    is_first = np.ones(len(indices), bool)
    if math.prod(shape) < 2**63:  # One number for each row sorts several times faster.
        flat = indices @ np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)
        order = np.argsort(flat, kind="stable")
        is_first[1:] = np.diff(flat[order]) != 0
    else:
        order = np.lexsort(indices.T[::-1])
        is_first[1:] = np.diff(indices[order], axis=0).any(axis=1)
    return order, is_first
