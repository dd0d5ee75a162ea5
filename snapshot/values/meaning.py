"""Find what an object has besides numbers, texts and keys: through its converter, or else through its attributes."""

import dataclasses
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from snapshot.values.adapters.registry import Adapter, adapter_for
from snapshot.values.converters import Converter, converter_advice, converter_for, type_name
from snapshot.values.kinds import Composite, wrapped
from snapshot.values.paths import unsupported
from snapshot.values.scalars import scalar_of
from snapshot.values.stored_form import Array

_LABELS = (
    *("unit", "units", "mask", "dims", "dimensions", "coords", "axes", "columns", "index", "labels", "names"),
    *("attrs", "meta", "wcs", "uncertainty"),
)


class Tensor(NamedTuple):
    """A framework's tensor whose labels have been taken already."""

    adapter: Adapter
    tensor: object


def with_meaning(obj: Any, path: str) -> object:
    """Return what is stored in an object's place, or the object itself if its numbers, texts and keys are all."""
    cls: type = type(obj)
    if convert := converter_for(cls):
        converted = converted_by(convert, obj, path)
        if type(converted) is cls:
            raise unsupported(path, f"the converter for {type_name(obj)} returned the same type; return its parts")
        return converted
    if scalar := scalar_of(cls):
        return wrapped(scalar.kind, (), converted_by(scalar.text, obj, path))
    if isinstance(obj, OrderedDict):
        return Composite("ordered", (len(obj),), list(obj.items()))
    # Every field of a record, a mapping or a dataclass is stored anyway.
    is_array = hasattr(cls, "__array__") or isinstance(obj, int | float | complex)
    if is_array and not isinstance(obj, np.generic | np.recarray | Mapping) and not dataclasses.is_dataclass(obj):
        return converted_by(_unknown_array, obj, path)
    return obj


def converted_by(convert: Converter, obj: object, path: str) -> object:
    try:
        return convert(obj)
    except Exception as error:
        reason = f"converting its {type_name(obj)} raised {type(error).__name__}: {error}"
        raise unsupported(path, reason) from error


def as_array(obj: Any, path: str) -> Array:
    try:
        return cast(Array, np.asanyarray(obj))
    except Exception as error:
        raise unsupported(path, f"its {type(obj).__name__} gives no array: {error}; {converter_advice(obj)}") from error


def _unknown_array(obj: Any) -> object:
    """Keep the unit, mask and labels of an array or a number that has no converter, by the names that libraries use.

    A label that cannot be stored is refused later, with its path and type.
    """
    found = {name: getattr(obj, name, None) for name in _LABELS}
    labels: dict[str, Any] = {name: label for name, label in found.items() if _is_label(label)}
    if not labels or (isinstance(obj, np.ma.MaskedArray) and len(labels) == 1):
        return obj
    adapter = adapter_for(obj)
    data: Any = Tensor(adapter, obj) if adapter else np.asarray(obj)
    shape = obj.shape if adapter else data.shape
    if not adapter and "mask" in labels and (np.ma.isMaskedArray(obj) or np.shape(labels["mask"]) == shape):
        data = np.ma.MaskedArray(data, np.asarray(labels.pop("mask")))
    for name in ("unit", "units"):
        if name in labels and "__str__" in {key for base in type(labels[name]).__mro__[:-1] for key in vars(base)}:
            labels[name] = str(labels[name])  # Without a __str__ of its own, an object's text may be its address.
    if "units" in labels and "unit" not in labels:
        labels["unit"] = labels.pop("units")
    return wrapped("quantity" if "unit" in labels else "labelled", shape, data, **labels)


def _is_label(found: object) -> bool:
    is_method = callable(found) and hasattr(found, "__name__")
    is_empty = found is None or (isinstance(found, tuple | dict) and all(item is None for item in found))
    return not (is_method or is_empty)
