"""Turn a user's object into a Value, or raise an error that names the path and type of what cannot be stored.

This is the only walk over a user's object. For a step of a trace, it also notes the way back to each leaf's object.
"""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from itertools import chain
from typing import Any, Literal, NamedTuple, TypeVar, cast

import numpy as np

from snapshot.errors import UnsupportedValueError
from snapshot.text import encode, first_few, to_json
from snapshot.values.attributes import Tensor, is_array_like, unknown_attributes, with_usual_labels
from snapshot.values.converters import BASIC, converter_advice, converter_for, type_name
from snapshot.values.dtypes import FLOATS
from snapshot.values.frameworks import Adapter, Bits, Unreadable, adapter_for
from snapshot.values.generation import Generation
from snapshot.values.kinds import Composite, Texts, Unordered, packed, parts, wrapped
from snapshot.values.origins import NUMBER, Origin, items_of, nested_in
from snapshot.values.paths import PartKey, key_path, label_in, owner_path, unsupported
from snapshot.values.records import (
    as_table,
    dataclass_fields,
    enum_name,
    is_named_tuple,
    is_plain_dataclass,
    record,
    tuple_fields,
)
from snapshot.values.rows import MAX_ROWS, as_rows
from snapshot.values.scalars import scalar_of
from snapshot.values.stored_form import BYTE, Array, kind_of
from snapshot.values.tree import CONTAINERS, MAX_BYTES, MAX_DEPTH, MAX_LEAVES, Leaf, Value, container, leaf_of, value_of

_Result = TypeVar("_Result")

IsIgnored = Callable[[str], bool]

# What an object is to a trace, which keeps no classes. Of a module's output, only the arrays and numbers count. In an
# output or a tap, a long list of named tuples does not become a table, since the table could not be rebuilt.
Role = Literal["tap", "output", "result"]

_NUMBER_DTYPES: dict[type, type] = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}
_SORTED = ("mapping", "dataset", "record", "masked", "generation", "error")  # The order of their keys is not compared.
_PACKED_FROM = 1000  # A shorter list of texts, dicts or mixed scalars has a leaf for each item.
_MAX_PACKED = MAX_ROWS  # The arrays of packed lists are copies, so they are limited before they fill the memory.
# A dtype's metadata holds the names of an HDF5 enum. Under these keys, h5py only notes how a file held the elements.
_LAYOUT_NOTES = ("vlen", "h5py_encoding")


class Raised(NamedTuple):
    """An exception that is checked in place of a value."""

    type: str
    message: str


class Flattened(NamedTuple):
    value: Value
    device: str | None
    # The user's objects by path, as far as they can be rebuilt. That of the whole is at "". A result has none.
    origins: Mapping[str, Origin]
    tensors: Sequence[object] = ()  # The frameworks' tensors in it, also those that are ignored. A result has none.


class UnderCompiler(Exception):
    """A tap or an output holds a tensor that only stands for numbers. The message names what is compiling the code."""


def flatten(obj: object, is_ignored: IsIgnored | None = None) -> tuple[Value, str | None]:
    """Return the value, and the accelerator that holds it, if any. The leaves are views of the user's memory.

    An item of a mapping or a sequence whose path `is_ignored` becomes None, so it may be of any type.
    """
    if type(obj) is np.ndarray and not obj.dtype.metadata and (kind := kind_of(obj.dtype)) and obj.nbytes <= MAX_BYTES:
        return value_of([leaf_of("", kind, obj)]), None  # Most values are one plain array, which needs no walk.
    collector = _Collector(is_ignored, None)
    collector.visit(obj, "", 0)
    return collector.value(), collector.device


def flatten_step(obj: object, is_ignored: IsIgnored | None, role: Role) -> Flattened:
    """Flatten a step of a trace, and return the way to rebuild it too. It may be ignored as a whole, at the path ""."""
    is_left_out = is_ignored and is_ignored("")
    if type(obj) is np.ndarray and kind_of(obj.dtype) and not obj.dtype.metadata and not is_left_out:
        return Flattened(*flatten(obj), {"": Origin(obj, "", {})})
    collector = _Collector(is_ignored, role)
    if role != "result":
        collector.note_origin(obj, "", is_ignored=bool(is_left_out))
    stored = _of_output(obj) if role == "output" else obj
    collector.visit(None if is_left_out else stored, "", 0)
    value = collector.value()
    return Flattened(value, collector.device, collector.origins_of(value), collector.tensors)


