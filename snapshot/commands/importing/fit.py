"""Give a file's contents the form of the value that a test checks: its containers, shapes and dtypes.

Every number and text comes from the file. The test gives only what a table in a file cannot hold, such as the name of a
time zone or the list of categories.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from snapshot.compare.paths import path_matches
from snapshot.errors import SnapshotError
from snapshot.files.dumps import steps_in
from snapshot.files.formats import WITHOUT_DTYPES, read_file, reading, suffix_of
from snapshot.files.plain import array_of, contents, dtype_of, key_of, plain
from snapshot.files.readers import read_text
from snapshot.files.tables import MISSING, SEPARATORS, CsvCells, read_cells, typed
from snapshot.values.describe import form_of
from snapshot.values.dtypes import COMPLEX_PARTS, FLOATS, is_time
from snapshot.values.flatten import IsIgnored, flatten
from snapshot.values.kinds import Composite
from snapshot.values.paths import joined_path, plain_path
from snapshot.values.sketches import sketch_at, sketch_of
from snapshot.values.steps import step_of
from snapshot.values.stored_form import Array, kind_of
from snapshot.values.tree import CONTAINERS, Leaf, Node, Value, leaf_of, nodes_of, value_of

_FROM_THE_TEST = ("@type", "@zone", "@categories", "@index_names", "@column_names", "@column_labels", "@name")


class Misfit(ValueError):
    """A file's contents cannot be the value that a test checks."""


def fitted(path: Path, checked: Value, options: Iterable[Mapping[str, Any]] = ()) -> Value:
    """Return a file's value in the form of `checked`. Misfit is raised if the two cannot be the same thing.

    What the check's recorded `options` ignore is left out of the file too.
    """
    ignored = [one["ignore"] for one in options if "ignore" in one and "path" not in one]
    source = _source(path, checked, lambda inner: any(path_matches(pattern, inner) for pattern in ignored))
    if isinstance(source, Value):
        return source
    leaves = {leaf.path: leaf for leaf in _leaves(source, nodes_of(checked.leaves)[""])}
    return value_of([leaves[leaf.path] for leaf in checked.leaves])


def unfitted(path: Path, dtype: str) -> Value:
    """Return a file's own value. If its format has no dtypes, its floats, or its one array, get that of the key."""
    leaves = list(flatten(read_file(path))[0].leaves)
    for at, leaf in enumerate(leaves if dtype and suffix_of(path) in WITHOUT_DTYPES else ()):
        if (leaf.kind in FLOATS and dtype in FLOATS) or (leaf.is_numeric and len(leaves) == 1):
            with suppress(ValueError):
                leaves[at] = leaf_of(leaf.path, dtype, _cast(array_of(leaf), dtype))
    return value_of(leaves)


def _leaves(obj: Any, node: Node) -> Iterator[Leaf]:
    """Walk the checked value, and take the matching piece of a file's contents for each of its leaves."""
    leaf = node.leaf
    try:
        if leaf.kind not in CONTAINERS:
            yield _leaf(obj, leaf)
            return
        if leaf.kind == "sketch":
            yield from sketch_of(_leaf(obj, sketch_at(node).outline))
            return
        if leaf.kind not in _SPLITTERS:
            yield from _as_it_is(obj, node)
            return
        items = _SPLITTERS[leaf.kind](obj, node)
        children = {str(key_of(child)): child for child in contents(node)}
        given = {key for key in children if key in _FROM_THE_TEST and key not in items and leaf.kind != "mapping"}
        given |= {key for key, child in children.items() if items.get(key) is None and _holds_nothing(child)}
        if differing := (items.keys() | given) ^ children.keys():
            first = min(differing)
            raise Misfit(f"only the {'file' if first in items else 'test'} has {first!r}")
    except ValueError as error:
        place = f"at {plain_path(leaf.path)}, " if plain_path(leaf.path) else ""
        raise Misfit(f"{place}the test checks {form_of(leaf)}, and {error}") from None
    yield leaf
    for label in set(node.children.values()) - set(children.values()):  # No file holds a record's class.
        yield from (one.leaf for one in label.walk())
    for key, child in children.items():
        yield from (one.leaf for one in child.walk()) if key in given else _leaves(items[key], child)


def _holds_nothing(node: Node) -> bool:
    """A file of arrays has no key for None, or for an empty list."""
    return not any(one.leaf.digest for one in node.walk())


