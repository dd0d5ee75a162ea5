"""Read a CSV file as the table that pandas' frame of it would be, or as an array if it has no header."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from snapshot.text import counted
from snapshot.values.kinds import Composite, Texts, column, table
from snapshot.values.stored_form import Array

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null"})  # Among numbers, these are NaN.
BOOLEANS = {"true": True, "false": False}

_INTEGER = re.compile(r"\s*[+-]?[0-9]+\s*")
_FLOAT = re.compile(r"\s*[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf(inity)?|nan)\s*", re.IGNORECASE)
_WITH_COMMA = re.compile(r"\s*[+-]?[0-9][0-9.]*(,[0-9.]+)+(e[+-]?[0-9]+)?\s*", re.IGNORECASE)
_NAMED_SEPARATOR = re.compile(r'("?)sep=([^\w"\n])\1\2* *$', re.IGNORECASE | re.MULTILINE)


class CsvCells(NamedTuple):
    """The texts of a CSV file. Each column has one for each row, the header's included."""

    columns: list[tuple[str, ...]]

    @property
    def has_header(self) -> bool:
        """Whether the first line has a word, or begins with the empty name of an index."""
        first = [cells[0] for cells in self.columns]
        return not first[0] or not all(
            _FLOAT.fullmatch(one) or _WITH_COMMA.fullmatch(one) or one in MISSING for one in first
        )


def read_csv(path: Path) -> object:
    found = read_cells(path)
    if not found.has_header:
        numbers = _column(tuple(cell for cells in found.columns for cell in cells), "it")
        if isinstance(numbers, Composite):
            raise ValueError("its first line holds only numbers, and later ones do not; give the columns names")
        return np.reshape(numbers, (len(found.columns), -1)).T if found.columns[1:] else numbers
    named = [(cells[0], _column(cells[1:], f"the column {cells[0]!r}")) for cells in found.columns]
    rows = len(found.columns[0]) - 1
    index = named.pop(0)[1] if named[1:] and named[0][0] in ("", "Unnamed: 0") else np.arange(rows, dtype=np.int64)
    return table(rows, named, index=index)


def read_cells(path: Path) -> CsvCells:
    """The separator is the first of a comma, a semicolon and a tab that the first line has, or spaces among numbers.

    A line like sep=; at the top, which Excel reads, names it instead.
    """
    text = path.read_text("utf-8-sig")
    if named := _NAMED_SEPARATOR.match(text):
        text = text[named.end() :]  # The line's end stays, so that the other lines keep their numbers.
    first = re.sub(r'"[^"]*"', "", text.lstrip("\n").partition("\n")[0])
    separator = next((one for one in ",;\t" if one in first), ",")
    if separator == "," and ";" in first and all(_FLOAT.fullmatch(cell) for cell in re.split("[,;]", first)):
        separator = ";"  # Its commas are those of numbers.
    if named:
        separator = named[2]
    elif first.split()[1:] and "\t" not in first and all(map(_FLOAT.fullmatch, first.split())):
        separator, text = " ", re.sub(r"(?m) +$", "", text)  # As np.savetxt writes by default.
    # Otherwise a space at the start of a cell is part of its text.
    is_spaced = separator == " " or f"{separator} " in first
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=is_spaced, strict=True)
    rows: list[list[str]] = []
    for row in reader:
        if len(row) == 1 and (row[0].isspace() or (is_spaced and not row[0])):
            continue
        if len(row) > 1 and not any(row):
            raise ValueError(f"line {reader.line_num} has only empty cells; delete it, or write nan if it is data")
        if row and rows and len(row) != len(rows[0]):
            raise ValueError(
                f"line {reader.line_num} has {counted(len(row), 'cell')}, and the first line has {len(rows[0])}; "
                "keep one header and the rows below it"
            )
        if row:
            rows.append(row)
    if not rows:
        raise ValueError("it is empty")
    columns = list(zip(*rows, strict=True))
    if columns[1:] and not any(columns[-1]):  # Each line may end in a separator.
        del columns[-1]
    return CsvCells(columns)


def _floats(cells: tuple[str, ...]) -> Array:
    return np.array([np.nan if cell.strip() in MISSING else float(cell) for cell in cells])


def _column(cells: tuple[str, ...], what: str) -> list[int] | Array | Composite:
    if cells and all(map(_INTEGER.fullmatch, cells)):
        return list(map(int, cells))  # As a list, they may be of any size.
    present = [cell for cell in cells if cell.strip() not in MISSING]
    others = [cell for cell in present if not _FLOAT.fullmatch(cell)]
    if not others:
        if large := next((cell for cell in present if _INTEGER.fullmatch(cell) and _is_rounded(cell)), None):
            raise ValueError(f"{what} has floats or gaps, and a float cannot hold its integer {large}")
        return _floats(cells)
    if all(map(_WITH_COMMA.fullmatch, others)):
        raise ValueError(f"{what} has the number {others[0]!r}; save numbers like 1234.5, with no comma")
    if all(cell.lower() in BOOLEANS for cell in cells):
        return np.array([BOOLEANS[cell.lower()] for cell in cells])
    return column(len(cells), Texts(list(cells)), np.array([not cell for cell in cells]))


def _is_rounded(integer: str) -> bool:
    return float(integer) != int(integer)
