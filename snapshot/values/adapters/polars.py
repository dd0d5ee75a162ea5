"""Convert polars' frames and series."""

from importlib import import_module
from typing import Any

import numpy as np

from snapshot.values.converters import converts
from snapshot.values.kinds import Texts, column, object_column, table, wrapped

pl = import_module("polars")


@converts(pl.DataFrame)
def _frame(frame: Any) -> object:
    return table(frame.height, [(series.name, _column(series)) for series in frame.get_columns()])


@converts(pl.LazyFrame)
def _lazy(frame: Any) -> object:
    return frame.collect()


@converts(pl.Series)
def _series(series: Any) -> object:
    return wrapped("series", series.shape, _column(series), name=series.name or None)


def _column(series: Any) -> object:
    dtype, rows, nulls = series.dtype, len(series), series.is_null().to_numpy()
    name = dtype.base_type().__name__.lower()
    if hasattr(dtype, "ext_name"):
        return column(rows, _column(series.ext.storage()), type=dtype.ext_name(), parameters=dtype.ext_metadata())
    if name in ("string", "categorical", "enum", "decimal", "int128", "uint128"):
        # The categories of a Categorical are shared by the whole process, so only those of an Enum are its own.
        categories = Texts(dtype.categories.to_list()) if name == "enum" else None
        spelled = f"decimal({dtype.precision or 38}, {dtype.scale})" if name == "decimal" else name
        texts = Texts(series.cast(pl.String).fill_null("").to_list())
        return column(rows, texts, nulls, type=None if name == "string" else spelled, categories=categories)
    if name == "boolean":
        return column(rows, series.fill_null(False).to_numpy(), nulls)
    if dtype.is_numeric():
        return column(rows, series.fill_null(strategy="zero").to_numpy(), nulls)
    if dtype.is_temporal():
        unit = {"date": "D", "time": "ns"}.get(name) or dtype.time_unit
        ticks = series.to_physical().fill_null(0).to_numpy().astype(np.int64, copy=False)
        data = ticks.view(f"{'M' if name.startswith('date') else 'm'}8[{unit}]")
        return column(rows, data, nulls, zone=getattr(dtype, "time_zone", None), type=name if name == "time" else None)
    if name == "struct":
        return column(rows, _frame(series.struct.unnest()), nulls)
    if name in ("list", "array"):
        lists = series.arr.to_list() if name == "array" else series
        lengths = lists.list.len().fill_null(0).to_numpy().astype(np.int64)
        items = lists.filter(pl.Series(lengths > 0)).explode() if lengths.any() else pl.Series([], dtype=dtype.inner)
        return column(rows, _column(items), nulls, type=name, lengths=lengths)
    return object_column(np.fromiter(series.to_list(), object, rows), nulls, type=name)