def _leaf(obj: Any, leaf: Leaf) -> Leaf:
    if isinstance(obj, dict) and leaf.is_numeric and not leaf.path:  # An .npz or an .h5 names even its only array.
        if len(obj) != 1:
            raise Misfit(f"the file has the keys {', '.join(map(str, obj))}")
        (obj,) = obj.values()
    if isinstance(obj, CsvCells):
        obj = _matrix(obj)
    if isinstance(obj, tuple):
        obj = _parsed(obj, leaf)
    if leaf.kind == "text_array":
        obj = np.array(obj, object)
    if not leaf.is_numeric and leaf.kind != "bool" and not is_time(leaf.kind):
        return next(_as_it_is(obj, Node(leaf, None)))
    array = _cast(obj, leaf.kind)
    if array.shape != leaf.shape:
        raise Misfit(f"the file has the shape {array.shape}")
    return leaf_of(leaf.path, leaf.kind, array)


def _source(path: Path, checked: Value, is_ignored: IsIgnored) -> object:
    """Return the file's own value if that has the right form already, and otherwise its plain contents."""
    root, suffix = checked.leaves[0], suffix_of(path)
    if root.kind in ("text", "bytes") and suffix not in (".json", ".yml", ".yaml", ".npy"):
        with reading(path):
            return read_text(path) if root.kind == "text" else path.read_bytes()
    with reading(path):
        cells = read_cells(path, SEPARATORS[suffix]) if suffix in SEPARATORS else None
    try:
        own = flatten(read_file(path), is_ignored)[0]
    except SnapshotError:
        if cells:  # A cell like "1,234" is ambiguous on its own, but the test may show that it is a text.
            return cells
        raise
    if _form(own.leaves) == _form(checked.leaves):
        return own
    if cells:
        return cells
    if own.leaves[0].kind == "text" != root.kind:  # The test checks numbers, which np.savetxt may have written.
        return tuple(_printed_rows(read_text(path), suffix))
    return plain(nodes_of(own.leaves)[""], libraries=False)


def _printed_rows(text: str, suffix: str) -> Iterator[tuple[str, ...]]:
    """Yield the cells of each line, without comments and with Fortran's 1D+3 as 1e+3. An empty cell keeps its place."""
    for line in re.sub(r"(?<=[\d.])[dD](?=[+-]\d)", "e", text).split("\n"):
        line = line.partition("#")[0]
        separator = next((one for one in SEPARATORS.get(suffix, "") if one in line and one != ";"), None)
        if cells := line.rstrip(f" \t{separator or ''}"):
            yield tuple(cells.split(separator))


def _form(leaves: Any) -> set[object]:
    return {(leaf.path, leaf.kind, leaf.shape) for leaf in leaves}


def _as_it_is(obj: object, node: Node) -> Iterator[Leaf]:
    root = node.leaf.path
    found = flatten(obj)[0].leaves
    leaves = [one._replace(path=joined_path(root, one.path)) for one in found]
    if _form(leaves) != _form(one.leaf for one in node.walk()):
        raise Misfit(f"the file has {form_of(found[0])}")
    return iter(leaves)


def _columns(obj: Any) -> list[tuple[str, Any]]:
    """Return the names and contents of a CSV's columns, or of a mapping's items."""
    if isinstance(obj, CsvCells):
        return [(cells[0], cells[1:]) for cells in obj.columns]
    if not isinstance(obj, dict):
        raise Misfit("the file has no keys or columns")
    return [(str(key), item) for key, item in obj.items()]


def _without_row_numbers(obj: Any) -> list[tuple[str, Any]]:
    columns = _columns(obj)
    is_counted = isinstance(obj, CsvCells) and columns[0] == ("", tuple(map(str, range(len(columns[0][1])))))
    return columns[is_counted:]


def _matrix(cells: CsvCells) -> tuple[Any, ...]:
    columns = [column for _, column in _without_row_numbers(cells)] if cells.has_header else cells.columns
    return tuple(zip(*columns, strict=True))


