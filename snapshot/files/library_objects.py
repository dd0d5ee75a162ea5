"""Turn tables, labelled arrays and sparse arrays back into objects of pandas, xarray and scipy."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from snapshot.files.plain import key_of, plain
from snapshot.values.nodes import Node


class _Unfit(Exception):
    """The library's object would lose some of what the value holds."""


def library_object(node: Node) -> object:
    """Return None if the node's kind has no library, if that is not installed, or if it cannot hold the node."""
    module, build = _BUILDERS.get(node.leaf.kind, ("", None))
    if not build or not find_spec(module.partition(".")[0]):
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


def _column(pd: Any, node: Node) -> Any:
    if node.leaf.kind != "column":
        values = plain(node)
        if not isinstance(values, list) and getattr(values, "ndim", 0) != 1:
            raise _Unfit
        return values
    data, nulls, kind, categories, codes, zone = _parts(node, "data", "nulls", "type", "categories", "codes", "zone")
    values = plain(codes) if codes else _column(pd, data)
    mask = plain(nulls) if nulls else np.zeros(node.leaf.shape, bool)
    is_ordered = _or_none(kind) == "ordered categorical"
    if codes:
        return pd.Categorical.from_codes(values, _column(pd, categories), is_ordered)
    values = np.fromiter(values, object) if isinstance(values, list) else values
    if values.dtype.kind in "mM":
        times = pd.Index(values).where(~mask)
        return (times.tz_localize("UTC").tz_convert(plain(zone)) if zone else times).array
    if values.dtype.kind in "biuf" and values.dtype != np.float16 and nulls:
        arrays = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray}
        return arrays.get(values.dtype.kind, pd.arrays.IntegerArray)(values, mask)
    values = np.where(mask, np.array(None), values.astype(object)) if mask.any() else values
    return pd.Categorical(values, _column(pd, categories), is_ordered) if categories else values


def _index(pd: Any, index: Node | None, names: Node | None, rows: int) -> Any:
    if not index:
        return pd.RangeIndex(rows)
    if index.leaf.kind == "sequence":
        return pd.MultiIndex.from_arrays([_column(pd, level) for level in index.items()], names=_or_none(names))
    return pd.Index(_column(pd, index), name=names and plain(names)[0], tupleize_cols=False)


def _frame(pd: Any, node: Node) -> Any:
    known = ("index", "index_names", "column_names", "column_labels", "attrs")
    index, index_names, column_names, column_labels, attrs = _parts(node, *known)
    columns = {key_of(one): _column(pd, one) for one in node.items()}
    frame = pd.DataFrame(columns, index=_index(pd, index, index_names, node.leaf.shape[0]))
    if column_labels and column_labels.part("categories"):
        frame.columns = pd.Index(_column(pd, column_labels))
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
    series = pd.Series(_column(pd, data), _index(pd, index, index_names, node.leaf.shape[0]), name=label)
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
    if len(node.leaf.shape) != 2 or data.dtype.isbuiltin == 2 or data.dtype == np.float16:
        raise _Unfit
    return sparse.coo_array((data, tuple(indices.T)), node.leaf.shape)


_BUILDERS: dict[str, tuple[str, Callable[[Any, Node], object] | None]] = {
    "table": ("pandas", _frame),
    "series": ("pandas", _series),
    "labelled": ("xarray", _labelled),
    "dataset": ("xarray", _dataset),
    "sparse": ("scipy.sparse", _sparse),
}
