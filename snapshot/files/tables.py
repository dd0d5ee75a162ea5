"""Read a CSV file as the table that pandas' frame of it would be, or as an array if it has no header.

A file that is not one rectangle stays a text, whose numbers are compared where they stand.
So does one with a row of empty cells, or with words and no header, and any that is read under `ignore_lines`. In a
single column, an empty line is a null.
"""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from snapshot.files.readers import read_text
from snapshot.values.kinds import Composite, Texts, column, table
from snapshot.values.stored_form import Array

SEPARATORS = {".csv": ",;\t", ".tsv": "\t"}
MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null"})  # Among numbers, these are NaN.
_BOOLEANS = {"true": True, "false": False}

_INTEGER = re.compile(r"\s*[+-]?[0-9]+\s*")
_PADDED = re.compile(r"\s*[+-]?0[0-9]+\s*")  # The zeros are part of a code like 00501.
_FLOAT = re.compile(r"\s*[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf(inity)?|nan)\s*", re.IGNORECASE)
_WITH_COMMA = re.compile(r"\s*[+-]?[0-9][0-9.]*(,[0-9.]+)+(e[+-]?[0-9]+)?\s*", re.IGNORECASE)
_THOUSANDS = re.compile(r"\s*[+-]?[1-9][0-9]{0,2},[0-9]{3}\s*")
_NAMED_SEPARATOR = re.compile(r'("?)sep=([^\w"\n])\1\2* *$', re.IGNORECASE | re.MULTILINE)

Cells = tuple[str, ...]


class CsvCells(NamedTuple):
    """The texts of a CSV file. Each column has one for each row, the header's included."""

    columns: list[Cells]

    @property
    def has_header(self) -> bool:
        """Whether the first line has a word, or begins with the empty name of an index."""
        first = [cells[0] for cells in self.columns]
        return (not first[0] and len(first) > 1) or not all(_is_number(one) or one in MISSING for one in first)


def read_csv(path: Path, separators: str) -> object:
    if not (found := read_cells(path, separators)):
        return read_text(path)
    if not found.has_header:
        numbers = typed(tuple(cell for cells in found.columns for cell in cells))
        if isinstance(numbers, Composite):
            return read_text(path)
        return np.reshape(numbers, (len(found.columns), -1)).T if found.columns[1:] else numbers
    named = [(cells[0], typed(cells[1:])) for cells in found.columns]
    rows = len(found.columns[0]) - 1
    index = named.pop(0)[1] if named[1:] and named[0][0] in ("", "Unnamed: 0") else np.arange(rows, dtype=np.int64)
    return table(rows, named, index=index)


def read_cells(path: Path, separators: str) -> CsvCells | None:
    """Return None unless the file is one rectangle.

    Its separator is the first of `separators` that its first line has. A line like sep=; names it instead, as in Excel.
    """
    if not (text := read_text(path)).strip():
        raise ValueError("it is empty")
    if named := _NAMED_SEPARATOR.match(text):
        text, separators = text[named.end() + 1 :], named[2]
    first = re.sub(r'"[^"]*"', "", text.lstrip("\n").partition("\n")[0])
    present = [one for one in separators if one in first] or [separators[0]]
    # In a line of numbers like 1,5;2,5 the commas separate nothing.
    separator = next((one for one in present[::-1] if all(map(_is_number, first.split(one)))), present[0])
    if f"{separator} " in first or f" {separator}" in first:  # Otherwise the spaces in a cell are part of its text.
        text = re.sub(rf'(?m)("[^"]*")| *({re.escape(separator)}|^|$) *', r"\1\2", text)
    try:
        rows = list(csv.reader(io.StringIO(text), delimiter=separator, strict=True))
    except csv.Error:
        return None
    if max(map(len, rows), default=0) > 1:
        rows = [row for row in rows if row[1:] or "".join(row).strip()]
        # A spreadsheet's blank row and pandas' row of NaN look the same, and a first line with a result is no header.
        is_mixed = rows[0][0] and not all(_is_number(cell) or cell in MISSING for cell in rows[0])
        has_results = is_mixed and any("." in cell and _is_number(cell) for cell in rows[0])
        if has_results or not all(any(row) and len(row) == len(rows[0]) for row in rows):
            return None
    elif not rows or any(re.search(r"\S[\s;]+\S", cell) for row in rows[1:] or rows for cell in row):
        return None
    columns = list(zip(*(row or [""] for row in rows), strict=True))  # In a single column, an empty line is a null.
    if columns[1:] and not any(columns[-1]):  # Each line may end in a separator.
        del columns[-1]
    return CsvCells(_with_points(columns, separator) if separator != "," else columns)


def typed(cells: Cells) -> list[int] | Array | Composite:
    """Return the integers, floats or booleans of a column if they hold all that its cells say, or else its texts."""
    plain = list(map(_ascii, cells))
    if not any(map(_PADDED.fullmatch, plain)):
        if cells and all(map(_INTEGER.fullmatch, plain)):
            return list(map(int, plain))  # As a list, they may be of any size.
        present = [cell for cell in plain if cell.strip() not in MISSING]
        others = [cell for cell in present if not _FLOAT.fullmatch(cell)]
        if others and all(map(_WITH_COMMA.fullmatch, others)):
            raise ValueError(f"the comma in {others[0]!r} may mark decimals or thousands; save numbers like 1234.5")
        if not others and all(float(cell) == int(cell) for cell in present if _INTEGER.fullmatch(cell)):
            return np.array([np.nan if cell.strip() in MISSING else float(cell) for cell in plain])
    if all(cell.lower() in _BOOLEANS for cell in cells):
        return np.array([_BOOLEANS[cell.lower()] for cell in cells])
    return column(len(cells), Texts(list(cells)), np.array([not cell for cell in cells]))


def _with_points(columns: list[Cells], separator: str) -> list[Cells]:
    """Turn decimal commas into points, unless the file has points too, or its commas may all mark thousands."""
    marked = [cell for cells in columns for cell in cells if "," in cell and _is_number(cell)]
    if not marked or (separator != ";" and all(map(_THOUSANDS.fullmatch, marked))):
        return columns
    if any(("." in cell or cell.count(",") > 1) and _is_number(cell) for cells in columns for cell in cells):
        return columns
    return [tuple(cell.replace(",", ".") if _is_number(cell) else cell for cell in cells) for cells in columns]


def _is_number(cell: str) -> bool:
    return bool(_FLOAT.fullmatch(_ascii(cell)) or _WITH_COMMA.fullmatch(_ascii(cell)))


def _ascii(cell: str) -> str:
    return cell.replace("\N{MINUS SIGN}", "-")