def _keyed(columns: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(items := dict(columns)) < len(columns):
        raise Misfit("the file has two columns of one name")
    return items


def _mapping(obj: Any, _: Node) -> dict[str, Any]:
    return _keyed(_without_row_numbers(obj))


def _sequence(obj: Any, _: Node) -> dict[str, Any]:
    items = _matrix(obj) if isinstance(obj, CsvCells) else obj
    if not isinstance(items, list | tuple) and not np.ndim(items):
        raise Misfit("the file has no list")
    return {
        str(at): (item,) if isinstance(obj, tuple) and isinstance(item, str) else item for at, item in enumerate(items)
    }


def _rows(obj: Any, _: Node) -> dict[str, Any]:
    if (
        not isinstance(obj, list)
        or not obj
        or any(not isinstance(row, dict) or row.keys() != obj[0].keys() for row in obj)
    ):
        raise Misfit("the file has no list of mappings with the same keys")
    columns = {key: [row[key] for row in obj] for key in obj[0]}
    return {"*": {key: None if all(cell is None for cell in cells) else cells for key, cells in columns.items()}}


def _trace(obj: Any, node: Node) -> dict[str, Any]:
    titles = {step.identity: step.title for path in node.children if (step := step_of(path))}
    return {titles.get(step.identity, step.title): output for step, output in steps_in(dict(_columns(obj))).items()}


def _table(obj: Any, node: Node) -> dict[str, Any]:
    """The columns before those that the test has are the index. Without any, the rows are counted."""
    names = ["@data"] if node.leaf.kind == "series" else [str(key_of(one)) for one in node.items()]
    index = node.part("index")
    columns = _columns(obj) if index else _without_row_numbers(obj)
    levels = (len(index.children) if index.leaf.kind == "sequence" else 1) if index else 0
    levels = levels if len(columns) >= len(names) + levels else 0
    labels, data = [cells for _, cells in columns[:levels]], columns[levels:]
    items = {"@data": data[0][1]} if node.leaf.kind == "series" and len(data) == 1 else _keyed(data)
    if list(items) != names:
        raise Misfit(f"the file has the columns {', '.join(items)}")
    if index:
        items["@index"] = labels if levels > 1 else labels[0] if labels else np.arange(node.leaf.shape[0])
    return items


def _column(obj: Any, node: Node) -> dict[str, Any]:
    if not node.part("nulls") or not (data := node.part("data")):
        return {"@data": obj}
    is_text = data.leaf.kind == "text_array"
    nulls = [cell is None or cell in (("",) if is_text else MISSING) for cell in obj]
    filler = "" if is_text else "false" if data.leaf.kind == "bool" else "0"
    filled = [filler if is_null else str(cell) for cell, is_null in zip(obj, nulls, strict=True)]
    return {"@data": tuple(filled), "@nulls": np.array(nulls, bool)}


# For each kind of container, the function that splits a file's contents into its children.
_SPLITTERS = {
    **dict.fromkeys(("mapping", "ordered", "record", "generation", "error"), _mapping),
    "sequence": _sequence,
    "rows": _rows,
    "trace": _trace,
    "table": _table,
    "series": _table,
    "column": _column,
}


def _parsed(cells: tuple[Any, ...], leaf: Leaf) -> Any:
    """Return the texts of a column, or of rows, as elements of the leaf's kind. Text has no axes of length one."""
    size = math.prod(leaf.shape)
    if not any(cells[size:]):  # pytest-regressions fills up the shorter columns with empty cells.
        cells = cells[:size]
    texts = np.array(cells, object)
    if texts.squeeze().shape != tuple(length for length in leaf.shape if length != 1) and (size or texts.size):
        raise Misfit(f"the file has the shape {texts.shape}")
    if leaf.kind in ("text", "text_array"):
        return texts.reshape(leaf.shape)[()]
    if leaf.kind in COMPLEX_PARTS or is_time(leaf.kind):  # A file that is read on its own keeps these as texts.
        return np.reshape([_element(text.strip(), leaf.kind) for text in texts.flat], leaf.shape)
    if isinstance(numbers := typed(tuple(texts.flat)), Composite):
        raise Misfit("the file has text")
    is_unsigned = leaf.kind == "uint64" and isinstance(numbers, list) and all(0 <= one < 2**64 for one in numbers)
    array = np.array(numbers, object if leaf.kind == "bigint" else "u8" if is_unsigned else None).reshape(leaf.shape)
    return array.tolist() if leaf.kind == "bigint" else array


def _element(text: str, kind: str) -> object:
    try:
        if kind in COMPLEX_PARTS:
            return math.nan if text in MISSING else complex(text)
        if text not in MISSING and text != "NaT" and (moment := datetime.fromisoformat(text)).tzinfo:
            return np.datetime64(moment.astimezone(UTC).replace(tzinfo=None))
        return np.datetime64("NaT" if text in MISSING else text)
    except (ValueError, OverflowError):
        raise Misfit(f"the file has {text!r}") from None


def _cast(obj: object, kind: str) -> Array:
    """Return the numbers in a dtype. Only floats may be rounded."""
    array = np.asarray(obj)
    own = kind_of(array.dtype)
    if not own or is_time(own) != is_time(kind):
        raise Misfit("the file has something else")
    if own in COMPLEX_PARTS and kind not in COMPLEX_PARTS:
        raise Misfit(f"the file has {own}")
    with np.errstate(all="ignore"):
        result = array.astype(dtype_of(kind))
        back = result.real if kind in COMPLEX_PARTS and own not in COMPLEX_PARTS else result
        is_rounded = not np.all((back.astype(array.dtype) == array) | ((back != back) & (array != array)))
        if kind in FLOATS:
            is_lost = bool(np.any(np.isfinite(result) != np.isfinite(array)))
        else:
            is_lost = is_rounded or (not is_time(kind) and bool(np.any((result < 0) != (array < 0))))
    if is_lost:
        raise Misfit(f"the file has numbers that {kind} cannot hold")
    return result
