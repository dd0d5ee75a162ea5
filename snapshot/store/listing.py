"""The .txt beside a store: one block for each golden, for a pull request's diff view.

It is here, not in `report`, because every write of a store writes it too.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from math import prod
from pathlib import Path

from snapshot.store.model import Golden, Key, Place, stored_name
from snapshot.text import quoted, table, visible
from snapshot.values.describe import Labels, cells_of, column_name, element_text, form_of, row_labels
from snapshot.values.paths import label_in, plain_path
from snapshot.values.sketches import sketch_at
from snapshot.values.statistics import statistics_of
from snapshot.values.steps import is_trace, steps_of
from snapshot.values.stored_form import ENCODED
from snapshot.values.tree import CONTAINERS, SCALARS, Leaf, Node, Statistics, Value, nodes_of, value_of

_SMALL = 32  # A leaf with more elements is not listed in full.
_SMALL_TEXT = 1 << 16  # The same limit for encoded leaves, such as text, in bytes.
_PER_LINE = 8
_MOST_LINES = 5_000  # For one golden, so that a reviewer can still open the listing.
_NOTES = ("name", "dims", "unit", "type", "zone", "scale", "nulls")  # These labels go on their container's line.
_FOR_EACH_ROW = ("nulls", "codes", "types", "indices")
_SHORT_LABEL = 200  # In bytes.

HEAD_LINE = re.compile(r"# (.+) on (\S+)\. Derived from \2\.h5; do not edit\.")
TITLE_LINE = re.compile(r"== (.*)  [0-9a-f]+")


def listing(place: Place, goldens: Iterable[Golden]) -> str:
    head = f"# {visible(stored_name(place.file))} on {place.hardware}. Derived from {place.hardware}.h5; do not edit.\n"
    # Sort by title rather than by key, because the merge driver must find the same order from the text alone.
    ordered = sorted(goldens, key=lambda golden: (title(golden.key), golden.key))
    return "\n".join([head, *("".join(f"{line}\n" for line in block_lines(golden)) for golden in ordered)])


def title(key: Key) -> str:
    return visible(f"{key.test} {key.name}" + (f" [{key.dtype}]" if key.dtype else ""))


def full_title(place: Place, key: Key) -> str:
    """Name a golden in a message, like: tests/test_model.py::test_layer out [float32] on cpu-arm64."""
    return f"{visible(place.file)}::{title(key)} on {place.hardware}"


def block_lines(golden: Golden, *, whole: bool = False) -> Iterator[str]:
    """Yield the lines of one golden. With `whole`, list every element, however many there are."""
    yield _title_line(golden.key, golden.value.digest)
    yield from (f"  {line}" for line in value_lines(golden.value, whole=whole))


def value_lines(value: Value, *, whole: bool = False) -> Iterator[str]:
    leaves: Sequence[Leaf] = value.leaves
    if is_trace(value) and not whole:  # It may have thousands of steps, so each but the result gets one line.
        *steps, result = steps_of(value)
        yield _leaf_head(leaves[0])
        yield from (f"{_leaf_head(one.leaves[0])}  {value_of(one.leaves).digest[:12]}" for one in steps)
        leaves = result.leaves
    lines = _node_lines(nodes_of(leaves)[leaves[0].path], whole)
    yield from islice(lines, None if whole else _MOST_LINES)
    if next(lines, None) is not None:
        yield "... and more, which `snapshot diff` compares"


def is_listing(text: str) -> bool:
    """Return whether a text starts like a listing. Users may keep other text files among the stores."""
    return HEAD_LINE.fullmatch(text.partition("\n")[0].removesuffix("\r")) is not None


def is_listing_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as text:
        return is_listing(text.readline(1 << 14))


def lost_titles(text: bytes, digests: Mapping[Key, str]) -> set[str]:
    """Return the titles of the values that a listing has and its store lacks, given the digests in that store.

    They may be the only sign that a merge dropped the other side's goldens. Those between conflict markers count too.
    """
    held = {_title_line(key, digest) for key, digest in digests.items()}
    lines = set(text.decode(errors="replace").splitlines()) - held
    return {found[1] for line in lines if (found := TITLE_LINE.fullmatch(line))}


def _title_line(key: Key, digest: str) -> str:
    return f"== {title(key)}  {digest[:12]}"


def _node_lines(node: Node, whole: bool, *, in_rows: bool = False) -> Iterator[str]:
    """With `whole`, list every element. `in_rows` says that a container around the node lists its elements."""
    leaf = node.leaf
    if leaf.kind not in CONTAINERS:
        if label_in(leaf.path) and leaf.kind == "text" and leaf.length <= _SHORT_LABEL:
            yield f"{visible(plain_path(leaf.path))}: {quoted(leaf.text())}"
        elif not (in_rows and label_in(leaf.path) in _FOR_EACH_ROW):
            yield _leaf_head(leaf)
            yield from (f"  {line}" for line in (() if in_rows else _content(leaf, whole)))
        return
    if leaf.kind == "sketch":
        outline = sketch_at(node).outline
        yield _leaf_head(outline, "a sketch of ")
        yield f"  digest {visible(outline.digest[:12])}"
        yield from (f"  {line}" for line in (_sample_lines(node) if whole else ()))
        return
    notes = {part: _note(name, part.leaf) for name in _NOTES if (part := node.part(name))}
    if leaf.kind in SCALARS and (data := node.part("data")):
        notes[data] = _note("", data.leaf) if not leaf.shape else None
    if leaf.kind != "column" or any(notes.values()):
        yield ", ".join(filter(None, [_leaf_head(leaf), *notes.values()]))
    covered, rows = _entries(node, whole) if leaf.kind == "sparse" else _rows(node, whole)
    for child in node.children.values():
        if notes.get(child) is None and not (in_rows and child.leaf.kind == "none"):
            has_rows = in_rows and label_in(child.leaf.path[len(leaf.path) :]) in (None, *_FOR_EACH_ROW)
            yield from _node_lines(child, whole, in_rows=has_rows or child in covered)
    yield from (f"  {line}" for line in (() if in_rows else rows))


def _note(name: str, label: Leaf) -> str | None:
    """Return a short label as words for the line of its container, or None if it needs lines of its own."""
    if name == "nulls" and label.kind == "bool":
        return None if any(block.any() for block in label.numbers()) else ""
    if label.kind in ("text", "text_array") and label.length <= _SHORT_LABEL:
        texts = " ".join(map(quoted, label.array().flat))
        return texts and f"{name} {texts}".lstrip()
    return None


def _rows(node: Node, whole: bool) -> tuple[set[Node], list[str]]:
    """Return the lines of a small table or series, and the children that they show."""
    shape = node.leaf.shape
    if node.leaf.kind not in ("table", "series") or not shape or not shape[0]:
        return set(), []
    if not whole and (shape[0] > _SMALL or sum(one.leaf.nbytes for one in node.walk()) > _SMALL_TEXT):
        return set(), []
    columns = node.items() if node.leaf.kind == "table" else filter(None, [node.part("data")])
    shown = {one: cells for one in columns if one.leaf.shape == shape[:1] and (cells := cells_of(one))}
    if not shown:
        return set(), []
    index, levels = node.part("index"), row_labels(node)
    named = [(column_name(one) if node.leaf.kind == "table" else "value", cells) for one, cells in shown.items()]
    lines = table([[name, *map(cells, range(shape[0]))] for name, cells in (*levels, *named)])
    if index and len(levels) == (len(index.children) if index.leaf.kind == "sequence" else 1):
        return {index, *shown}, lines
    return set(shown), lines


def _entries(node: Node, whole: bool) -> tuple[set[Node], list[str]]:
    """Return the lines of a sparse array with few entries, and the children that they show."""
    indices, data = node.children.values()
    if (data.leaf.length > _SMALL and not whole) or not (cells := cells_of(data)):
        return set(), []
    return {indices, data}, [f"{index} {cells(row)}" for row, index in enumerate(indices.leaf.array().tolist())]


def _sample_lines(sketch: Node) -> Iterator[str]:
    sample = sketch_at(sketch).sample
    labels = Labels(sketch.children[sample.path])
    for at, element in list(enumerate(sample.array()))[:: sample.length // _SMALL]:
        yield f"{list(labels.position((at,)))} {element_text(sample.kind, element)}"


def _leaf_head(leaf: Leaf, prefix: str = "") -> str:
    path = plain_path(leaf.path)
    head = f"{visible(path)}: {prefix}{form_of(leaf)}" if path else prefix + form_of(leaf)
    statistics = statistics_of(leaf)
    return f"{head}  {_summary(statistics)}" if statistics and leaf.length > 1 else head


def _summary(statistics: Statistics) -> str:
    low, high, mean, _, nans, infinities = statistics
    words = []
    if low is not None:
        shown = [str(end) if isinstance(end, int) else f"{end:.6g}" for end in (low, high)]
        words.append(f"min={shown[0]} max={shown[1]}" + ("" if mean is None else f" mean={mean:.6g}"))
    words += [f"{name}={count}" for name, count in (("nan", nans), ("inf", infinities)) if count]
    return " ".join(words)


def _content(leaf: Leaf, whole: bool) -> Iterator[str]:
    if leaf.length > (_SMALL_TEXT if leaf.kind in ENCODED else _SMALL) and not whole:
        if leaf.path or leaf.kind in ENCODED:  # Otherwise the digest in the block's title is enough.
            yield f"digest {leaf.digest[:12]}"
    elif leaf.kind in ("text", "bytes"):
        *lines, last = leaf.text().split("\n")
        yield from (quoted(f"{line}\n") for line in lines)
        if last or not lines:
            yield quoted(last)
    elif prod(leaf.shape):
        width = 1 if leaf.kind in ENCODED else _PER_LINE
        for row in leaf.array().reshape(-1, leaf.shape[-1] if leaf.shape else 1):
            for start in range(0, len(row), width):
                words = " ".join(element_text(leaf.kind, element) for element in row[start : start + width])
                yield f"  {words}" if start and width > 1 else words
