"""Describe leaves and their elements in the value's own terms. The words are the same on every machine."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from snapshot.text import counted, quoted, visible
from snapshot.values.dtypes import is_time
from snapshot.values.paths import key_path, key_text, label_in
from snapshot.values.sketches import sample_positions, sketch_at
from snapshot.values.stored_form import Array
from snapshot.values.tree import CONTAINERS, SCALARS, Leaf, Node

# The words are the same on every machine, because listings are committed.

_NOUNS = {
    "none": "None",
    "text": "text",
    "bytes": "bytes",
    "generation": "a generation",
    "error": "an error",
    "enum": "an enum",
}
_COUNTED = {
    "trace": ("a trace", "step"),
    "mapping": ("a mapping", "item"),
    "ordered": ("an ordered mapping", "item"),
    "sequence": ("a sequence", "item"),
    "rows": ("a sequence", "item"),
    "mixed": ("a sequence", "scalar"),
    "set": ("a set", "item"),
    "dataset": ("a dataset", "variable"),
    "series": ("a series", "row"),
    "column": ("a column", "row"),
}
_SHAPED = {
    "labelled": "a labelled array",
    "sparse": "a sparse array",
    "image": "an image",
    "quantity": "a quantity",
    "sketch": "a sketch",
}
_ARRAY_NOUNS = {"text_array": "text", "bytes_array": "bytes", "bigint": "large integer", "record": "structured"}


def form_of(leaf: Leaf) -> str:
    """Return the kind and shape of a leaf in words, like "float32 (2, 3)"."""
    if leaf.kind in _COUNTED:
        noun, item = _COUNTED[leaf.kind]
        return f"{noun} of {counted(sum(leaf.shape), item)}"
    if leaf.kind == "table":
        return f"a table of {counted(leaf.shape[0], 'row')} and {counted(leaf.shape[1], 'column')}"
    if leaf.kind in _SHAPED or (leaf.kind in SCALARS and not leaf.shape):
        return _SHAPED.get(leaf.kind, f"a {leaf.kind}") + (f" {leaf.shape}" if leaf.shape else "")
    return _NOUNS.get(leaf.kind) or f"{_ARRAY_NOUNS.get(leaf.kind, leaf.kind)} {leaf.shape or 'scalar'}"


def element_text(kind: str, element: Any, limit: int | None = None) -> str:
    """Return an element as text. A float gets the fewest digits that tell it from every other number of its dtype."""
    if isinstance(element, str):
        return quoted(element, limit)
    if isinstance(element, np.complexfloating):
        real, imaginary = element_text(kind, element.real), element_text(kind, element.imag)
        return f"{real}{'' if imaginary.startswith('-') else '+'}{imaginary}j"
    if isinstance(element, np.floating):
        digits = np.format_float_scientific(element, trim="-")
        return digits if element.itemsize > 8 else repr(float(digits))
    if kind == "bigint":
        return hex(element) if element.bit_length() > 2000 else str(element)
    if is_time(kind) and np.datetime_data(kind)[0] != "generic":
        return str(np.array(element).view(kind)[()])
    return str(element)


CellTexts = Callable[[int], str]  # The text of each row of a column.
Index = tuple[int, ...]

# Each of these has one child that holds its elements, or several of the same shape.
_WRAPPERS = SCALARS | {"column", "quantity", "masked", "mixed", "series", "labelled", "image", "sparse", "sketch"}


class Labels:
    """What the containers around a leaf say about its elements. They are read on first use."""

    def __init__(self, node: Node, indices: Array | None = None) -> None:
        """`indices` replaces those that are stored for the entries of a sparse array."""
        self._node = node
        self._indices = indices

    @cached_property
    def unit(self) -> str | None:
        units = (node.text_of("unit") for node in self._around if self._node.leaf.is_numeric)
        return next(filter(None, units), None)

    @property
    def is_picture(self) -> bool:
        """Whether the leaf holds the pixels of an image: rows, columns and, if it has colours, RGB or RGBA."""
        return self._node.parent is not None and self._node.parent.leaf.kind == "image" and bool(self._around)

    @property
    def is_sparse(self) -> bool:
        """Whether the leaf holds only some elements: the entries of a sparse array, or the sample of a sketch."""
        return bool(self._around) and self._around[0].leaf.kind in ("sparse", "sketch")

    @property
    def is_column(self) -> bool:
        """Whether the leaf holds a column of a table."""
        return any(node.leaf.kind == "table" for node in self._around)

    @property
    def is_of_scalars(self) -> bool:
        """Whether the leaf holds what each dict of a long list has under one key."""
        rows = self._node.parent and self._node.parent.parent
        return rows is not None and rows.leaf.kind == "rows"

    @property
    def absent(self) -> int:
        """How many of the leaf's elements are zeros in place of a null, a masked element or an item of another type."""
        shape, inner = self._node.leaf.shape, self._node
        for node in self._around:
            if (types := _array_if(node.part("types"), shape, "text_array")) is not None:
                return int(np.count_nonzero(types != column_name(inner)))
            mask = node.children.get(key_path(node.leaf.path, "mask")) if node.leaf.kind == "masked" else None
            if mask and mask.leaf.kind == "sketch":
                return math.prod(mask.leaf.shape) - int(sketch_at(mask).zeros.array())
            if (nulls := _array_if(mask or node.part("nulls"), shape, "bool")) is not None:
                return int(np.count_nonzero(nulls))
            inner = node
        return 0

    def at(self, index: Index) -> dict[str, str]:
        """Return the labels of one element, like {"lat": "52.5", "lon": "13.0"}. There may be none."""
        if not self._around:
            return {}
        if self.is_picture:
            channel = {"channel": ("red", "green", "blue", "alpha")[index[2] % 4]} if len(index) == 3 else {}
            return {**dict(zip(("row", "column"), map(str, index), strict=False)), **channel}
        index = self.position(index)
        return {
            name: cells(index[axis])
            for name, axis, size, cells in self._axes
            if axis < len(index) and 0 <= index[axis] < size
        }

    def position(self, index: Index) -> Index:
        """Return where an element lies in the user's array. That differs only for an entry of a sparse one."""
        indices = self.places() if self.is_sparse else None
        return index if indices is None else tuple(indices[index[0]].tolist())

    @property
    def is_flattened(self) -> bool:
        """Whether the leaf has one axis but stands for rows and columns, as a sparse array or a column of lists."""
        return self.is_sparse or self._lengths is not None

    def places(self) -> Array | None:
        """Return the row and column of each element of such a leaf."""
        if self.is_sparse:
            if self._indices is None and (whole := self._around[0].leaf).kind == "sketch":
                self._indices = np.column_stack(np.unravel_index(sample_positions(math.prod(whole.shape)), whole.shape))
            elif self._indices is None:
                self._indices = next(iter(self._around[0].children.values())).leaf.array()
            return self._indices
        lengths = self._lengths.leaf.array() if self._lengths else None
        if lengths is None or (lengths < 0).any() or self._node.leaf.shape != (lengths.sum(),):
            return None
        rows = np.repeat(np.arange(lengths.size), lengths)
        return np.column_stack([rows, np.arange(rows.size) - (np.cumsum(lengths) - lengths)[rows]])

    @property
    def _lengths(self) -> Node | None:
        outermost = self._around[-1] if self._around else self._node
        column = outermost.parent
        lengths = column.part("lengths") if column and outermost is column.part("data") else None
        return lengths if lengths and lengths.leaf.kind == "int64" and len(lengths.leaf.shape) == 1 else None

    def cell(self, index: Index) -> str | None:
        """Return an element of a column as its table shows it, which tells a null from a zero."""
        if self._cells and len(index) == 1 and self._node.leaf.shape == self._around[0].leaf.shape:
            return self._cells(index[0])
        return None

    @cached_property
    def _cells(self) -> CellTexts | None:
        parent = self._node.parent
        return cells_of(parent) if parent and parent.leaf.kind in ("column", "mixed") and self._around else None

    @cached_property
    def _around(self) -> list[Node]:
        """The containers whose elements are this leaf's, from the inside out."""
        found, node = [], self._node
        while (parent := node.parent) and _shares_elements(parent, node):
            found.append(node := parent)
        return found

    @cached_property
    def _axes(self) -> list[tuple[str, int, int, CellTexts]]:
        """The name, the axis, the length and the texts of each set of labels."""
        for node in self._around:
            if node.leaf.kind == "labelled":
                return [(name, axis, node.leaf.shape[axis], cells) for name, axis, cells in _coordinates(node)]
            if node.part("index"):
                return [(name, 0, node.leaf.shape[0], cells) for name, cells in row_labels(node)]
        return []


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


