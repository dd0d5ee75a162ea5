"""Write a value in each format. A ValueError says why the format cannot hold it."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from importlib import import_module
from itertools import chain
from typing import IO, Any

import numpy as np

from snapshot.files.plain import array_of, contents, is_of_ml_dtypes, key_of, plain
from snapshot.output import warn
from snapshot.text import counted
from snapshot.values.describe import form_of
from snapshot.values.dtypes import COMPLEX_PARTS, INTEGERS
from snapshot.values.stored_form import Array
from snapshot.values.tree import Node, Value, nodes_of

_ADVICE = "write it as .npz or .json"
# How a cell begins that a spreadsheet would run. A number with a sign is only a number.
_FORMULA = re.compile(r"[\t\r]|\s*(?![+-][\d.]+([eE][+-]?\d+)?\Z)[=+@-]")


def write_npy(value: Value, out: IO[bytes]) -> None:
    np.save(out, _standard(_only_array(value)), allow_pickle=False)


def write_npz(value: Value, out: IO[bytes]) -> None:
    # np.savez would take an array named "file" for its own argument.
    with zipfile.ZipFile(out, "w") as archive:
        for name, array in _named_arrays(value).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, _standard(array), allow_pickle=False)


def write_safetensors(value: Value, out: IO[bytes]) -> None:
    arrays = _named_arrays(value)
    if text := next((name for name, array in arrays.items() if array.dtype.kind in "USOmM"), None):
        raise ValueError(f"that format holds only numbers, and {text} holds something else; {_ADVICE}")
    out.write(import_module("safetensors.numpy").save(arrays))


def write_json(value: Value, out: IO[bytes]) -> None:
    out.write(json.dumps(_jsonable(plain(_root(value), libraries=False))).encode() + b"\n")


def write_csv(value: Value, out: IO[bytes]) -> None:
    root = _root(value)
    obj: Any = plain(root, libraries=False)
    if root.leaf.kind in ("table", "series", "mapping", "ordered"):
        columns = _columns(obj, root.leaf.kind in ("table", "series"))
        if not columns or any(one.ndim != 1 or len(one) != len(columns[0][1]) for _, one in columns):
            raise ValueError(f"the value's items are not columns of one length; {_ADVICE}")
        header, rows = [[name for name, _ in columns]], zip(*(_cells(one) for _, one in columns), strict=True)
    else:
        header, rows = [], map(_cells, _matrix(value))  # type: ignore[assignment]
    if escaped := sum(_write_row(row, out) for row in chain(header, rows)):
        warn(f"put ' before {counted(escaped, 'text')} that a spreadsheet would run as a formula; .json adds nothing")


def _write_row(row: Sequence[object], out: IO[bytes]) -> int:
    """Write one line of a CSV, and return how many of its texts had to be kept from becoming formulas."""
    formulas = [isinstance(cell, str) and bool(_FORMULA.match(cell)) for cell in row]
    # csv quotes only the characters that its own lines end in, so it must keep its usual CR LF.
    csv.writer(line := io.StringIO()).writerow(
        f"'{cell}" if is_formula else cell for cell, is_formula in zip(row, formulas, strict=True)
    )
    out.write(line.getvalue().removesuffix("\r\n").encode() + b"\n")
    return sum(formulas)


def write_png(value: Value, out: IO[bytes]) -> None:
    root = _root(value)
    if mode := root.text_of("mode"):
        raise ValueError(f"that format cannot hold the channels of a picture in {mode}; {_ADVICE}")
    pixels = array_of(data.leaf) if root.leaf.kind == "image" and (data := root.part("data")) else _only_array(value)
    is_grey = pixels.ndim == 2 and pixels.dtype.name in ("bool", "uint8", "uint16")
    if not is_grey and not (pixels.ndim == 3 and pixels.shape[2] in (3, 4) and pixels.dtype == np.uint8):
        raise ValueError(
            f"a picture is uint8 with 3 or 4 channels last, or none, and this is {pixels.dtype} {pixels.shape}; "
            "write it as .npy"
        )
    import_module("PIL.Image").fromarray(pixels).save(out, "PNG")


def write_text(value: Value, out: IO[bytes]) -> None:
    obj = plain(_root(value), libraries=False) if value.leaves[0].kind in ("text", "bytes", "generation") else None
    if obj is None:
        out.writelines(" ".join(map(str, _cells(row))).encode() + b"\n" for row in _matrix(value))
    else:
        text = obj["text"] if isinstance(obj, dict) else obj
        out.write(text if isinstance(text, bytes) else text.encode())


def _root(value: Value) -> Node:
    return nodes_of(value.leaves)[""]


def _only_array(value: Value) -> Array:
    if len(value.leaves) > 1 or value.leaves[0].kind in ("none", "mapping", "sequence"):
        raise ValueError(f"that format holds one array, and the golden is {form_of(value.leaves[0])}; {_ADVICE}")
    return np.asarray(plain(_root(value), libraries=False))


def _matrix(value: Value) -> Array:
    if (array := _only_array(value)).ndim > 2:
        raise ValueError(f"that format holds rows and columns, and the golden has {array.ndim} axes; write it as .npy")
    return array if array.ndim == 2 else array.reshape(-1, 1)


def _named_arrays(value: Value) -> dict[str, Array]:
    """Return every leaf by its path. The key of a plain mapping is its own name, as in a checkpoint."""
    root = _root(value)
    arrays = {}
    for node in _contents_below(root):
        if not node.children and node.leaf.digest:
            name = node.leaf.path or "value"
            if node.parent is root and name.startswith('["') and name.endswith('"]'):
                name = key_of(node)
            if name in arrays:
                raise ValueError(f"two of the value's arrays would be named {name}; write it as .json")
            arrays[name] = np.asarray(plain(node, libraries=False))
    return arrays


def _contents_below(node: Node) -> Iterator[Node]:
    yield node
    for child in contents(node):
        yield from _contents_below(child)


def _standard(array: Array) -> Array:
    """numpy's files know neither bfloat16 nor the smaller dtypes, so those are widened without loss."""
    if is_of_ml_dtypes(array.dtype):
        if array.dtype.name in INTEGERS:
            return array.astype(np.int8)
        return array.astype(np.complex64 if array.dtype.name in COMPLEX_PARTS else np.float32)
    if array.dtype == object:
        return array.astype(bytes if isinstance(next(array.flat, ""), bytes) else str)
    return array


