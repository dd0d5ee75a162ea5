"""Find the fields of named tuples and dataclasses, and give a record the name of its class."""

import dataclasses
from collections import UserDict, UserList, deque
from collections.abc import Mapping, Sequence
from enum import Enum
from numbers import Number
from types import MemberDescriptorType
from typing import Any

from snapshot.values.kinds import Composite, parts, table

COLLECTIONS = (list, tuple, dict, deque, UserDict, UserList, str, bytes, bytearray)


def record(obj: object, fields: Mapping[str, object]) -> Composite:
    """Return the fields of an object under the bare name of its class, so that the class may move to another module."""
    name = type(obj).__name__.partition("[")[0]  # pydantic adds the arguments of a generic class.
    return Composite("mapping", (len(fields),), [*parts(**{"class": name}), *fields.items()])


def is_plain_dataclass(obj: object) -> bool:
    """One that is also a mapping or a built-in collection is stored as that, and refused if its fields hold more."""
    return dataclasses.is_dataclass(obj) and not isinstance(obj, (type, Mapping, *COLLECTIONS))


def dataclass_record(obj: Any) -> Composite:
    return record(obj, {field.name: getattr(obj, field.name) for field in dataclasses.fields(obj)})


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