def full_form_of(node: Node) -> str:
    """Return `form_of`, with what only a container's parts can say: a column's dtype, or a quantity's unit."""
    leaf, data = node.leaf, node.part("data")
    if leaf.kind == "column" and data:
        dtype = node.text_of("type") or ("text" if data.leaf.kind == "text_array" else data.leaf.kind)
        zone = f" in {zone}" if (zone := node.text_of("zone")) else ""
        return visible(f"a {'nullable ' if node.part('nulls') else ''}column of {dtype}{zone} {leaf.shape}")
    if leaf.kind == "sketch" and data:
        return f"a sketch of {data.leaf.kind} {leaf.shape}"
    return form_of(leaf) + (f" in {visible(unit)}" if (unit := node.text_of("unit")) else "")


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
    if not data or leaf.kind not in _WRAPPERS - {"sparse"} or node.part("lengths"):
        return None
    if node.part("codes"):
        cells = _category_cells(node)
    elif leaf.kind == "column" and data.leaf.kind == "mapping":
        cells = _span_cells(data, leaf.shape)
    else:
        cells = cells_of(data) if data.leaf.shape == leaf.shape else None
    if cells is None:
        return None
    nulls = _array_if(node.part("nulls"), leaf.shape, "bool")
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
    codes, categories = _array_if(node.part("codes"), node.leaf.shape, "int64"), node.part("categories")
    if codes is None or not categories or not (names := cells_of(categories)):
        return None
    return lambda row: names(codes[row]) if 0 <= codes[row] < categories.leaf.shape[0] else "null"


