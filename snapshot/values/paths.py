"""Spell the paths of leaves, and read them back.

An item adds .name or [key] to its parent's path. A *part* adds .@name, which no key can be mistaken for. The part
@data holds the numbers of a value that has more than numbers, and every other part is a *label* of them.
"""

import json
import re
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from snapshot.errors import UnsupportedValueError
from snapshot.text import visible
from snapshot.values.scalars import parse_scalar, scalar_of

_FIELD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# Quoted keys and the names of steps may hold an @ too, so they are matched first and passed over.
_PARTS = re.compile(r'"(?:[^"\\]|\\.)*"|^<[^>]*>|(?:^|\.)@(\w+)')


class PartKey(NamedTuple):
    name: str


EVERY = object()  # The key that stands for all items of a list.


class Repeated(NamedTuple):
    """The second or a later column of one name."""

    key: object
    number: int


def part_path(path: str, name: str) -> str:
    return f"{path}.@{name}" if path else f"@{name}"


def joined_path(root: str, inner: str) -> str:
    """Return the path of what lies at `inner` in the value at `root`."""
    return root + inner if not root or not inner or inner[0] == "[" else f"{root}.{inner}"


def key_path(path: str, key: object) -> str:
    """Return the path of a mapping's item."""
    if isinstance(key, str) and (named := _FIELD.fullmatch(key)):
        return f"{path}.{named[0]}" if path else named[0]
    if isinstance(key, PartKey):
        return part_path(path, key.name)
    if key is EVERY:
        return f"{path}[*]"
    if isinstance(key, Repeated):
        return f"{path}[{_spelled(key.key, path)}#{key.number}]"
    return f"{path}[{_spelled(key, path)}]"


def key_text(path: str, parent: str) -> str:
    """Return the key of a container's child as its path spells it, like price or "unit price"."""
    rest = path[len(parent) :].removeprefix(".")
    return rest[1:-1] if rest.startswith("[") else rest


def key_in(path: str, parent: str) -> Any:
    """Return the key of a container's child as it was in its mapping. A part is named like "@unit"."""
    text = key_text(path, parent)
    if not path.endswith("]") or text == "*":
        return text
    key, end = _parse_key(text, 0)
    return f"{key}{text[end:]}" if text[end:] else key  # A repeated column has a number after its name.


def keys_in(path: str) -> list[Any]:
    """Return the keys that lead to a path, like ["layers", 3] for layers[3]."""
    keys, at = [], 0
    while at < len(path):
        if path[at] == "[":
            key, at = _parse_key(path, at + 1)
            at += 1
        elif field := _FIELD.match(path, at + (path[at] == ".")):
            key, at = field[0], field.end()
        else:
            raise ValueError(f"{path!r} is not the path of an item")
        keys.append(key)
    return keys


def label_in(path: str) -> str | None:
    """Return the name of the innermost label that a path lies in, like "unit", or None for data."""
    names = [name for name in _PARTS.findall(path) if name not in ("", "data")] if "@" in path else []
    return names[-1] if names else None


def plain_path(path: str) -> str:
    """Return a path as people think of it: the numbers of the quantity `speed` are at speed, not speed.@data."""
    if "@data" not in path:
        return path
    return _PARTS.sub(lambda found: "" if found[1] == "data" else found[0], path).removeprefix(".")


def owner_path(path: str) -> str:
    """Return the path of what a part belongs to: speed for both speed.@data and speed.@unit."""
    if "@" not in path:
        return path
    path = plain_path(path)
    return next((path[: found.start()] for found in _PARTS.finditer(path) if found[1]), path)


def unsupported(path: str, reason: str) -> UnsupportedValueError:
    place = f" at {visible(shown[:200])}" if (shown := plain_path(path)) else ""
    return UnsupportedValueError(f"cannot store the value{place}: {reason}")


def _spelled(key: object, path: str) -> str:
    if isinstance(key, np.generic):
        key = key.item()
    if isinstance(key, Enum):
        key = key.value
    if isinstance(key, tuple):
        return f"({','.join(_spelled(item, path) for item in key)})"
    if isinstance(key, bytes):
        return "b" + _spelled(key.decode("latin-1"), path)
    if key is None or isinstance(key, str | int | float):
        return json.dumps(key, ensure_ascii=False)
    cls: type = type(key)
    if scalar := scalar_of(cls):
        return f"{scalar.kind}({_spelled(scalar.text(key), path)})"
    raise unsupported(path, f"it has a key of type {type(key).__name__}; use text, numbers, dates or tuples of these")


def _parse_key(text: str, at: int) -> tuple[Any, int]:
    """Undo `_spelled`. Return the key that begins at a position, and where it ends."""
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
        return parse_scalar(kind[0], item), at
    return json.JSONDecoder().raw_decode(text, at)
