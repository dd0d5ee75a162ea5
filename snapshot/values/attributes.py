"""Look at the attributes of an array or a collection whose class has no converter.

Those with usual names, such as `unit`, are kept as labels. Any other may carry a meaning, so the object is refused.
"""

import dataclasses
from collections import UserDict, UserList
from collections.abc import Mapping
from types import MemberDescriptorType
from typing import Any, NamedTuple

import numpy as np

from snapshot.values.frameworks import Adapter, adapter_for
from snapshot.values.kinds import wrapped
from snapshot.values.records import COLLECTIONS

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


def unknown_attributes(obj: Any) -> list[str]:
    """Return the names of the attributes that hold something besides the elements and the usual labels."""
    base = next(base for base in type(obj).__mro__ if str(base.__module__).partition(".")[0] in _KNOWN_PACKAGES)
    if base is type(obj):
        return []
    if not is_array_like(obj):
        return _beside_items(obj)
    names = {name for name in dir(obj) if name[:1] != "_"}
    if not adapter_for(obj) and not np.ma.isMaskedArray(obj):  # These have private attributes of their own.
        members = (member for cls in type(obj).__mro__ for member in vars(cls).items())
        slots = (name for name, member in members if isinstance(member, MemberDescriptorType))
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


def _beside_items(obj: Any) -> list[str]:
    """Return the public attributes of a collection, or the fields of one that is a dataclass too."""
    if dataclasses.is_dataclass(obj):
        names = [field.name for field in dataclasses.fields(obj)]
    else:
        names = list(getattr(obj, "__dict__", ())) if isinstance(obj, COLLECTIONS) else []
    return [
        name for name in names if name[:1] != "_" and getattr(obj, name, None) is not None and not _is_items(name, obj)
    ]


def _is_items(name: str, obj: object) -> bool:
    """UserDict and UserList keep their items in `data`, and some mappings offer each item as an attribute too."""
    return (name == "data" and isinstance(obj, UserDict | UserList)) or (isinstance(obj, Mapping) and name in obj)


def _usual_labels(obj: object) -> dict[str, Any]:
    return {name: label for name in _LABELS if _holds_something(label := getattr(obj, name, None))}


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
