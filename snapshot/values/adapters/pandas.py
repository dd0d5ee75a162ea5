"""Convert pandas' frames, series and arrays, so that versions 2 and 3 give the same golden.

To that end, the dtype of a text column, the unit of times and an index's `freq` are not compared. Three things still
differ, because pandas itself returns something else:

- `.values` and `.to_numpy()` of times are in nanoseconds in 2, and mostly in microseconds in 3. Check the series.
- `.unique()` and `.values` give a missing text as None in 2, and as NaN in 3. Check `.drop_duplicates()`.
- So does a row of texts and numbers, such as `.iloc[0]`. Check a frame of one row, `.iloc[[0]]`.
"""

from importlib import import_module
from typing import Any

import numpy as np

from snapshot.values.converters import converts
from snapshot.values.kinds import Texts, column, object_column, table, times, wrapped
from snapshot.values.scalars import zone_name

pd = import_module("pandas")


@converts(pd.DataFrame)
def _frame(frame: Any) -> object:
    names = frame.columns
    columns = [(key, _column(frame.iloc[:, at].array)) for at, key in enumerate(_keys(names))]
    # A column's name spells neither the order of categories nor the month in which a year ends.
    labels = _column(names.array) if isinstance(names.dtype, pd.CategoricalDtype | pd.PeriodDtype) else None
    return table(len(frame), columns, **_labels(frame), column_names=_names(names), column_labels=labels)


@converts(pd.Series)
def _series(series: Any) -> object:
    return wrapped("series", series.shape, _column(series.array), name=series.name, **_labels(series))


@converts(pd.Index)
def _index(index: Any) -> object:
    return wrapped("series", index.shape, _levels(index), index_names=_names(index))


def _labels(data: Any) -> dict[str, Any]:
    """A subclass lists its own attributes in `_metadata`."""
    own = {name: getattr(data, name, None) for name in data._metadata if name not in ("name", "_name")}
    return {"index": _levels(data.index), "index_names": _names(data.index), "attrs": dict(data.attrs), "metadata": own}


def _levels(index: Any) -> object:
    levels = [_column(_level(index, at)) for at in range(index.nlevels)]
    return levels if isinstance(index, pd.MultiIndex) else levels[0]


def _level(index: Any, at: int) -> Any:
    """pandas would turn a level of integers into floats if it has a null, and so round large ones."""
    if isinstance(index, pd.MultiIndex) and index.levels[at].dtype.kind in "iu" and (index.codes[at] < 0).any():
        return pd.array(index.levels[at].to_numpy()).take(index.codes[at], allow_fill=True)
    return index.get_level_values(at).array


def _keys(index: Any) -> list[object]:
    if not isinstance(index, pd.MultiIndex):
        return list(map(_name, index))
    return list(map(_name, zip(*(_level(index, at) for at in range(index.nlevels)), strict=True)))


def _names(index: Any) -> object:
    return list(index.names) if any(name is not None for name in index.names) else None


def _name(name: object) -> object:
    if isinstance(name, tuple):
        return tuple(map(_name, name))
    return str(name) if isinstance(name, pd.Interval | pd.Period) or name is pd.NA else name


@converts(pd.api.extensions.ExtensionArray)
def _array(array: Any) -> object:
    """For the texts of `.unique()` and `.values`, version 2 gives numpy's array, and version 3 one of its own."""
    is_inferred = isinstance(array.dtype, pd.StringDtype) and array.dtype.na_value is not pd.NA
    return np.asarray(array, object) if is_inferred else _column(array)


def _column(array: Any) -> object:
    dtype, rows = array.dtype, len(array)
    if isinstance(dtype, pd.StringDtype):  # Version 3 infers this dtype where version 2 has objects.
        return column(rows, Texts(array.to_numpy(object, na_value="").tolist()), np.asarray(array.isna()))
    if isinstance(dtype, pd.ArrowDtype):
        return array.__arrow_array__()
    if isinstance(dtype, pd.DatetimeTZDtype):
        return column(rows, times(array.tz_convert(None).to_numpy()), zone=zone_name(dtype.tz))
    if isinstance(dtype, pd.CategoricalDtype):
        return _categorical(array)
    if isinstance(dtype, pd.PeriodDtype):  # The names of frequencies change between versions.
        return column(rows, {"start": array.to_timestamp(), "stop": (array + 1).to_timestamp()}, type="period")
    if isinstance(dtype, pd.IntervalDtype):
        ends = {"left": _column(array.left.array), "right": _column(array.right.array)}
        return column(rows, ends, type=f"interval, closed {array.closed}")
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        return column(rows, array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0)), array.isna())
    if isinstance(dtype, pd.SparseDtype):
        return column(rows, _column(pd.Series(np.asarray(array)).array), type=f"sparse, filled with {dtype.fill_value}")
    if isinstance(dtype, np.dtype) or isinstance(array, pd.arrays.NumpyExtensionArray):
        plain = np.asarray(array)
        return _objects(plain) if plain.dtype == object else times(plain)
    return _objects(np.asarray(array, object), type=str(dtype))


def _objects(objects: Any, **labels: object) -> object:
    nulls = pd.isna(objects)
    if pd.api.types.infer_dtype(objects[~nulls]) not in ("string", "empty"):  # Among texts, NaN stands for a null.
        nulls[nulls] = [item is None or item is pd.NA or item is pd.NaT for item in objects[nulls]]
    return object_column(objects, nulls, **labels)


def _categorical(array: Any) -> object:
    categories, nulls = array.categories.array, array.codes < 0
    labels = {"type": "ordered categorical" if array.ordered else "categorical", "categories": _column(categories)}
    if pd.api.types.infer_dtype(array.categories) in ("string", "empty"):
        return column(
            len(array), Texts(np.append(np.asarray(categories, object), "")[array.codes].tolist()), nulls, **labels
        )
    return column(len(array), None, nulls, **labels, codes=array.codes.astype(np.int64))  # No tolerance fits these.


@converts(type(pd.NA))
def _null(_: object) -> None:
    return None


@converts(pd.Period, pd.Interval)
def _span(span: Any) -> object:
    return pd.array([span])
