"""Turn a user's object into a Value, or raise an error that names the path and type of the unsupported part."""

import dataclasses
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np

from snapshot.errors import UnsupportedValueError
from snapshot.text import encode, to_json, visible
from snapshot.values.adapters.registry import Adapter, Bits, adapter_for
from snapshot.values.generation import Generation
from snapshot.values.stored_form import BYTE, Array, kind_of
from snapshot.values.tree import MAX_BYTES, MAX_DEPTH, MAX_LEAVES, Value, child, container, leaf_of, value_of

_FIELD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SCALARS: dict[type, type] = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}


class Raised(NamedTuple):
    """An exception that is checked in place of a value."""

    type: str
    message: str


def flatten(obj: object) -> tuple[Value, str | None]:
    """Return the value, and the accelerator that holds it, if any. The leaves are views of the user's memory."""
    if type(obj) is np.ndarray and (kind := kind_of(obj.dtype)) and obj.nbytes <= MAX_BYTES:
        return value_of([leaf_of("", kind, obj)]), None
    collector = _LeafCollector()
    collector.visit(obj, "", 0)
    leaves = [
        container(path, kind, shape) if array is None else leaf_of(path, kind, array, shape)
        for path, kind, shape, array in collector.found
    ]
    return value_of(leaves), collector.device


