"""Convert the standard library's enums and sets, and classes made with attrs."""

from abc import ABC
from collections.abc import Set
from enum import Enum
from typing import Any

import numpy as np

from snapshot.values.converters import converter
from snapshot.values.flatten import flatten
from snapshot.values.kinds import wrapped
from snapshot.values.records import enum_name, record


@converter(Enum)
def _enum(member: Enum) -> object:
    return wrapped("enum", (), member.value, name=enum_name(member))


@converter(Set)
def _set(items: Set[Any]) -> object:
    return wrapped("set", (len(items),), sorted(items, key=_rank))


def _rank(item: Any) -> tuple[int, Any]:
    """Numbers go by size, so that noise does not reorder them. No rank depends on a hash seed."""
    plain = item.item() if isinstance(item, np.integer | np.floating | np.str_) else item
    if isinstance(plain, int | float) and plain == plain:
        return 0, plain
    if isinstance(plain, tuple):
        return 2, list(map(_rank, plain))
    return (1, plain) if type(plain) is str else (3, flatten(item)[0].digest)


class _Attrs(ABC):  # noqa: B024
    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return hasattr(other, "__attrs_attrs__")


@converter(_Attrs)
def _attrs(obj: Any) -> object:
    return record(obj, {field.name: getattr(obj, field.name) for field in obj.__attrs_attrs__})
