"""Describe how an array differs: in full, in one line, or by how far it moved."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from snapshot.compare.differences import ArrayDifference
from snapshot.compare.explain import Explained, Terms, is_sparse
from snapshot.compare.measure import Element, Measured
from snapshot.report.sketches import sketch_text
from snapshot.report.texts import moved_lines, text_labels, ways_to_pass
from snapshot.report.tolerances import (
    evidence_lines,
    motion_text,
    not_finite_text,
    options_text,
    residue_atol,
    rms_lines,
    rounding_text,
    step_text,
    ties_text,
    tolerance_text,
)
from snapshot.text import shared_start, table, visible
from snapshot.values.describe import Labels, element_text, form_of
from snapshot.values.dtypes import FLOATS
from snapshot.values.paths import label_in, plain_path
from snapshot.values.steps import step_of
from snapshot.values.stored_form import ENCODED
from snapshot.values.tree import CONTAINERS, Leaf, Value

_TEXT_SHOWN = 80


def array_lines(difference: ArrayDifference, shown: Explained, inputs: Mapping[str, Value]) -> Iterator[str]:
    """Describe it in full, with its worst elements beside their inputs."""
    if difference.sketch:
        yield from _sketch_lines(difference, shown)
        return
    if difference.ties or (difference.motion and not difference.tolerance.step):  # No element is to blame.
        yield array_line(difference, shown)
        return
    measured = shown.measured
    if difference.tolerance.step:
        yield step_text(difference, measured, shown.terms)
        yield from evidence_lines(difference, measured)
        if not measured.outside and step_of(difference.path):  # No single element stands out.
            return
    else:
        yield _count_line(
            difference, measured, tolerance_text(difference.tolerance, with_figures=not measured.is_capped)
        )
        yield from evidence_lines(difference, measured)
        yield from rms_lines(difference, measured, shown.terms)
    if difference.rounding:
        yield rounding_text(difference.rounding)
    if (measured.outside or difference.passed) and shown.departure:
        yield f"it matches until it departs at {index_text(difference, shown.departure)}"
    input_leaves = {name: _input_leaf(one, difference) for name, one in inputs.items()}
    yield from (f"  {line}" for line in _element_table(difference, measured.worst, input_leaves, shown.terms))
    yield from moved_lines(difference)
    for name, leaf in input_leaves.items():
        if leaf is None:
            yield f"input {visible(name)}: {_brief(inputs[name].leaves[0])}"
    if measured.max_error is not None:
        errors = [f"absolute {measured.max_error:.3g}", f"relative {measured.max_relative:.3g}"]
        errors += [] if measured.max_ulps is None else [f"{_ulps_text(measured.max_ulps)} ULP"]
        yield f"largest error: {', '.join(errors)}"
    if not difference.passed and (advice := _advice(difference, measured)):
        yield advice


def _sketch_lines(difference: ArrayDifference, shown: Explained) -> Iterator[str]:
    measured = shown.measured
    yield array_line(difference, shown)
    if measured.outside:
        yield f"in its sample, {_count_line(difference, measured, 'tolerance')}"
        yield from (f"  {line}" for line in _element_table(difference, measured.worst, {}, shown.terms))
    elif difference.tolerance.step and measured.overall and measured.overall.ratio > 1:
        yield f"in its sample: {step_text(difference, measured, shown.terms)}"
    if not difference.passed and (advice := _advice(difference, measured)):
        yield advice


def array_line(difference: ArrayDifference, shown: Explained, known_source: str = "") -> str:
    """Say in one line how it stands against its tolerance. One from `known_source` is not spelled out again."""
    bound = "tolerance" if difference.tolerance.source == known_source else tolerance_text(difference.tolerance)
    verdict = f"{'within' if difference.passed else 'outside'} {bound}"
    if difference.sketch:
        verb = f"is {verdict}" if difference.golden.kind in FLOATS else "must be equal"
        return sketch_text(difference.sketch, shown.terms, verb)
    if difference.ties:
        return ties_text(difference.ties)
    measured = shown.measured
    if difference.tolerance.step:
        return step_text(difference, measured, shown.terms)
    if difference.motion:
        return f"{motion_text(difference.motion, difference.tolerance, shown.terms)} ({difference.tolerance.source})"
    if not difference.golden.shape and measured.worst:
        return _worst_text(difference, measured.worst[0], shown.terms) + f", {verdict}" * difference.golden.is_numeric
    line = _count_line(difference, measured, bound)
    if measured.outside and shown.departure:
        line += f", first at {index_text(difference, shown.departure)}"
    if measured.max_error is not None:
        line += f", by up to {measured.max_error:.3g}"
    is_labelled = measured.worst and difference.labels and difference.labels[0].at(measured.worst[0].index)
    if measured.worst and (is_labelled or measured.max_error is None):
        line += f"; {_worst_text(difference, measured.worst[0], shown.terms)}"
    return line


def movement_text(difference: ArrayDifference, shown: Explained) -> str:
    """Say in one line what moved and how far, whatever its tolerance."""
    if difference.sketch:
        return sketch_text(difference.sketch, shown.terms)
    measured, leaf = shown.measured, difference.golden
    if not leaf.shape and leaf.is_numeric and measured.worst:
        was, now = (element_text(leaf.kind, side) for side in (measured.worst[0].golden, measured.worst[0].actual))
        return shown.terms.both("has", was, now) if shown.terms.are_peers else f"moved from {was} to {now}"
    amount = "" if measured.max_error is None else f" by up to {measured.max_error:.3g}"
    if measured.not_finite:
        amount += f", {measured.not_finite:,} to or from NaN or infinity"
    moved = f"{_elements_text(measured.differing, leaf)} {'moved' if leaf.is_numeric else 'changed'}{amount}"
    if text_labels(difference) and measured.outside:
        worst = _worst_text(difference, measured.worst[0], shown.terms)
        return f"{_count_line(difference, measured, 'tolerance')}; {worst}"
    return f"departs at {index_text(difference, shown.departure)}; {moved}" if shown.departure else moved


def _count_line(difference: ArrayDifference, measured: Measured, tolerance: str) -> str:
    count = measured.outside or measured.differing
    share = _elements_text(count, difference.golden)
    share += f" ({_percent(count, measured.total)})" if measured.total > 1 else ""
    if not measured.outside:
        verb = "moved within" if difference.passed else "moved, and together fail"
        return f"{share} {verb} {tolerance}"
    if not difference.golden.is_numeric and difference.golden.kind != "bigint":
        return f"{share} {'differs' if count == 1 else 'differ'}"
    return f"{share} {'is' if count == 1 else 'are'} outside {tolerance}"


def _elements_text(count: int, leaf: Leaf) -> str:
    """Name some of a leaf's elements, like "3 of 8 elements"."""
    if (total := math.prod(leaf.shape)) > 1:
        return f"{count:,} of {total:,} elements"
    return "the only element" if leaf.shape else "the value"