def _span_cells(ends: Node, shape: tuple[int, ...]) -> CellTexts | None:
    """Return the texts of intervals or periods."""
    found = [cells for end in ends.items() if end.leaf.shape == shape and (cells := cells_of(end))]
    return (lambda row: f"{found[0](row)} to {found[1](row)}") if len(found) == len(ends.children) == 2 else None


def _mixed_cells(node: Node) -> CellTexts | None:
    if (types := _array_if(node.part("types"), node.leaf.shape, "text_array")) is None:
        return None
    by_type = {column_name(one): cells_of(one) for one in node.items() if one.leaf.shape == node.leaf.shape}
    return lambda row: cells(row) if (cells := by_type.get(types[row])) else "None"


def _array_if(node: Node | None, shape: tuple[int, ...], kind: str) -> Array | None:
    """Return the array of a node, if there is one and it has this shape and kind."""
    return node.leaf.array() if node and (node.leaf.kind, node.leaf.shape) == (kind, shape) else None


def _shares_elements(parent: Node, child: Node) -> bool:
    if parent.leaf.kind == "table":
        return label_in(child.leaf.path[len(parent.leaf.path) :]) is None
    if parent.leaf.kind == "mapping":  # The two ends of an interval.
        return bool(parent.parent and parent.parent.leaf.kind == "column")
    if parent.leaf.kind not in _WRAPPERS:
        return False
    label = label_in(child.leaf.path[len(parent.leaf.path) :])
    return label in ("nulls", "codes", "types", "lengths") or (label is None and not parent.part("lengths"))


def _coordinates(array: Node) -> Iterator[tuple[str, int, CellTexts]]:
    dims = array.part("dims")
    if not dims or dims.leaf.kind != "text_array" or dims.leaf.shape != (len(array.leaf.shape),):
        return
    holder = array.parent if array.parent and array.parent.leaf.kind == "dataset" else array
    coords = holder.part("coords")
    for axis, name in enumerate(dims.leaf.array()):
        found = coords.children.get(key_path(coords.leaf.path, name)) if coords else None
        cells = cells_of(found) if found and found.leaf.shape == (array.leaf.shape[axis],) else None
        yield visible(name), axis, cells or "#{}".format