def _columns(obj: dict[Any, Any], is_table: bool) -> list[tuple[object, Array]]:
    """An index comes first, under its names, unless it only counts the rows."""
    labels = {key: obj.pop(key) for key in list(obj) if is_table and str(key).startswith("@")}
    index = labels.get("@index", [])
    levels = index if isinstance(index, list) else [index]
    names = labels.get("@index_names", [None] * len(levels))
    if names == [None] and np.array_equal(levels[0], np.arange(len(levels[0]))):
        levels, names = [], []
    data = [(labels.get("@name", "value"), labels["@data"])] if "@data" in labels else obj.items()
    return [(name, np.asanyarray(one)) for name, one in (*zip(names, levels, strict=True), *data)]


def _cells(array: Any) -> Any:
    """Return Python's own elements. Their floats print with float64's digits, so reading them back loses nothing."""
    if array.dtype.char in "mMgG":  # Python has no type that holds these.
        return array.astype(str).tolist()
    return (array if array.dtype == object else _standard(array)).tolist()


def _jsonable(obj: Any) -> object:
    if isinstance(obj, np.ndarray | np.generic):
        array: Any = np.asanyarray(obj)
        if array.dtype.names:
            return {name: _jsonable(array[name]) for name in array.dtype.names}
        return _jsonable(_cells(array)) if array.dtype.kind in "cOS" else _cells(array)
    if isinstance(obj, dict):
        if len(named := {str(key): _jsonable(item) for key, item in obj.items()}) < len(obj):
            raise ValueError("two keys of the value would be written alike; write it as .npz")
        return named
    if isinstance(obj, list | set):
        return list(map(_jsonable, obj))
    return obj if obj is None or isinstance(obj, str | int | float) else str(obj)
