"""Turn a value back into Python and numpy objects, as near to what was checked as they can be."""

from collections import OrderedDict
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from snapshot.values.dtypes import is_time
from snapshot.values.generation import Generation
from snapshot.values.paths import key_in
from snapshot.values.scalars import parse_scalar
from snapshot.values.steps import step_of
from snapshot.values.stored_form import ENCODED, WIDENED, Array, ml_dtype, stored_dtype
from snapshot.values.tree import CONTAINERS, SCALARS, Leaf, Node

_PYTHON_NUMBERS = ("bool", "int64", "float64", "complex128")


def plain(node: Node, *, libraries: bool = True) -> Any:
    """Return the object for a node. What has no nearer form is a dict of its parts, like {"@unit": ..., "@data": ...}.

    With `libraries`, tables and the like become objects of pandas, xarray and scipy, where those are installed.
    """
    leaf = node.leaf
    if leaf.kind not in CONTAINERS:
        return _data(leaf)
    if libraries and (found := _library_object(node)) is not None:
        return found
    items = {key_of(child): plain(child, libraries=libraries) for child in contents(node)}
    if leaf.kind == "generation" and libraries:
        return Generation(**items)
    if leaf.kind in SCALARS and list(items) == ["@data"]:
        parse = np.vectorize(lambda text: parse_scalar(leaf.kind, text) if text else None, [object])
        return parse(items["@data"])[()]
    return _BUILDERS[leaf.kind](items, leaf.shape) if leaf.kind in _BUILDERS else items


def contents(node: Node) -> list[Node]:
    """Return a node's children. A mapping comes back as a plain one, so it goes without labels such as its class."""
    return node.items() if node.leaf.kind in ("mapping", "ordered") else list(node.children.values())


def array_of(leaf: Leaf) -> Array:
    """Return a leaf of numbers in its own dtype, holding it in memory only once."""
    dtype = dtype_of(leaf.kind)
    is_widened = leaf.kind in WIDENED
    flat, start = np.empty(leaf.length, dtype), 0
    for block in leaf.source.blocks():
        with np.errstate(invalid="ignore"):
            flat[start : start + len(block)] = block if is_widened else block.view(dtype)
        start += len(block)
    return flat.reshape(leaf.shape)


def dtype_of(kind: str) -> np.dtype[Any]:
    """Return numpy's or ml_dtypes' dtype for a kind of numbers, or the wider one that it is stored in."""
    if is_time(kind):
        return np.dtype(kind)
    return ml_dtype(kind) if kind == "bfloat16" or kind in WIDENED else stored_dtype(kind)


def is_of_ml_dtypes(dtype: np.dtype[Any]) -> bool:
    """Whether it is one that numpy itself lacks, such as bfloat16 or int4."""
    return dtype.type.__module__ == "ml_dtypes"


def key_of(node: Node) -> Any:
    """Return a child's key as it was in its mapping. A part is named like "@unit", and a step like "h.3#2"."""
    assert node.parent
    if node.parent.leaf.kind == "trace" and (step := step_of(node.leaf.path)):
        return step.title
    return key_in(node.leaf.path, node.parent.leaf.path)


def _data(leaf: Leaf) -> object:
    if leaf.kind == "text":
        return leaf.text()
    if leaf.kind == "bytes":
        return leaf.payload()
    if leaf.kind == "bytes_array":
        return np.vectorize(lambda text: text.encode("latin-1"), [object])(leaf.array())
    array = leaf.array() if leaf.kind in ENCODED else array_of(leaf)
    if leaf.shape:
        return array
    return array.item() if leaf.kind in _PYTHON_NUMBERS else array[()]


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


def _rows(items: dict[Any, Any], shape: tuple[int, ...]) -> list[dict[Any, Any]]:
    columns = {
        key: [None] * shape[0] if one is None else one.tolist() if one.dtype.name in _PYTHON_NUMBERS else one
        for key, one in items["*"].items()
    }
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _set(items: dict[Any, Any], _: tuple[int, ...]) -> object:
    def hashable(item: Any) -> object:
        item = item.tolist() if isinstance(item, np.ndarray) else item
        if isinstance(item, dict):
            return tuple((key, hashable(inner)) for key, inner in item.items())
        if isinstance(item, list):
            return tuple(map(hashable, item))
        return frozenset(item) if isinstance(item, set) else item

    return set(hashable(items["@data"]))  # type: ignore[call-overload]


_BUILDERS: dict[str, Callable[[dict[Any, Any], tuple[int, ...]], object]] = {
    "none": lambda *_: None,
    "sequence": lambda items, _: list(items.values()),
    "ordered": lambda items, _: OrderedDict(items),
    "masked": lambda items, _: items if isinstance(items["data"], dict) else np.ma.MaskedArray(**items),
    "image": lambda items, _: items["@data"],
    "record": _record,
    "column": _column,
    "mixed": _mixed,
    "rows": _rows,
    "set": _set,
}


# The objects of pandas, xarray and scipy. Each builder is given its library.


class _Unfit(Exception):
    """The library's object would lose some of what the value holds."""


