"""Find what an object has besides numbers, texts and keys, so that it is compared or the object is refused."""

import dataclasses
from collections import OrderedDict, UserDict, UserList
from collections.abc import Callable, Mapping
from types import MemberDescriptorType
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from snapshot.text import first_few
from snapshot.values.converters import converter_advice, converter_for, type_name
from snapshot.values.frameworks import Adapter, adapter_for
from snapshot.values.kinds import Composite, wrapped
from snapshot.values.paths import unsupported
from snapshot.values.records import COLLECTIONS, is_named_tuple, is_plain_dataclass
from snapshot.values.scalars import scalar_of
from snapshot.values.stored_form import Array

_LABELS = (
    *("unit", "units", "mask", "dims", "dimensions", "coords", "axes", "columns", "index", "labels", "names"),
    *("attrs", "meta", "wcs", "uncertainty"),
)
# These attributes of an array follow from its elements, or say only where they are.
_FORM = ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "strides", "device", "T", "mT", "real", "imag")
# The other attributes of these packages' classes say how the elements are held or computed.
_KNOWN_PACKAGES = ("builtins", "collections", "numpy", "torch", "jax", "jaxlib", "tensorflow", "keras", "dask")


class Tensor(NamedTuple):
    """A framework's tensor whose labels have been taken already."""

    adapter: Adapter
    tensor: object


def is_array_like(obj: object) -> bool:
    return (hasattr(type(obj), "__array__") and not isinstance(obj, Mapping)) or isinstance(obj, int | float | complex)


def with_usual_labels(obj: Any) -> object:
    """Keep the unit, mask and labels of an array or a number, by the names that libraries use.

    A label that cannot be stored is refused later, with its path and type.
    """
    labels = _usual_labels(obj)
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


def lost_attributes(obj: Any) -> list[str]:
    """Return the names of the attributes that hold something besides the elements and the usual labels."""
    base = next(base for base in type(obj).__mro__ if str(base.__module__).partition(".")[0] in _KNOWN_PACKAGES)
    if base is type(obj):
        return []
    if not is_array_like(obj):
        held = getattr(obj, "__dict__", ()) if isinstance(obj, COLLECTIONS) else ()
        held = [field.name for field in dataclasses.fields(obj)] if dataclasses.is_dataclass(obj) else held
        public = [name for name in held if name[:1] != "_" and getattr(obj, name, None) is not None]
        public = [
            name for name in public if not (name == "data" and isinstance(obj, UserDict | UserList))
        ]  # The items.
        # Some mappings offer their items as attributes too.
        return [name for name in public if not (isinstance(obj, Mapping) and name in obj)]
    names = {name for name in dir(obj) if name[:1] != "_"}
    if not adapter_for(obj) and not np.ma.isMaskedArray(obj):  # These have private attributes of their own.
        slots = (name for cls in type(obj).__mro__ for name, one in vars(cls).items() if _is_slot(one))
        names.update(getattr(obj, "__dict__", ()), slots)
    labels = _usual_labels(obj).values()
    return [
        name
        for name in sorted(names - {*dir(base), *_LABELS})
        if name.lstrip("_") not in _FORM
        and _holds_something(found := getattr(obj, name, None))
        and not any(found is label for label in labels)
        and not _is_the_elements(found, obj)
    ]


def _usual_labels(obj: object) -> dict[str, Any]:
    return {name: label for name in _LABELS if _holds_something(label := getattr(obj, name, None))}


def _is_slot(member: object) -> bool:
    return isinstance(member, MemberDescriptorType)


def _holds_something(found: object) -> bool:
    is_method = callable(found) and hasattr(found, "__name__")
    is_empty = found is None or (isinstance(found, tuple | dict) and all(item is None for item in found))
    return not (is_method or is_empty)


def _is_the_elements(found: Any, obj: Any) -> bool:
    """Return whether an attribute is the plain array that a wrapper hands out."""
    if adapter_for(obj) or not (type(found) in (np.ndarray, np.memmap, list, tuple, int, float) or adapter_for(found)):
        return False
    held, elements = np.asarray(found), np.asarray(obj)
    return np.array_equal(held, elements, equal_nan=held.dtype.kind in "fcmM" and elements.dtype.kind in "fcmM")


_Result = TypeVar("_Result")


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
    # Every field of a dataclass or a named tuple is stored anyway.
    if not (is_plain_dataclass(obj) or is_named_tuple(cls) or isinstance(obj, np.generic)):
        if lost := converted_by(lost_attributes, obj, path):
            reason = f"its {type_name(obj)} has attributes that may give it a meaning ({first_few(lost, 4)})"
            raise unsupported(path, f"{reason}; {converter_advice(obj)}")
        if is_array_like(obj):
            return converted_by(with_usual_labels, obj, path)
    return Composite("ordered", (len(obj),), list(obj.items())) if isinstance(obj, OrderedDict) else obj


def converted_by(convert: Callable[[Any], _Result], obj: object, path: str) -> _Result:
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
