"""Turn a value back into Python and numpy objects, as near to what was checked as they can be."""

import json
import re
from collections import OrderedDict
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import ml_dtypes
import numpy as np

from snapshot.values.generation import Generation
from snapshot.values.nodes import Node
from snapshot.values.paths import key_text
from snapshot.values.steps import step_of
from snapshot.values.stored_form import ENCODED, Array, numbers, stored_dtype
from snapshot.values.tree import CONTAINERS, SCALARS, Leaf

_PYTHON_NUMBERS = ("bool", "int64", "float64", "complex128")


def plain(node: Node, *, libraries: bool = True) -> Any:
    """Return the object for a node. What has no nearer form is a dict of its parts, like {"@unit": ..., "@data": ...}.

    With `libraries`, tables and the like become objects of pandas, xarray and scipy, where those are installed.
    """
    leaf = node.leaf
    if leaf.kind not in CONTAINERS:
        return _data(leaf)
    if libraries:
        from snapshot.files.library_objects import library_object  # It builds on this function.

        if (found := library_object(node)) is not None:
            return found
    items = {key_of(child): plain(child, libraries=libraries) for child in contents(node)}
    if leaf.kind == "generation" and libraries:
        return Generation(**items)
    if leaf.kind in SCALARS and list(items) == ["@data"]:
        parse = np.vectorize(lambda text: _PARSERS[leaf.kind](text) if text else None, [object])
        return parse(items["@data"])[()]
    return _BUILDERS[leaf.kind](items, leaf.shape) if leaf.kind in _BUILDERS else items


def contents(node: Node) -> list[Node]:
    """Return a node's children. A mapping comes back as a plain one, so it goes without labels such as its class."""
    return node.items() if node.leaf.kind in ("mapping", "ordered") else list(node.children.values())


def array_of(leaf: Leaf) -> Array:
    """Return a leaf of numbers in its own dtype, holding it in memory only once."""
    dtype = dtype_of(leaf.kind)
    is_same_size = dtype.itemsize == stored_dtype(leaf.kind).itemsize and leaf.kind[-2:] not in ("t1", "t2", "t4")
    flat, start = np.empty(leaf.length, dtype), 0
    for block in leaf.source.blocks():
        with np.errstate(invalid="ignore"):
            flat[start : (start := start + len(block))] = (
                block.view(dtype) if is_same_size else numbers(leaf.kind, block)
            )
    return flat.reshape(leaf.shape)


def dtype_of(kind: str) -> np.dtype[Any]:
    """Return numpy's or ml_dtypes' dtype for a kind of numbers, or the wider one that it is stored in."""
    return np.dtype(kind if "64[" in kind else getattr(ml_dtypes, kind, None) or stored_dtype(kind))


def key_of(node: Node) -> Any:
    """Return a child's key as it was in its mapping. A part is named like "@unit", and a step like "h.3#2"."""
    assert node.parent
    path, parent = node.leaf.path, node.parent.leaf
    if parent.kind == "trace" and (step := step_of(path)):
        return step.title
    text = key_text(path, parent.path)
    if not path.endswith("]"):
        return text
    key, end = _parse_key(text, 0)
    return f"{key}{text[end:]}" if text[end:] else key  # A repeated column has a number after its name.


def _parse_key(text: str, at: int) -> tuple[Any, int]:
    if text[at] == "(":
        items, at = [], at + 1
        while text[at] != ")":
            item, at = _parse_key(text, at + (text[at] == ","))
            items.append(item)
        return tuple(items), at + 1
    if text.startswith('b"', at):
        item, at = _parse_key(text, at + 1)
        return item.encode("latin-1"), at
    if kind := re.compile(r"[a-z]+(?=\()").match(text, at):
        (item,), at = _parse_key(text, kind.end())
        return _PARSERS[kind[0]](item), at
    return json.JSONDecoder().raw_decode(text, at)


