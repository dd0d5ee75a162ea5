"""Turn a user's object into a Value, or raise an error that names the path and type of the unsupported part."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np

from snapshot.errors import UnsupportedValueError
from snapshot.text import encode, to_json
from snapshot.values.converters import BASIC, converter_advice, converter_for, type_name
from snapshot.values.frameworks import Adapter, Bits, Unreadable, adapter_for
from snapshot.values.generation import Generation
from snapshot.values.kinds import Composite, Texts, packed, parts, wrapped
from snapshot.values.meaning import Tensor, as_array, converted_by, with_meaning
from snapshot.values.paths import PartKey, key_path, label_in, owner_path, unsupported
from snapshot.values.records import (
    as_table,
    dataclass_record,
    enum_name,
    is_named_tuple,
    is_plain_dataclass,
    tuple_fields,
)
from snapshot.values.stored_form import BYTE, Array, kind_of
from snapshot.values.tree import MAX_BYTES, MAX_DEPTH, MAX_LEAVES, Value, container, leaf_of, value_of

# What a value is for. A trace keeps no classes. In its steps, a long list of named tuples does not become a table,
# because the golden's numbers could not be handed on from there.
Role = Literal["check", "result", "step"]


def flatten(
    obj: object, is_ignored: Callable[[str], bool] | None = None, role: Role = "check"
) -> tuple[Value, str | None]:
    """Return the value, and the accelerator that holds it, if any. The leaves are views of the user's memory.

    An item of a mapping or a sequence whose path `is_ignored` becomes None, so it may be of any type.
    """
    if type(obj) is np.ndarray and not obj.dtype.metadata and (kind := kind_of(obj.dtype)) and obj.nbytes <= MAX_BYTES:
        return value_of([leaf_of("", kind, obj)]), None

    return collect(obj, is_ignored, role)


_SCALARS: dict[type, type] = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}
_SORTED = ("mapping", "dataset", "record", "masked", "generation", "error")  # The order of their keys is not compared.
_PACKED_FROM = 1000  # A shorter list of texts or mixed scalars has a leaf for each item.
_MAX_PACKED = 10_000_000  # The arrays of packed lists are copies, so they are limited before they fill the memory.
# A dtype's metadata holds the names of an HDF5 enum. Under these keys, h5py only notes how a file held the elements.
_LAYOUT_NOTES = ("vlen", "h5py_encoding")


class Raised(NamedTuple):
    """An exception that is checked in place of a value."""

    type: str
    message: str


def collect(obj: object, is_ignored: Callable[[str], bool] | None, role: Role) -> tuple[Value, str | None]:
    collector = _LeafCollector(is_ignored, role)
    return collector.collect(obj), collector.device


class _LeafCollector:
    """Collects the leaves of an object.

    Digests are computed afterwards, so that a value over a limit is refused quickly.
    """

    def __init__(self, is_ignored: Callable[[str], bool] | None, role: Role) -> None:
        self._is_ignored = is_ignored
        self._role = role
        self.found: list[tuple[str, str, tuple[int, ...], Array | None]] = []
        self.device: str | None = None
        self._leaves = 0
        self._bytes = 0
        self._packed = 0
        self._orders: dict[str, tuple[int, ...]] = {}

    def collect(self, obj: object) -> Value:
        self.visit(obj, "", 0)
        return value_of(
            [
                container(path, kind, shape, self._orders.get(path, ()))
                if array is None
                else leaf_of(path, kind, array, shape)
                for path, kind, shape, array in self.found
            ]
        )

    def visit(self, obj: Any, path: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise unsupported(path, f"it has more than {MAX_DEPTH} levels of nesting, or holds itself")
        if type(obj) not in BASIC and type(obj) is not np.ndarray and self._try_with_meaning(obj, path, depth):
            return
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
        elif is_plain_dataclass(obj):
            self.visit(dataclass_record(obj), path, depth)
        elif is_named_tuple(type(obj)):
            fields = tuple_fields(obj)
            self._fields("ordered", (len(fields),), fields.items(), path, depth)
        elif isinstance(obj, memoryview) or (hasattr(obj, "__array__") and not isinstance(obj, type)):
            self._array(as_array(obj, path), path, depth)
        elif isinstance(obj, Sequence):
            self._sequence(obj, path, depth)
        else:
            raise unsupported(path, f"its type {type_name(obj)} is not supported; {converter_advice(obj)}")

    def _try_with_meaning(self, obj: Any, path: str, depth: int) -> bool:
        """Add an object that has more to it than numbers, texts and keys. Return whether it is one."""
        if isinstance(obj, Composite):
            self._fields(obj.kind, obj.shape, obj.items, path, depth)
        elif isinstance(obj, Tensor):
            self._tensor(obj.adapter, obj.tensor, path, depth)
        elif isinstance(obj, Texts):
            self._encoded(path, "text_array", (len(obj.items),), obj.items)
        elif (meant := with_meaning(obj, path)) is not obj:
            self.visit(meant, path, depth + (not isinstance(meant, Composite)))  # Converters may go round in a circle.
        else:
            return False
        return True

    def _add(self, path: str, kind: str, shape: tuple[int, ...], array: Array | None) -> None:
        self._leaves += 1
        if self._leaves > MAX_LEAVES:
            raise unsupported("", f"it has more than {MAX_LEAVES:,} leaves; stack them into arrays")
        if array is not None:
            self._check_size(array.nbytes)
            self._bytes += array.nbytes
        self.found.append((path, kind, shape, array))

    def _check_size(self, nbytes: int) -> None:
        if self._bytes + nbytes > MAX_BYTES:
            raise unsupported("", f"it is larger than {MAX_BYTES >> 30} GiB; check it in parts")

    def _children(
        self, kind: str, shape: tuple[int, ...], children: Iterable[tuple[str, Any]], path: str, depth: int
    ) -> None:
        self.found.append((path, kind, shape, None))
        before = len(self.found)
        is_users = owner_path(path) == path or label_in(path) == "attrs"  # The other parts have a form of ours.
        is_ignored = self._is_ignored if is_users and kind in ("mapping", "ordered", "sequence") else None
        for inner, obj in children:
            self.visit(None if is_ignored and is_ignored(inner) else obj, inner, depth + 1)
        if len(self.found) == before:  # An empty container counts as a leaf.
            self._add(*self.found.pop())

    def _fields(
        self, kind: str, shape: tuple[int, ...], items: Iterable[tuple[Any, Any]], path: str, depth: int
    ) -> None:
        if kind in ("mapping", "ordered"):
            items = self._with_classes(list(items))
        children: dict[str, Any] = {}
        for key, obj in items:
            inner = key_path(path, key)
            if inner in children:
                raise unsupported(inner, "two keys of its mapping are written alike; rename one")
            children[inner] = obj
        paths = sorted(children) if kind in _SORTED else list(children)
        if kind in ("mapping", "dataset", "record") and paths != list(children):
            positions = {inner: position for position, inner in enumerate(paths)}
            self._orders[path] = tuple(map(positions.__getitem__, children))
        self._children(kind, shape, ((inner, children[inner]) for inner in paths), path, depth)

    def _with_classes(self, items: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        """A path spells only the value of a key that is an enum, so a label keeps its name. Traces keep no classes."""
        if self._role != "check":
            return [(key, obj) for key, obj in items if not (isinstance(key, PartKey) and key.name == "class")]
        return [*parts(enums={key.value: enum_name(key) for key, _ in items if isinstance(key, Enum)}), *items]

    def _tensor(self, adapter: Adapter, obj: Any, path: str, depth: int) -> None:
        try:
            self._check_size(adapter.nbytes(obj))
            self.device = self.device or adapter.device(obj)
            plain = adapter.to_host(obj)
        except UnsupportedValueError:
            raise
        except Unreadable as error:
            raise unsupported(path, str(error)) from None
        except Exception as error:  # Each framework raises its own errors for tracers and freed buffers.
            raise unsupported(path, f"its {type(obj).__name__} has no data to read: {error}") from error
        if isinstance(plain, Bits):
            self._add(path, plain.kind, plain.array.shape, plain.array)
        else:
            self.visit(plain, path, depth)

    def _array(self, obj: Array | np.generic, path: str, depth: int) -> None:
        array = np.asarray(obj)
        self._check_size(array.nbytes)
        if noted := {key: note for key, note in (array.dtype.metadata or {}).items() if key not in _LAYOUT_NOTES}:
            bare = np.asanyarray(obj).view(np.dtype(array.dtype.descr if array.dtype.names else array.dtype.str))
            self.visit(wrapped("labelled", array.shape, bare, dtype=noted), path, depth)
        elif array.dtype.names is not None:
            fields = [(name, np.asanyarray(obj)[name]) for name in array.dtype.names]
            self._fields("record", array.shape, fields, path, depth)
        elif isinstance(obj, np.ma.MaskedArray):
            # The data under the mask is not part of the value.
            data, mask = np.ndarray.view(obj, obj.baseclass).copy(), np.ma.getmaskarray(obj)  # It may be a quantity.
            np.asarray(data)[mask] = np.zeros((), data.dtype)
            self._fields("masked", array.shape, [("data", data), ("mask", mask)], path, depth)
        elif kind := kind_of(array.dtype):
            self._add(path, kind, array.shape, array)
        elif array.dtype.kind in "USTOV":
            self._objects(array, path, depth)
        else:
            raise unsupported(path, f"its dtype {array.dtype} is not supported; cast it to a standard one")

    def _objects(self, array: Array, path: str, depth: int) -> None:
        if not array.ndim:
            self.visit(array.item(), path, depth + 1)
            return
        items = array.reshape(-1).tolist()
        if array.dtype.kind not in "SV" and all(issubclass(cls, str) for cls in set(map(type, items))):
            self._encoded(path, "text_array", array.shape, items)
        elif all(isinstance(item, bytes) for item in items):
            self._encoded(path, "bytes_array", array.shape, [item.decode("latin-1") for item in items])
        else:
            self._sequence(array.tolist(), path, depth)

    def _encoded(self, path: str, kind: str, shape: tuple[int, ...], items: list[str]) -> None:
        self._add(path, kind, shape, np.frombuffer(to_json(items), BYTE))

    def _sequence(self, items: Sequence[Any], path: str, depth: int) -> None:
        if not self._try_as_one_array(items, path) and not self._try_packed(items, path, depth):
            children = ((f"{path}[{index}]", item) for index, item in enumerate(items))
            self._children("sequence", (len(items),), children, path, depth)

    def _try_packed(self, items: Sequence[Any], path: str, depth: int) -> bool:
        if len(items) < _PACKED_FROM:
            return False
        self._packed += len(items)
        if self._packed > _MAX_PACKED:
            raise unsupported("", f"its lists have more than {_MAX_PACKED:,} items; stack them into arrays")
        arrays: Composite | Texts | None = as_table(items) if self._role != "step" else None
        if (arrays := arrays or converted_by(packed, items, path)) is not None:
            self.visit(arrays, path, depth)
        return arrays is not None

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
            if not set(map(type, items)) <= BASIC and any(map(_is_more_than_a_row, items)):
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


def _is_more_than_a_row(row: Any) -> bool:
    cls: type = type(row)
    return bool(is_named_tuple(cls) or converter_for(cls) or getattr(row, "__dict__", None))