def is_opaque(obj: object) -> bool:
    """Whether an object in a module's output counts as None, as a text or a cache does."""
    return not _is_numbers(obj) and items_of(obj) is None


def convert(obj: Any, path: str = "") -> object:
    """Return what is stored in an object's place, or the object itself if it holds only numbers, texts and keys."""
    cls: type = type(obj)
    if function := converter_for(cls):
        converted = _calling(function, obj, path)
        if type(converted) is cls:
            raise unsupported(path, f"the converter for {type_name(obj)} returned the same type; return its contents")
        return converted
    if scalar := scalar_of(cls):
        return wrapped(scalar.kind, (), _calling(scalar.text, obj, path))
    # Every field of a dataclass or a named tuple is stored anyway.
    if not (is_plain_dataclass(obj) or is_named_tuple(cls) or isinstance(obj, np.generic)):
        if names := _calling(unknown_attributes, obj, path):
            reason = f"its {type_name(obj)} has attributes that may give it a meaning ({first_few(names, 4)})"
            raise unsupported(path, f"{reason}; {converter_advice(obj)}")
        if is_array_like(obj):
            return _calling(with_usual_labels, obj, path)
    return Composite("ordered", (len(obj),), list(obj.items())) if isinstance(obj, OrderedDict) else obj


class _Collector:
    """Collects the leaves of an object. Digests come afterwards, so that a value over a limit is refused quickly."""

    def __init__(self, is_ignored: IsIgnored | None, role: Role | None) -> None:
        self.device: str | None = None
        self.tensors: list[object] = []
        self._is_ignored = is_ignored
        self._role = role
        self._origins: dict[str, Origin] = {}
        self._converted: dict[str, str] = {}  # For each origin that a converter stood in for, the class it converted.
        self._found: list[tuple[str, str, tuple[int, ...], Array | None]] = []
        self._orders: dict[str, tuple[int, ...]] = {}
        self._leaves = self._bytes = self._packed = 0

    def value(self) -> Value:
        return value_of(
            [
                container(path, kind, shape, self._orders.get(path, ()))
                if array is None
                else leaf_of(path, kind, array, shape)
                for path, kind, shape, array in self._found
            ]
        )

    def origins_of(self, value: Value) -> dict[str, Origin]:
        """Return the origins, but not those for which a converter computed other numbers than they hold.

        Writing such a leaf's golden back into its object would change the program.
        """
        for leaf in value.leaves if self._converted else ():
            origin = self._origins[leaf.path] if leaf.path in self._converted and leaf.kind not in CONTAINERS else None
            if origin and origin.takes_numbers and not _holds(origin.obj, leaf):
                if self._role == "tap" and leaf.kind in FLOATS:
                    raise unsupported(
                        leaf.path,
                        f"the converter for {self._converted[leaf.path]} returns other numbers than the object holds, "
                        "so tap cannot put the golden's into it; tap the object's own arrays",
                    )
                del self._origins[leaf.path]
        return self._origins

    def note_origin(self, obj: object, path: str, *, is_ignored: bool) -> Origin:
        """What is ignored is not visited, but the tensors inside it still show a compiler or autocast."""
        for one in nested_in(obj) if is_ignored else (obj,):
            if adapter := adapter_for(one):
                if compiler := adapter.compiler(one):
                    raise UnderCompiler(compiler)
                self.tensors.append(one)
        origin = self._origins[path] = Origin(obj, path, {})
        return origin

    def visit(self, obj: Any, path: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise unsupported(path, f"it has more than {MAX_DEPTH} levels of nesting, or holds itself")
        if type(obj) not in BASIC and type(obj) is not np.ndarray and self._try_converted(obj, path, depth):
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
            self._numbers([obj], next(base for base in _NUMBER_DTYPES if isinstance(obj, base)), (), path)
        elif isinstance(obj, Generation):
            self._fields("generation", (), obj.stored_fields().items(), path, depth)
        elif isinstance(obj, Raised):
            self._fields("error", (), obj._asdict().items(), path, depth)
        elif adapter := adapter_for(obj):
            self._tensor(adapter, obj, path, depth)
        elif isinstance(obj, Mapping):
            self._fields("mapping", (len(obj),), obj.items(), path, depth)
        elif is_plain_dataclass(obj):
            self.visit(record(obj, dataclass_fields(obj)), path, depth)
        elif is_named_tuple(type(obj)):
            fields = tuple_fields(obj)
            self._fields("ordered", (len(fields),), fields.items(), path, depth)
        elif isinstance(obj, memoryview) or (hasattr(obj, "__array__") and not isinstance(obj, type)):
            self._array(_as_array(obj, path), path, depth)
        elif isinstance(obj, Sequence):
            self._sequence(obj, path, depth)
        else:
            raise unsupported(path, f"its type {type_name(obj)} is not supported; {converter_advice(obj)}")

    def _try_converted(self, obj: Any, path: str, depth: int) -> bool:
        """Add what a converter returns, or an object that needs converting. Return whether it is either."""
        if isinstance(obj, Composite):
            self._fields(obj.kind, obj.shape, obj.items, path, depth)
        elif isinstance(obj, Tensor):
            self._tensor(obj.adapter, obj.tensor, path, depth)
        elif isinstance(obj, Texts):
            self._encoded(path, "text_array", (len(obj.items),), obj.items)
        elif isinstance(obj, Unordered):
            self.visit(_calling(_sorted, obj.items, path), path, depth)
        elif (converted := convert(obj, path)) is not obj:
            if path in self._origins and converter_for(cast(type, type(obj))):
                self._converted[path] = type(obj).__name__
            # This counts as a level, since converters may go round in a circle.
            self.visit(converted, path, depth + (not isinstance(converted, Composite)))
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
        self._found.append((path, kind, shape, array))

    def _check_size(self, nbytes: int) -> None:
        if self._bytes + nbytes > MAX_BYTES:
            raise unsupported("", f"it is larger than {MAX_BYTES >> 30} GiB; check it in pieces")

    def _children(
        self, kind: str, shape: tuple[int, ...], children: Iterable[tuple[str, Any, Any]], path: str, depth: int
    ) -> None:
        """Add a container. Each of `children` is a path, a key and an object."""
        self._found.append((path, kind, shape, None))
        before = len(self._found)
        is_users = owner_path(path) == path or label_in(path) == "attrs"  # The other labels have a form of ours.
        is_ignored = self._is_ignored if is_users and kind in ("mapping", "ordered", "sequence") else None
        origin = self._origins.get(path)
        # The keys of a converted object need not be its own. Only those that are lead on to origins.
        own_items = (origin and items_of(origin.obj)) or {}
        is_output = self._role == "output" and origin and not _is_numbers(origin.obj)
        for inner, key, obj in children:
            is_left_out = bool(is_ignored and is_ignored(inner))
            if origin and key in own_items:
                origin.children[key] = self.note_origin(own_items[key], inner, is_ignored=is_left_out)
                if path in self._converted and own_items[key] is not obj:
                    self._converted[inner] = self._converted[path]
                obj = _of_output(obj) if is_output else obj
            self.visit(None if is_left_out else obj, inner, depth + 1)
        if len(self._found) == before:  # An empty container counts as a leaf.
            self._add(*self._found.pop())

    def _fields(
        self, kind: str, shape: tuple[int, ...], items: Iterable[tuple[Any, Any]], path: str, depth: int
    ) -> None:
        if kind in ("mapping", "ordered"):
            items = self._with_classes(list(items))
        children: dict[str, tuple[str, Any, Any]] = {}
        for key, obj in items:
            inner = key_path(path, key)
            if inner in children:
                raise unsupported(inner, "two keys of its mapping are written alike; rename one")
            children[inner] = inner, key, obj
        paths = sorted(children) if kind in _SORTED else list(children)
        if kind in ("mapping", "dataset", "record") and paths != list(children):
            positions = {inner: position for position, inner in enumerate(paths)}
            self._orders[path] = tuple(map(positions.__getitem__, children))
        self._children(kind, shape, map(children.__getitem__, paths), path, depth)

    def _with_classes(self, items: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        """A path spells only the value of a key that is an enum, so a label keeps its name. Traces keep no classes."""
        if self._role:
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
            children = ((f"{path}[{index}]", index, item) for index, item in enumerate(items))
            self._children("sequence", (len(items),), children, path, depth)

    def _try_packed(self, items: Sequence[Any], path: str, depth: int) -> bool:
        if len(items) < _PACKED_FROM:
            return False
        self._packed += len(items)
        if self._packed > _MAX_PACKED:
            raise unsupported("", f"its lists have more than {_MAX_PACKED:,} items; stack them into arrays")
        arrays: Composite | Texts | None = as_table(items) if self._role in (None, "result") else None
        arrays = arrays or (None if self._role else as_rows(items))  # A trace bounds an array mainly as a whole.
        if (arrays := arrays or _calling(packed, items, path)) is not None:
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
        if scalar not in _NUMBER_DTYPES and not isinstance(first, np.number | np.bool_):
            return False
        self._check_size(math.prod(shape) * 8)
        for size in shape[1:]:
            if not all(isinstance(row, list | tuple) and len(row) == size for row in items):
                return False
            if not set(map(type, items)) <= BASIC and any(map(self._is_more_than_a_row, items)):
                return False
            items = list(chain.from_iterable(items))
        if not set(map(type, items)) <= {scalar, _NUMBER_DTYPES.get(scalar)}:
            return False
        self._numbers(items, scalar, tuple(shape), path)
        return True

    def _is_more_than_a_row(self, row: Any) -> bool:
        cls: type = type(row)
        if is_named_tuple(cls):
            return True
        return self._role != "output" and bool(converter_for(cls) or getattr(row, "__dict__", None))

    def _numbers(self, items: Sequence[Any], scalar: type, shape: tuple[int, ...], path: str) -> None:
        try:
            array: Array = np.array(items, _NUMBER_DTYPES.get(scalar)).reshape(shape)
        except OverflowError:
            self._encoded(path, "bigint", shape, [hex(item) for item in items])
        else:
            self._array(array, path, 0)


def _of_output(obj: Any) -> object:
    """Return what is stored for one level of a module's output: its numbers, a plain container, or None."""
    if _is_numbers(obj):
        return obj
    if (items := items_of(obj)) is None:
        return None
    if is_named_tuple(type(obj)):
        return OrderedDict(items)
    if isinstance(obj, list | tuple):  # A long list is stored at once, and not item by item.
        return [None if is_opaque(item) else item for item in obj]
    return items


def _is_numbers(obj: object) -> bool:
    return isinstance(obj, np.ndarray | NUMBER) or adapter_for(obj) is not None


def _holds(obj: Any, leaf: Leaf) -> bool:
    """Whether an array, a tensor, a number or a list holds the leaf's numbers, perhaps narrower or in another shape."""
    adapter = adapter_for(obj)
    try:
        own = flatten(Tensor(adapter, obj) if adapter else np.asarray(obj))[0].leaves[0]
    except (TypeError, ValueError):  # It holds something else.
        return False
    if own.content == leaf.content:
        return True
    return (own.is_numeric and leaf.is_numeric and own.length == leaf.length) and all(
        np.can_cast(held.dtype, stored.dtype) and np.array_equal(held, stored, equal_nan=True)
        for held, stored in zip(own.numbers(), leaf.numbers(), strict=True)
    )


def _sorted(items: Iterable[object]) -> list[object]:
    return sorted(items, key=_rank)


def _rank(item: Any) -> tuple[int, Any]:
    """Numbers go by size, so that noise does not reorder them. No rank depends on a hash seed."""
    plain = item.item() if isinstance(item, np.integer | np.floating | np.str_) else item
    if isinstance(plain, int | float) and plain == plain:
        return 0, plain
    if isinstance(plain, tuple):
        return 2, list(map(_rank, plain))
    return (1, plain) if type(plain) is str else (3, flatten(item)[0].digest)


def _calling(function: Callable[[Any], _Result], obj: object, path: str) -> _Result:
    """Call a function that may run the user's code or a library's, and name the object if that fails."""
    try:
        return function(obj)
    except Exception as error:
        reason = f"converting its {type_name(obj)} raised {type(error).__name__}: {error}"
        raise unsupported(path, reason) from error


def _as_array(obj: Any, path: str) -> Array:
    try:
        return cast(Array, np.asanyarray(obj))
    except Exception as error:
        raise unsupported(path, f"its {type(obj).__name__} gives no array: {error}; {converter_advice(obj)}") from error
