"""Python's own ways to hold fields and items: named tuples, dataclasses, attrs, pydantic, enums and sets.

A named tuple is stored without its class, since libraries rename those. Attributes that are not fields are left out. A
trace keeps the names of fields, but no classes.
"""

import dataclasses
from abc import ABC
from collections import UserDict, UserList, deque
from collections.abc import Mapping, Sequence, Set
from enum import Enum
from numbers import Number
from types import MemberDescriptorType
from typing import Any

from snapshot.values.converters import converts
from snapshot.values.kinds import Composite, Unordered, parts, table, wrapped

COLLECTIONS = (list, tuple, dict, deque, UserDict, UserList, str, bytes, bytearray)


def record(obj: object, fields: Mapping[str, object]) -> Composite:
    """Return the fields of an object under the bare name of its class, so that the class may move to another module."""
    name = type(obj).__name__.partition("[")[0]  # pydantic adds the arguments of a generic class.
    return Composite("mapping", (len(fields),), [*parts(**{"class": name}), *fields.items()])


def is_plain_dataclass(obj: object) -> bool:
    """One that is also a mapping or a built-in collection is stored as that, and refused if its fields hold more."""
    return dataclasses.is_dataclass(obj) and not isinstance(obj, (type, Mapping, *COLLECTIONS))


def dataclass_fields(obj: Any) -> dict[str, object]:
    return {field.name: getattr(obj, field.name) for field in dataclasses.fields(obj)}


def enum_name(member: Enum) -> str:
    return f"{type(member).__name__}.{member.name or member.value}"


def is_named_tuple(cls: type) -> bool:
    """Those that are written in C, such as the results of torch.max and time.gmtime, have n_fields."""
    return issubclass(cls, tuple) and (hasattr(cls, "_fields") or hasattr(cls, "n_fields"))


def tuple_fields(obj: Any) -> dict[str, object]:
    """Return the fields of a named tuple, and then those that lie outside the tuple, as in scipy's results."""
    if hasattr(obj, "n_fields"):
        members = vars(type(obj)).items()
        return {name: getattr(obj, name) for name, member in members if isinstance(member, MemberDescriptorType)}
    outside = {name: field for name, field in sorted(getattr(obj, "__dict__", {}).items()) if name[:1] != "_"}
    return {**dict(zip(obj._fields, obj, strict=True)), **outside}


def as_table(rows: Sequence[Any]) -> Composite | None:
    """Return named tuples of numbers as a table, or None if they hold anything else or have different fields."""
    if not all(map(is_named_tuple, set(map(type, rows)))):
        return None
    fields = list(map(tuple_fields, rows))
    names = list(fields[0])
    if any(list(one) != names or not all(isinstance(x, Number) for x in one.values()) for one in fields):
        return None
    return table(len(rows), [(name, [one[name] for one in fields]) for name in names])


class _MadeWithAttrs(ABC):  # noqa: B024
    """The classes of attrs share no base class, so this one stands for them."""

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return hasattr(other, "__attrs_attrs__")


@converts(_MadeWithAttrs)
def _attrs(obj: Any) -> object:
    return record(obj, {field.name: getattr(obj, field.name) for field in obj.__attrs_attrs__})


@converts("pydantic.main.BaseModel", "pydantic.v1.main.BaseModel")
def _model(model: Any) -> object:
    """Return the fields themselves. model_dump would leave out excluded ones, and apply serialisers."""
    computed = getattr(type(model), "model_computed_fields", {})
    return record(model, {**dict(iter(model)), **{name: getattr(model, name) for name in computed}})


@converts("pydantic.networks.AnyUrl")
def _url(url: Any) -> object:
    return str(url)


@converts(Enum)
def _enum(member: Enum) -> object:
    return wrapped("enum", (), member.value, name=enum_name(member))


@converts(Set)
def _set(items: Set[Any]) -> object:
    return wrapped("set", (len(items),), Unordered(items))