def _ulps_text(ulps: int) -> str:
    return f"{ulps:,}" if ulps < 1_000_000 else f"{ulps:.2g}"


def _percent(count: int, total: int) -> str:
    """Format a percentage without an exponent. It reads 100% only if `count` equals `total`."""
    share = 100 * count / total
    digits = np.format_float_positional(share, 3, unique=False, fractional=False, trim="-")
    return "over 99.9%" if count < total and share > 99.9 else f"{digits}%"


def _advice(difference: ArrayDifference, measured: Measured) -> str | None:
    if step_of(difference.path) or residue_atol(difference, measured):  # A trace gets one line for all its steps.
        return None
    if measured.not_finite:
        return f"no tolerance would pass: {not_finite_text(measured)}"
    if not measured.would_pass or label_in(difference.path):  # No option of the call would help a label.
        return None
    ways = " or ".join(map(options_text, ways_to_pass(difference, measured)))
    if measured.max_ulps is None and difference.beside_floats and not difference.tolerance.atol:
        return f"would pass with {ways} (beside floats, only from a rule that names an integer dtype)"
    return f"would pass with {ways}"


def index_text(difference: ArrayDifference, index: int) -> str:
    """Return a position in a series, like "index 24" or "index 24 (epoch 3)"."""
    position = tuple(index if size > 1 else 0 for size in difference.golden.shape)
    named = difference.labels[0].at(position) if difference.labels else {}
    labels = ", ".join(f"{name} {text[:_TEXT_SHOWN]}" for name, text in named.items() if text.lstrip("#") != str(index))
    if text_labels(difference):
        return labels
    return f"index {index:,}" + (f" ({labels})" if labels else "")


