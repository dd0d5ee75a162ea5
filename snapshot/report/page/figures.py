"""Choose what to draw of a change, and draw each value as what it is."""

import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import TypeAlias

import numpy as np

from snapshot.compare.differences import ArrayDifference, Difference, Divergence, StructureDifference, TextDifference
from snapshot.compare.explain import is_series, is_sparse
from snapshot.report.finding import Finding
from snapshot.report.leaves import place_of
from snapshot.report.page.charts import Series, Steps, errors_figure, series_figure
from snapshot.report.page.images import Panels, Picture, heatmap_figure, picture_figures, picture_of
from snapshot.report.page.plotting import Subject
from snapshot.report.page.tables import Cells, Words, changed_cells, words_figure
from snapshot.report.texts import text_labels
from snapshot.values.describe import column_name
from snapshot.values.paths import label_in
from snapshot.values.steps import is_trace
from snapshot.values.tree import Leaf, Node, Value, nodes_of

Figure: TypeAlias = Series | Steps | Panels | Cells | Words

_ARRAYS, _TEXTS, _TABLES = 3, 4, 3  # The most figures of each kind for one change.
_LISTED = 4  # An array of up to this many elements is listed, not drawn.
_LISTED_BY_LABEL = 24  # The same for an array whose elements have labels.
_SEARCHED = 2_000  # The search finds a change by the labels of this many of its elements.
_NOT_DRAWN = ("generation", "sparse", "sketch", "mixed", "masked")  # Their arrays mislead when seen alone.


def figures_of(finding: Finding) -> list[Figure]:
    golden, actual = finding.golden, finding.actual
    with np.errstate(all="ignore"):
        if golden and actual and finding.differences:
            return list(_of_change(golden, actual, finding))
        only = actual or golden
        assert only
        return list(_of_one_side(only, "actual" if actual else "golden"))


def changed_labels(finding: Finding) -> list[str]:
    """Return the labels of the rows and coordinates that changed, also those that no figure has room for."""
    differences = (one.difference for one in finding.differences)
    labelled = (one for one in differences if isinstance(one, ArrayDifference) and _has_labels(one))
    return list(dict.fromkeys(islice(chain.from_iterable(map(_labels_in, labelled)), _SEARCHED)))


def _labels_in(difference: ArrayDifference) -> Iterator[str]:
    assert difference.labels
    for start, _, _, judged in difference.pair.blocks():
        for index in np.transpose(np.unravel_index(start + judged.at, difference.golden.shape)):
            yield from difference.labels[0].at(tuple(index.tolist())).values()


def _of_change(golden: Value, actual: Value, finding: Finding) -> Iterator[Figure]:
    differences, leading = finding.differences, (finding.origin, finding.largest)
    steps = errors_figure(golden, actual, finding.leaves, finding.origin.difference.path)
    if steps:
        yield steps
    ranked = sorted(differences, key=lambda one: (*(one is not other for other in leading), one.difference.passed))
    nodes = nodes_of(golden.leaves)
    tables: dict[str, list[tuple[str, ArrayDifference]]] = {}
    listed = []
    for difference in (one.difference for one in differences):  # The details show a text's lines and a sketch's sample.
        if isinstance(difference, ArrayDifference) and not (text_labels(difference) or difference.sketch):
            if (column := _column_of(nodes.get(difference.path))) and column.parent:
                tables.setdefault(column.parent.leaf.path, []).append((column_name(column), difference))
            elif _has_labels(difference) or not _is_drawn(difference):
                listed.append((place_of(difference.path), difference))
    drawn = (list(_array_figures(one.difference)) for one in ranked)
    # A trace's later steps only inherit the change of the first. Of a stack, the first and the largest are enough.
    for figures in islice(filter(None, drawn), 1 if is_trace(golden) else 2 if steps else _ARRAYS):
        yield from figures
    for path, columns in islice(tables.items(), _TABLES):
        yield changed_cells(columns, "column", finding.terms, place_of(path))
    if listed:
        yield changed_cells(listed, "leaf", finding.terms)
    texts = (figure for one in ranked for figure in _text_figures(one.difference))
    yield from islice(texts, _TEXTS)


def _column_of(node: Node | None) -> Node | None:
    """Return the column of a table that a leaf lies in."""
    while node and node.parent and node.parent.leaf.kind != "table":
        node = node.parent
    return node if node and node.parent else None


def _can_be_drawn(leaf: Leaf) -> bool:
    return (leaf.is_numeric or leaf.kind == "bool") and leaf.length > _LISTED


def _has_labels(difference: ArrayDifference) -> bool:
    labels = difference.labels[0] if difference.labels else None
    return bool(labels and not labels.is_picture and labels.at((0,) * len(difference.golden.shape)))


def _is_drawn(difference: ArrayDifference) -> bool:
    if text_labels(difference):  # The numbers of a text are no series.
        return False
    if not _can_be_drawn(difference.golden) or is_sparse(difference) or label_in(difference.path):
        return False
    return difference.golden.length > _LISTED_BY_LABEL or not _has_labels(difference)


def _array_figures(difference: Difference) -> Iterator[Figure]:
    place = place_of(difference.path)
    if isinstance(difference, ArrayDifference) and _is_drawn(difference):
        subject = Subject(place, {"golden": difference.golden, "actual": difference.actual}, difference)
        if difference.labels and difference.labels[0].is_picture:  # These are pixels, whatever their shape suggests.
            shape = difference.golden.shape
            yield from picture_figures(subject, Picture(1, shape[0], shape[1], math.prod(shape[2:])))
        else:
            yield from _drawn(subject)
    elif isinstance(difference, StructureDifference):
        for side, leaf in (("golden", difference.golden), ("actual", difference.actual)):
            if leaf and _can_be_drawn(leaf):
                yield next(_drawn(Subject(place, {side: leaf})))


def _drawn(subject: Subject) -> Iterator[Figure]:
    if is_series(subject.leaf):
        yield series_figure(subject)
    elif picture := next(filter(None, map(picture_of, subject.sides.values())), None):
        yield from picture_figures(subject, picture)
    else:
        yield heatmap_figure(subject)


def _text_figures(difference: Difference) -> Iterator[Words]:
    place = place_of(difference.path)
    if isinstance(difference, TextDifference):
        yield words_figure(place, difference.golden, difference.actual)
    elif isinstance(difference, Divergence):
        yield words_figure(place, difference.golden_text, difference.actual_text)


def _of_one_side(value: Value, side: str) -> Iterator[Figure]:
    """Draw the first arrays of a value that has nothing to be compared with. Its details show the start of the rest."""
    leaves = (
        node.leaf
        for node in nodes_of(value.leaves)[""].walk()
        if not (label_in(node.leaf.path) or _column_of(node) or (node.parent and node.parent.leaf.kind in _NOT_DRAWN))
    )
    for leaf in islice(filter(_can_be_drawn, leaves), _ARRAYS):
        yield from _drawn(Subject(place_of(leaf.path), {side: leaf}))