def _library_object(node: Node) -> object:
    """Return None if the node's kind has no library, if that is not installed, or if it cannot hold the node."""
    if node.leaf.kind not in _LIBRARY_BUILDERS:
        return None
    module, build = _LIBRARY_BUILDERS[node.leaf.kind]
    if not find_spec(module.partition(".")[0]):
        return None
    try:
        return build(import_module(module), node)
    except _Unfit:
        return None


def _parts(node: Node, *known: str) -> list[Any]:
    """Return the nodes of the named parts, with None for those that are absent."""
    found = [node.part(name) for name in known]
    if len(node.items()) + sum(part is not None for part in found) < len(node.children):
        raise _Unfit
    return found


def _or_none(node: Node | None) -> Any:
    return node and plain(node)


def _library_column(pd: Any, node: Node) -> Any:
    if node.leaf.kind != "column":
        values = plain(node)
        if not isinstance(values, list) and getattr(values, "ndim", 0) != 1:
            raise _Unfit
        return values
    data, nulls, kind, categories, codes, zone = _parts(node, "data", "nulls", "type", "categories", "codes", "zone")
    values = plain(codes) if codes else _library_column(pd, data)
    mask = plain(nulls) if nulls else np.zeros(node.leaf.shape, bool)
    is_ordered = _or_none(kind) == "ordered categorical"
    if codes:
        return pd.Categorical.from_codes(values, _library_column(pd, categories), is_ordered)
    values = np.fromiter(values, object) if isinstance(values, list) else values
    if values.dtype.kind in "mM":
        times = pd.Index(values).where(~mask)
        return (times.tz_localize("UTC").tz_convert(plain(zone)) if zone else times).array
    if values.dtype.kind in "biuf" and values.dtype != np.float16 and nulls:
        arrays = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray}
        return arrays.get(values.dtype.kind, pd.arrays.IntegerArray)(values, mask)
    values = np.where(mask, np.array(None), values.astype(object)) if mask.any() else values
    return pd.Categorical(values, _library_column(pd, categories), is_ordered) if categories else values


def _index(pd: Any, index: Node | None, names: Node | None, rows: int) -> Any:
    if not index:
        return pd.RangeIndex(rows)
    if index.leaf.kind == "sequence":
        return pd.MultiIndex.from_arrays([_library_column(pd, level) for level in index.items()], names=_or_none(names))
    return pd.Index(_library_column(pd, index), name=names and plain(names)[0], tupleize_cols=False)


def _frame(pd: Any, node: Node) -> Any:
    known = ("index", "index_names", "column_names", "column_labels", "attrs")
    index, index_names, column_names, column_labels, attrs = _parts(node, *known)
    columns = {key_of(one): _library_column(pd, one) for one in node.items()}
    frame = pd.DataFrame(columns, index=_index(pd, index, index_names, node.leaf.shape[0]))
    if column_labels and column_labels.part("categories"):
        frame.columns = pd.Index(_library_column(pd, column_labels))
    if column_names:
        frame.columns.names = list(plain(column_names))
    frame.attrs = _or_none(attrs) or {}
    return frame


def _series(pd: Any, node: Node) -> Any:
    data, name, index, index_names, attrs = _parts(node, "data", "name", "index", "index_names", "attrs")
    if data.leaf.kind == "sequence" or (index_names and not index):  # It was an index itself.
        return _index(pd, data, index_names, 0)
    label = _or_none(name)
    label = tuple(label) if isinstance(label, list | np.ndarray) else label
    series = pd.Series(_library_column(pd, data), _index(pd, index, index_names, node.leaf.shape[0]), name=label)
    series.attrs = _or_none(attrs) or {}
    return series


def _variable(node: Node) -> tuple[list[str], Any, Any]:
    if node.leaf.kind != "labelled":
        raise _Unfit
    dims, data, attrs, _, _ = _parts(node, "dims", "data", "attrs", "name", "coords")
    if not dims or isinstance(values := plain(data), dict):
        raise _Unfit
    return list(plain(dims)), values, _or_none(attrs)


def _coordinates(node: Node) -> dict[object, object]:
    coords = node.part("coords")
    return {key_of(one): _variable(one) for one in coords.items()} if coords else {}


def _labelled(xr: Any, node: Node) -> Any:
    dims, values, attrs = _variable(node)
    return xr.DataArray(values, _coordinates(node), dims, _or_none(node.part("name")), attrs)


def _dataset(xr: Any, node: Node) -> Any:
    _, attrs = _parts(node, "coords", "attrs")
    return xr.Dataset({key_of(one): _variable(one) for one in node.items()}, _coordinates(node), _or_none(attrs))


def _sparse(sparse: Any, node: Node) -> Any:
    indices, data = map(plain, _parts(node, "indices", "data"))
    if len(node.leaf.shape) != 2 or is_of_ml_dtypes(data.dtype) or data.dtype == np.float16:
        raise _Unfit
    return sparse.coo_array((data, tuple(indices.T)), node.leaf.shape)


_LIBRARY_BUILDERS: dict[str, tuple[str, Callable[[Any, Node], object]]] = {
    "table": ("pandas", _frame),
    "series": ("pandas", _series),
    "labelled": ("xarray", _labelled),
    "dataset": ("xarray", _dataset),
    "sparse": ("scipy.sparse", _sparse),
}
