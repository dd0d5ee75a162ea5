"""Give the text of each row of a column or an index, as its table shows it."""

from collections.abc import Callable

import numpy as np

from snapshot.text import visible
from snapshot.values.describe import element_text
from snapshot.values.nodes import Node
from snapshot.values.paths import key_text
from snapshot.values.stored_form import Array
from snapshot.values.tree import CONTAINERS, SCALARS

CellTexts = Callable[[int], str]  # The text of each row of a column.

# Each of these has one child that holds its elements, or several of the same shape.
WRAPPERS = SCALARS | {"column", "quantity", "masked", "mixed", "series", "labelled", "image", "sparse"}


def row_labels(table: Node) -> list[tuple[str, CellTexts]]:
    """Return the name and the labels of each level of a table's or a series' index."""
    if not (index := table.part("index")):
        return []
    levels = list(index.children.values()) if index.leaf.kind == "sequence" else [index]
    given = table.part("index_names")
    names = [visible(one.leaf.text()) if one.leaf.kind == "text" else "" for one in (given.items() if given else ())]
    if len(names) != len(levels) or len(set(names)) < len(names) or not all(names):
        names = ["row"] if len(levels) == 1 else [f"level {number}" for number in range(len(levels))]
    fitting = [cells_of(level) if level.leaf.shape == table.leaf.shape[:1] else None for level in levels]
    return [(name, cells) for name, cells in zip(names, fitting, strict=True) if cells]


def column_name(column: Node) -> str:
    return visible(key_text(column.leaf.path, column.parent.leaf.path if column.parent else ""))


def cells_of(node: Node) -> CellTexts | None:
    """Return the texts of a column, or None if its rows are more than single elements."""
    leaf = node.leaf
    if len(leaf.shape) != 1:
        return None
    if leaf.kind not in CONTAINERS:
        return _elements(node)
    if leaf.kind == "mixed":
        return _mixed_cells(node)
    data = node.part("data")
    if not data or leaf.kind not in WRAPPERS - {"sparse"} or node.part("lengths"):
        return None
    if node.part("codes"):
        cells = _category_cells(node)
    elif leaf.kind == "column" and data.leaf.kind == "mapping":
        cells = _span_cells(data, leaf.shape)
    else:
        cells = cells_of(data) if data.leaf.shape == leaf.shape else None
    if cells is None:
        return None
    nulls = array_if(node.part("nulls"), leaf.shape, "bool")
    is_unquoted = leaf.kind in SCALARS or (node.text_of("type") or "").startswith("decimal")
    zone = " UTC" if node.part("zone") else ""

    def cell(row: int) -> str:
        if nulls is not None and nulls[row]:
            return "null"
        text = cells(row).strip('"') if is_unquoted else cells(row)
        return text if text == "NaT" else text + zone

    return cell


def _elements(node: Node) -> CellTexts:
    kind, array = node.leaf.kind, node.leaf.array()
    if kind.startswith("datetime64["):
        return lambda row: str(np.datetime_as_string(array[row].view(kind), "auto"))
    return lambda row: element_text(kind, array[row])


def _category_cells(node: Node) -> CellTexts | None:
    codes, categories = array_if(node.part("codes"), node.leaf.shape, "int64"), node.part("categories")
    if codes is None or not categories or not (names := cells_of(categories)):
        return None
    return lambda row: names(codes[row]) if 0 <= codes[row] < categories.leaf.shape[0] else "null"


def _span_cells(ends: Node, shape: tuple[int, ...]) -> CellTexts | None:
    """Return the texts of intervals or periods."""
    found = [cells for end in ends.items() if end.leaf.shape == shape and (cells := cells_of(end))]
    return (lambda row: f"{found[0](row)} to {found[1](row)}") if len(found) == len(ends.children) == 2 else None


def _mixed_cells(node: Node) -> CellTexts | None:
    if (types := array_if(node.part("types"), node.leaf.shape, "text_array")) is None:
        return None
    by_type = {column_name(one): cells_of(one) for one in node.items() if one.leaf.shape == node.leaf.shape}
    return lambda row: cells(row) if (cells := by_type.get(types[row])) else "None"


def array_if(node: Node | None, shape: tuple[int, ...], kind: str) -> Array | None:
    """Return the array of a node, if there is one and it has this shape and kind."""
    return node.leaf.array() if node and (node.leaf.kind, node.leaf.shape) == (kind, shape) else None