class _LeafCollector:
    """Collects the leaves of an object.

    Digests are computed afterwards, so that a value over a limit is refused quickly.
    """

    def __init__(self) -> None:
        self.found: list[tuple[str, str, tuple[int, ...], Array | None]] = []
        self.device: str | None = None
        self._leaves = 0
        self._bytes = 0

    def visit(self, obj: Any, path: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise _unsupported(path, f"it has more than {MAX_DEPTH} levels of nesting, or holds itself")
        if obj is None:
            self._add(path, "none", (), None)
        elif isinstance(obj, str):
            self._add(path, "text", (), np.frombuffer(encode(obj), BYTE))
        elif isinstance(obj, bytes | bytearray):
            self._add(path, "bytes", (), np.frombuffer(bytes(obj), BYTE))
        elif isinstance(obj, np.ndarray | np.generic):
            self._array(obj, path, depth)
        elif isinstance(obj, int | float | complex):
            self._numbers([obj], next(base for base in _SCALARS if isinstance(obj, base)), (), path)
        elif isinstance(obj, Generation):
            self._fields("generation", (), obj.parts().items(), path, depth)
        elif isinstance(obj, Raised):
            self._fields("error", (), obj._asdict().items(), path, depth)
        elif adapter := adapter_for(obj):
            self._tensor(adapter, obj, path, depth)
        elif isinstance(obj, Mapping):
            self._fields("mapping", (len(obj),), obj.items(), path, depth)
        elif dataclasses.is_dataclass(obj) and not isinstance(obj, type):
            fields = [(field.name, getattr(obj, field.name)) for field in dataclasses.fields(obj)]
            self._fields("mapping", (len(fields),), fields, path, depth)
        elif isinstance(obj, memoryview) or (hasattr(obj, "__array__") and not isinstance(obj, type)):
            self._array(_as_array(obj, path), path, depth)
        elif isinstance(obj, Sequence):
            self._sequence(obj, path, depth)
        else:
            name = f"{type(obj).__module__}.{type(obj).__qualname__}".removeprefix("builtins.")
            advice = "convert it to arrays, numbers, text, or mappings and sequences of these"
            raise _unsupported(path, f"its type {name} is not supported; {advice}")

    def _add(self, path: str, kind: str, shape: tuple[int, ...], array: Array | None) -> None:
        self._leaves += 1
        if self._leaves > MAX_LEAVES:
            raise _unsupported("", f"it has more than {MAX_LEAVES:,} leaves; stack them into arrays")
        if array is not None:
            self._check_size(array.nbytes)
            self._bytes += array.nbytes
        self.found.append((path, kind, shape, array))

    def _check_size(self, nbytes: int) -> None:
        if self._bytes + nbytes > MAX_BYTES:
            raise _unsupported("", f"it is larger than {MAX_BYTES >> 30} GiB; check it in parts")

    def _children(
        self, kind: str, shape: tuple[int, ...], children: Iterable[tuple[str, Any]], path: str, depth: int
    ) -> None:
        self.found.append((path, kind, shape, None))
        before = len(self.found)
        for inner, obj in children:
            self.visit(obj, inner, depth + 1)
        if len(self.found) == before:  # An empty container counts as a leaf.
            self._add(*self.found.pop())

    def _fields(
        self, kind: str, shape: tuple[int, ...], items: Iterable[tuple[Any, Any]], path: str, depth: int
    ) -> None:
        children: dict[str, Any] = {}
        for key, obj in items:
            inner = key_path(path, key)
            if inner in children:
                raise _unsupported(inner, "two keys of its mapping are written alike; rename one")
            children[inner] = obj
        self._children(kind, shape, ((inner, children[inner]) for inner in sorted(children)), path, depth)

    def _tensor(self, adapter: Adapter, obj: Any, path: str, depth: int) -> None:
        try:
            self._check_size(adapter.nbytes(obj))
            self.device = self.device or adapter.device(obj)
            plain = adapter.to_host(obj)
        except UnsupportedValueError:
            raise
        except Exception as error:  # Each framework raises its own errors for tracers and freed buffers.
            raise _unsupported(path, f"its {type(obj).__name__} has no data to read: {error}") from error
        if isinstance(plain, Bits):
            self._add(path, plain.kind, plain.array.shape, plain.array)
        else:
            self.visit(plain, path, depth)

    def _array(self, obj: Array | np.generic, path: str, depth: int) -> None:
        array = np.asarray(obj)
        self._check_size(array.nbytes)
        if array.dtype.names is not None:
            fields = [(name, np.asanyarray(obj)[name]) for name in array.dtype.names]
            self._fields("record", array.shape, fields, path, depth)
        elif isinstance(obj, np.ma.MaskedArray):
            # The data under the mask is not part of the value.
            data, mask = array.copy(), np.ma.getmaskarray(obj)
            data[mask] = np.zeros((), data.dtype)
            self._fields("masked", array.shape, [("data", data), ("mask", mask)], path, depth)
        elif kind := kind_of(array.dtype):
            self._add(path, kind, array.shape, array)
        elif array.dtype.kind in "USTOV":
            self._objects(array, path, depth)
        else:
            raise _unsupported(path, f"its dtype {array.dtype} is not supported; cast it to a standard one")

    def _objects(self, array: Array, path: str, depth: int) -> None:
        if not array.ndim:
            self.visit(array.item(), path, depth + 1)
            return
        items = array.reshape(-1).tolist()
        if array.dtype.kind not in "SV" and all(isinstance(item, str) for item in items):
            self._encoded(path, "text_array", array.shape, items)
        elif all(isinstance(item, bytes) for item in items):
            self._encoded(path, "bytes_array", array.shape, [item.decode("latin-1") for item in items])
        else:
            self._sequence(array.tolist(), path, depth)

    def _encoded(self, path: str, kind: str, shape: tuple[int, ...], items: list[str]) -> None:
        self._add(path, kind, shape, np.frombuffer(to_json(items), BYTE))

    def _sequence(self, items: Sequence[Any], path: str, depth: int) -> None:
        if not self._try_as_one_array(items, path):
            children = ((f"{path}[{index}]", item) for index, item in enumerate(items))
            self._children("sequence", (len(items),), children, path, depth)

    def _try_as_one_array(self, items: Sequence[Any], path: str) -> bool:
        """Add nested lists as one array if they are rectangular and hold one type of number.

        Return whether it did. Lists that mix integers and floats are not converted, because the integers must stay
        exact.
        """
        shape = [len(items)]
        first = items[0] if len(items) else None
        while isinstance(first, list | tuple) and first and len(shape) < 32:
            shape.append(len(first))
            first = first[0]
        scalar = float if isinstance(first, float) else type(first)
        if scalar not in _SCALARS and not isinstance(first, np.number | np.bool_):
            return False
        self._check_size(math.prod(shape) * 8)
        for size in shape[1:]:
            if not all(isinstance(row, list | tuple) and len(row) == size for row in items):
                return False
            items = list(chain.from_iterable(items))
        if not set(map(type, items)) <= {scalar, _SCALARS.get(scalar)}:
            return False
        self._numbers(items, scalar, tuple(shape), path)
        return True

    def _numbers(self, items: Sequence[Any], scalar: type, shape: tuple[int, ...], path: str) -> None:
        try:
            array: Array = np.array(items, _SCALARS.get(scalar)).reshape(shape)
        except OverflowError:
            self._encoded(path, "bigint", shape, [hex(item) for item in items])
        else:
            self._array(array, path, 0)


def key_path(path: str, key: object) -> str:
    """Return the path of a mapping's item."""
    named = isinstance(key, str) and _FIELD.fullmatch(key)
    return child(path, named[0]) if named else f"{path}[{_key_text(key, path)}]"


def _key_text(key: object, path: str) -> str:
    if isinstance(key, np.generic):
        key = key.item()
    if isinstance(key, Enum):
        key = key.value
    if isinstance(key, tuple):
        return f"({','.join(_key_text(part, path) for part in key)})"
    if isinstance(key, bytes):
        return "b" + _key_text(key.decode("latin-1"), path)
    if key is None or isinstance(key, str | int | float):
        return json.dumps(key, ensure_ascii=False)
    raise _unsupported(path, f"it has a key of type {type(key).__name__}; use text, numbers or tuples of these")


def _as_array(obj: Any, path: str) -> Array:
    try:
        return cast(Array, np.asanyarray(obj))
    except Exception as error:
        raise _unsupported(path, f"its {type(obj).__name__} gives no array: {error}") from error


def _unsupported(path: str, reason: str) -> UnsupportedValueError:
    place = f" at {visible(path[:200])}" if path else ""
    return UnsupportedValueError(f"cannot store the value{place}: {reason}")