def _element_table(
    difference: ArrayDifference, elements: Sequence[Element], inputs: Mapping[str, Leaf | None], terms: Terms
) -> list[str]:
    was, now = difference.labels or (None, None)
    named = [was.at(element.index) if was else {} for element in elements]

    def side(head: str, labels: Labels | None, texts: Iterable[str]) -> list[str]:
        return [f"{head} ({visible(labels.unit)})" if labels and labels.unit else head, *texts]

    sides = [_sides(difference, element) for element in elements]
    columns = [
        ["index", *(_position_text(was, element) for element in elements)],
        *([name, *(one.get(name, "")[:_TEXT_SHOWN] for one in named)] for name in (named[0] if named else ())),
        *(
            [f"input {visible(name)}", *(_input_at(leaf, element.index) for element in elements)]
            for name, leaf in inputs.items()
            if leaf
        ),
        side(terms.old, was, (golden for golden, _ in sides)),
        side(terms.new, now, (actual for _, actual in sides)),
        ["abs", *("" if element.error is None else f"{element.error:.3g}" for element in elements)],
        ["ulps", *("" if element.ulps is None else _ulps_text(element.ulps) for element in elements)],
    ]
    return table([column for column in columns if any(column[1:])])


def _worst_text(difference: ArrayDifference, element: Element, terms: Terms) -> str:
    """Return one row of the table as words, like 'at [0] (fruit "fig") the golden has 0, the actual null'."""
    was = difference.labels[0] if difference.labels else None
    labels = ", ".join(f"{name} {text[:_TEXT_SHOWN]}" for name, text in (was.at(element.index) if was else {}).items())
    position = _position_text(was, element)
    place = f"at {position} " + (f"({labels}) " if labels else "") if position else f"at {labels} "
    return (place if element.index else "") + terms.both("has", *_sides(difference, element))


def _position_text(labels: Labels | None, element: Element) -> str:
    """A scalar has no position, and a number in a text has only its line and column."""
    position = labels.position(element.index) if labels else element.index
    return str(list(position)) if position else ""


def _sides(difference: ArrayDifference, element: Element) -> tuple[str, str]:
    def text(labels: Labels | None, own: object, other: object) -> str:
        # A table's own text for a cell tells a null from a zero, but is not cut where a long text differs.
        cell = labels.cell(element.index) if labels else None
        return cell if cell and len(cell) <= _TEXT_SHOWN else _cell_text(difference.golden.kind, own, other)

    was, now = difference.labels or (None, None)
    return text(was, element.golden, element.actual), text(now, element.actual, element.golden)


def _cell_text(kind: str, element: object, other: object) -> str:
    """Return an element as text. A long text is cut so that it shows where it starts to differ from `other`."""
    if isinstance(element, str) and isinstance(other, str):
        shared = len(shared_start(element, other))
        if shared >= _TEXT_SHOWN:
            return "..." + element_text(kind, element[shared - _TEXT_SHOWN // 2 :], _TEXT_SHOWN)
    return element_text(kind, element, _TEXT_SHOWN)


def _input_leaf(value: Value, difference: ArrayDifference) -> Leaf | None:
    """Return the leaf of an input that lines up with a failing array, if there is one.

    It must be at the same path or at the root, and broadcast to the array's shape.
    """
    if is_sparse(difference) or value.leaves[0].kind == "sparse":
        return None
    failing = difference.actual
    fitting = [
        leaf
        for leaf in value.leaves
        if plain_path(leaf.path) in ("", plain_path(failing.path))
        and leaf.kind not in CONTAINERS
        and len(leaf.shape) <= len(failing.shape)
        and all(size in (1, other) for size, other in zip(leaf.shape[::-1], failing.shape[::-1], strict=False))
    ]
    return fitting[0] if fitting else None


def _input_at(leaf: Leaf, index: tuple[int, ...]) -> str:
    broadcast = tuple(
        min(at, size - 1) for at, size in zip(index[len(index) - len(leaf.shape) :], leaf.shape, strict=True)
    )
    if leaf.kind in ENCODED:
        return element_text(leaf.kind, leaf.array()[broadcast], _TEXT_SHOWN)
    at = int(np.ravel_multi_index(broadcast, leaf.shape)) if broadcast else 0
    return element_text(leaf.kind, leaf.numbers_at(at, at + 1)[0])


def _brief(leaf: Leaf) -> str:
    if leaf.kind in CONTAINERS or leaf.kind in ENCODED or leaf.length > 8:
        return form_of(leaf)
    return f"{form_of(leaf)} [{', '.join(element_text(leaf.kind, element) for element in leaf.array().flat)}]"
