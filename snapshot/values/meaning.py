"""Find what an object has besides numbers, texts and keys: through its converter, or else through its attributes."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from snapshot.text import first_few
from snapshot.values.converters import converter_advice, converter_for, type_name
from snapshot.values.kinds import Composite, wrapped
from snapshot.values.paths import unsupported
from snapshot.values.records import is_named_tuple, is_plain_dataclass
from snapshot.values.scalars import scalar_of
from snapshot.values.stored_form import Array
from snapshot.values.unknown import is_array_like, lost_attributes, with_usual_labels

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