def _data(leaf: Leaf) -> object:
    if leaf.kind == "text":
        return leaf.text()
    if leaf.kind == "bytes":
        return leaf.payload()
    if leaf.kind == "bytes_array":
        return np.vectorize(lambda text: text.encode("latin-1"), [object])(leaf.array())
    array = leaf.array() if leaf.kind in ENCODED else array_of(leaf)
    return array if leaf.shape else array.item() if leaf.kind in _PYTHON_NUMBERS else array[()]


def _record(items: dict[Any, Any], shape: tuple[int, ...]) -> Array:
    fields = {name: np.asanyarray(field) for name, field in items.items()}
    dtype = [(name, field.dtype, field.shape[len(shape) :]) for name, field in fields.items()]
    record: Array = (np.ma if any(map(np.ma.isMaskedArray, fields.values())) else np).zeros(shape, dtype)
    for name, field in fields.items():
        record[name] = field
    return record


def _column(items: dict[Any, Any], shape: tuple[int, ...]) -> object:
    """A column whose labels say only where its nulls are, or which categories it has, is an array."""
    if "@codes" in items and isinstance(categories := items["@categories"], np.ndarray) and len(categories):
        items["@data"] = categories[items.pop("@codes")]
    if items.keys() - {"@data", "@nulls", "@type", "@categories"} or isinstance(items["@data"], dict):
        return items
    data = np.fromiter(items["@data"], object) if isinstance(items["@data"], list) else items["@data"]
    return np.ma.MaskedArray(data, items["@nulls"]) if np.any(items.get("@nulls")) else data


def _mixed(items: dict[Any, Any], _: tuple[int, ...]) -> list[object]:
    is_python = ("bool", "int", "float", "complex")
    lists = {name: array.tolist() if name in is_python else array for name, array in items.items()}
    return [lists[name][at] if name in lists else None for at, name in enumerate(items["@types"])]


def _set(items: dict[Any, Any], _: tuple[int, ...]) -> object:
    def hashable(item: Any) -> object:
        item = item.tolist() if isinstance(item, np.ndarray) else item
        if isinstance(item, dict):
            return tuple((key, hashable(inner)) for key, inner in item.items())
        return (
            frozenset(item) if isinstance(item, set) else tuple(map(hashable, item)) if isinstance(item, list) else item
        )

    return set(hashable(items["@data"]))  # type: ignore[call-overload]


def _moment(cls: type[datetime] | type[time]) -> Callable[[str], object]:
    def parse(text: str) -> object:
        stamp, _, zone = text.removesuffix("]").partition("[")
        if re.search(r"\.\d{7}", stamp):  # Python's types end at microseconds.
            return text
        moment = cls.fromisoformat(stamp)
        if zone and isinstance(moment, datetime):
            return moment.astimezone(ZoneInfo(zone))
        return moment.replace(tzinfo=ZoneInfo(zone)) if zone else moment

    return parse


def _duration(text: str) -> object:
    days, _, clock = text.rpartition(", ")
    hours, minutes, seconds = clock.split(":")
    if len(seconds) > len("00.000000"):
        return text
    return timedelta(int(days.partition(" ")[0] or 0), float(seconds), hours=int(hours), minutes=int(minutes))


_PARSERS: dict[str, Callable[[str], object]] = {
    "date": date.fromisoformat,
    "datetime": _moment(datetime),
    "time": _moment(time),
    "duration": _duration,
    "decimal": Decimal,
    "fraction": Fraction,
    "uuid": UUID,
    "path": Path,
}
_BUILDERS: dict[str, Callable[[dict[Any, Any], tuple[int, ...]], object]] = {
    "none": lambda *_: None,
    "sequence": lambda items, _: list(items.values()),
    "ordered": lambda items, _: OrderedDict(items),
    "masked": lambda items, _: items if isinstance(items["data"], dict) else np.ma.MaskedArray(**items),
    "image": lambda items, _: items["@data"],
    "record": _record,
    "column": _column,
    "mixed": _mixed,
    "set": _set,
}
