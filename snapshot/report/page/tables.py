"""Show the cells of a table and the words of a text beside the golden's."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from snapshot.compare.differences import ArrayDifference
from snapshot.compare.explain import Terms
from snapshot.text import counted, cut, shared_start, visible
from snapshot.values.describe import Labels, element_text

_ROWS = 16
_WIDTH = 60


class Row(NamedTuple):
    labels: tuple[str, ...]
    cells: tuple[str, ...]
    state: str  # "within" or "outside".


@dataclass(frozen=True)
class Cells:
    caption: str
    heads: tuple[str, ...]
    rows: tuple[Row, ...]


class _Cell(NamedTuple):
    column: str
    position: int
    labels: dict[str, str]
    texts: tuple[str, str, str]
    is_outside: bool


def changed_cells(columns: Sequence[tuple[str, ArrayDifference]], head: str, terms: Terms, place: str = "") -> Cells:
    """List the first cells that changed in some named arrays, those outside their tolerance before any other."""
    found: dict[tuple[str, int], _Cell] = {}
    total: dict[str, int] = {}
    for name, difference in columns:
        cells, count = _cells(name, difference)
        total[name] = max(total.get(name, 0), count)  # A column's nulls and its numbers change together.
        found |= {(name, cell.position): cell for cell in cells}
    is_table = head == "column"
    shown = sorted(found.values(), key=lambda cell: (not cell.is_outside, is_table and cell.position))[:_ROWS]
    names = list(dict.fromkeys(name for cell in shown for name in cell.labels))
    has_names = any(cell.column for cell in shown)

    rows = tuple(
        Row(
            tuple(map(_shown, [*[cell.column] * has_names, *(cell.labels.get(name, "") for name in names)])),
            tuple(map(_shown, cell.texts)),
            "outside" if cell.is_outside else "within",
        )
        for cell in shown
    )
    count = max(sum(total.values()), len(found))
    caption = counted(count, f"changed {'cell' if is_table else 'element'}")
    caption += f", of which {len(rows)} are shown" if len(rows) < count else ""
    heads = *[head] * has_names, *names, terms.old, terms.new, "difference"
    return Cells(f"{visible(place)}: {caption}" if place else caption, heads, rows)


def _shown(text: str) -> str:
    return cut(visible(text), _WIDTH)


def _cells(column: str, difference: ArrayDifference) -> tuple[list[_Cell], int]:
    """Return the first changed cells within and outside the tolerance, and how many changed in all."""
    leaf, sides = difference.golden, difference.labels or (None, None)
    cells: list[_Cell] = []
    room, count = {True: _ROWS, False: _ROWS}, 0
    for start, was, now, judged in difference.pair.blocks():
        count += judged.at.size
        for is_outside in room:
            for at in judged.at[judged.outside == is_outside][: room[is_outside]].tolist():
                room[is_outside] -= 1
                index = tuple(map(int, np.unravel_index(start + at, leaf.shape)))
                old, new = (_text(leaf.kind, one[at], side, index) for one, side in zip((was, now), sides, strict=True))
                # The text of a null or a category is not that of the number which stands for it.
                is_number = leaf.is_numeric and old.startswith(element_text(leaf.kind, was[at]))
                is_number = is_number and new.startswith(element_text(leaf.kind, now[at]))
                moved = now[at].item() - was[at].item() if is_number else np.nan
                texts = old, new, "" if moved != moved else f"{moved:+.3g}"
                cells.append(_Cell(column, start + at, _labels(sides[0], index), texts, is_outside))
    return cells, count


def _text(kind: str, element: object, labels: Labels | None, index: tuple[int, ...]) -> str:
    text = (labels.cell(index) if labels else None) or element_text(kind, element)
    return f"{text} {labels.unit}" if labels and labels.unit else text


def _labels(labels: Labels | None, index: tuple[int, ...]) -> dict[str, str]:
    position = labels.position(index) if labels else index
    return (labels.at(index) if labels else {}) or ({"index": str(list(position))} if position else {})


WordRun: TypeAlias = tuple[Literal["same", "gone", "new"], str]

# How many characters are shown before the first difference and after the last.
_CONTEXT = 200
_WINDOW = 500  # The most words that are compared, because difflib is quadratic.
_LONGEST = 4000  # The most characters that these may have.
_WORD = re.compile(r" ?\w+| ?\S|\s")


@dataclass(frozen=True)
class Words:
    place: str
    runs: tuple[WordRun, ...]
    cut_before: bool
    cut_after: bool


def words_figure(place: str, golden: str, actual: str) -> Words:
    shared = len(shared_start(golden, actual))
    ending = len(shared_start(golden[shared:][::-1], actual[shared:][::-1]))
    start = max(0, shared - _CONTEXT)
    start = max(start, golden.find(" ", start, shared)) if start else 0
    was, now = (text[start : len(text) - max(0, ending - _CONTEXT)] for text in (golden, actual))
    sides = [_WORD.findall(text[:_LONGEST])[:_WINDOW] for text in (was, now)]
    is_cut = any(len("".join(words)) < len(text) for words, text in zip(sides, (was, now), strict=True))
    runs = list(_runs(*sides, is_cut=is_cut))
    merged = tuple((side, "".join(text for _, text in same)) for side, same in groupby(runs, key=lambda run: run[0]))
    return Words(place, merged, start > 0, is_cut or ending > _CONTEXT)


def _runs(was: Sequence[str], now: Sequence[str], *, is_cut: bool) -> Iterator[WordRun]:
    # A word is the same word with or without the space before it, which the first of a text lacks.
    keys = ([word.lstrip(" ") or word for word in words] for words in (was, now))
    opcodes = difflib.SequenceMatcher(None, next(keys), next(keys), autojunk=False).get_opcodes()
    changes = [number for number, opcode in enumerate(opcodes) if opcode[0] != "equal"]
    if is_cut and len(changes) > 1 and changes[-1] == len(opcodes) - 1:
        del opcodes[-1]  # The window ends at another word in each text, which is no change.
    for tag, i, j, k, m in opcodes:
        runs: list[WordRun] = []
        if tag != "equal":
            runs += ("gone", "".join(was[i:j])), ("new", "".join(now[k:m]))
        else:
            for old, new in zip(was[i:j], now[k:m], strict=True):
                spaces: list[WordRun] = [("gone", " " * (len(old) > len(new))), ("new", " " * (len(new) > len(old)))]
                runs += *spaces, ("same", min(old, new, key=len))
        yield from (run for run in runs if run[1])
