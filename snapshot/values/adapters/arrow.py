"""Convert Arrow's tables and arrays. Chunks, offsets and the width of offsets are layout, and are not compared."""

from importlib import import_module
from typing import Any

import numpy as np

from snapshot.values.converters import converts
from snapshot.values.kinds import Texts, column, object_column, table

pa = import_module("pyarrow")
pc = import_module("pyarrow.compute")


@converts(pa.Table, pa.RecordBatch)
def _table(data: Any) -> object:
    # What pandas leaves there names its own version.
    attrs = {key: text for key, text in (data.schema.metadata or {}).items() if key != b"pandas"}
    of_columns = {field.name: field.metadata for field in data.schema if field.metadata}
    columns = zip(data.schema.names, data.columns, strict=True)
    required = [field.name for field in data.schema if not field.nullable] or None
    labels = {**_range_index(data), "attrs": attrs, "column_attrs": of_columns, "not_null": required}
    return table(data.num_rows, columns, **labels, **_from_pandas(data.schema.pandas_metadata or {}))


def _from_pandas(notes: dict[str, Any]) -> dict[str, object]:
    """Return what else `to_pandas` would restore: which columns are the index, and the frame's attributes."""
    index = [name for name in notes.get("index_columns", ()) if isinstance(name, str)]
    return {"index_columns": index or None, "pandas_attrs": notes.get("attributes")}


def _range_index(data: Any) -> dict[str, object]:
    """pandas turns every index into columns but a range, which it only notes. That note outlives a slice."""
    for note in (data.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(note, dict) and len(rows := range(note["start"], note["stop"], note["step"])) == data.num_rows:
            index = (
                None if rows == range(data.num_rows) else np.arange(rows.start, rows.stop, rows.step, dtype=np.int64)
            )
            return {"index": index, "index_names": None if note["name"] is None else [note["name"]]}
    return {}


@converts(pa.Scalar)
def _scalar(scalar: Any) -> object:
    return pa.repeat(scalar, 1)


@converts(pa.ChunkedArray)
def _chunked(array: Any) -> object:
    return array.combine_chunks() if array.num_chunks else pa.array([], array.type)


@converts(pa.Array)
def _array(array: Any, **labels: object) -> object:
    dtype, types, rows = array.type, pa.types, len(array)
    name = str(dtype).partition("<")[0].removeprefix("large_").removesuffix("_view")
    if isinstance(dtype, pa.BaseExtensionType):
        return column(rows, array.storage, None, **{"type": str(dtype), **labels}, parameters=_parameters(dtype))
    if types.is_dictionary(dtype):
        kind = "ordered categorical" if dtype.ordered else "categorical"
        return _array(array.dictionary_decode(), type=kind, categories=array.dictionary)
    labels["fields"] = _fields(dtype)
    nulls = array.is_null().to_numpy(zero_copy_only=False)
    if name == "string" or types.is_decimal(dtype):
        texts = array.cast(pa.large_string()).fill_null("").to_numpy(zero_copy_only=False).tolist()
        return column(rows, Texts(texts), nulls, **{"type": None if name == "string" else name, **labels})
    if types.is_boolean(dtype):
        return column(rows, array.fill_null(False).to_numpy(zero_copy_only=False), nulls, **labels)
    if types.is_integer(dtype) or types.is_floating(dtype):
        return column(rows, _bits(array).view(dtype.to_pandas_dtype()), nulls, **labels)
    if types.is_temporal(dtype) and not types.is_interval(dtype):
        unit = name.partition("[")[2].partition(",")[0].removesuffix("]").replace("day", "D")
        data = (
            _bits(array)
            .astype(np.int64, copy=False)
            .view(f"{'M' if name.startswith(('date', 'timestamp')) else 'm'}8[{unit}]")
        )
        more = {"zone": getattr(dtype, "tz", None), "type": "time" if types.is_time(dtype) else None}
        return column(rows, data, nulls, **{**more, **labels})
    if types.is_struct(dtype):
        return column(
            rows, table(rows, zip((field.name for field in dtype), array.flatten(), strict=True)), nulls, **labels
        )
    if name in ("list", "fixed_size_list"):
        lengths = pc.list_value_length(array).fill_null(0).to_numpy().astype(np.int64)
        return column(rows, array.flatten(), nulls, **{"type": name, **labels}, lengths=lengths)
    if types.is_union(dtype):  # Two of its fields may hold the same Python values.
        labels["type_codes"] = np.array([scalar.type_code for scalar in array], np.int64)
    spelled = name if name == "binary" else str(dtype)
    return object_column(np.fromiter(array.to_pylist(), object, rows), nulls, **{"type": spelled, **labels})


def _parameters(dtype: Any) -> str | None:
    """The name of an extension type that is written in Python leaves out its parameters, such as a period's length."""
    serialized = dtype.__arrow_ext_serialize__() if isinstance(dtype, pa.ExtensionType) else b""
    return serialized.decode(errors="surrogateescape") or None


def _fields(dtype: Any) -> dict[str, object]:
    """Return what the fields of a nested type say about their values, at any depth. Most say nothing."""
    fields = {field.name: field for field in map(dtype.field, range(dtype.num_fields))}
    if pa.types.is_map(dtype):
        fields = {"key": dtype.key_field.with_nullable(True), "value": dtype.item_field}  # No key is ever null.
    elif hasattr(dtype, "value_field"):
        fields = {"item": dtype.value_field}  # Arrow and Parquet give the items of a list different names.
    found: dict[str, object] = {}
    for name, field in fields.items():
        notes = {"attrs": field.metadata, "not_null": not field.nullable, "parameters": _parameters(field.type)}
        if said := {key: note for key, note in {**notes, "fields": _fields(field.type)}.items() if note}:
            found[name] = said
    return found


def _bits(array: Any) -> Any:
    """Return fixed-width values as integers, with zeros at the nulls."""
    return array.view(pa.type_for_alias(f"int{array.type.bit_width}")).fill_null(0).to_numpy()
