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

    @property
    def has_labels(self) -> bool:
        """Whether some column has a word or a whole number in every row, so that a row without one is no data."""
        bodies = (cells[self.has_header :] for cells in self.columns)
        return any(cells and all(map(_is_label, cells)) for cells in bodies)


def _is_label(cell: str) -> bool:
    return bool(_INTEGER.fullmatch(cell)) or not (_FLOAT.fullmatch(cell) or cell.strip() in MISSING)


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
    text, separator, is_spaced = _dialect(path.read_text("utf-8-sig"))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=is_spaced, strict=True)
    rows: list[list[str]] = []
    empty_lines = []  # Those with only separators, which is how a spreadsheet saves an empty row.
    for row in reader:
        if not row or (len(row) == 1 and (row[0].isspace() or (is_spaced and not row[0]))):
            continue
        if len(row) > 1 and not any(map(str.strip, row)):
            empty_lines.append((reader.line_num, bool(rows)))
        elif rows and len(row) != len(rows[0]):
            raise ValueError(
                f"line {reader.line_num} has {counted(len(row), 'cell')}, and the first line has {len(rows[0])}; "
                "keep one header and the rows below it"
            )
        else:
            rows.append(row)
    if not rows:
        raise ValueError("it is empty")
    columns = list(zip(*rows, strict=True))
    if columns[1:] and not any(columns[-1]):  # Each line may end in a separator.
        del columns[-1]
    found = CsvCells(columns)
    if empty_lines and found.has_header and not all(cells[0] for cells in columns[1:]):
        raise ValueError("its first line leaves columns without a name, as a title does; begin with the header")
    doubtful = [line for line, follows_a_row in empty_lines if follows_a_row or not found.has_header]
    if doubtful and not found.has_labels:
        raise ValueError(
            f"line {doubtful[0]} has only empty cells, which may be a blank row or a row of NaN; "
            "delete it, or write nan in its cells"
        )
    return found


def _dialect(text: str) -> tuple[str, str, bool]:
    """Return the text to parse, its separator, and whether spaces after that are no part of a cell.

    The separator is the first of a comma, a semicolon and a tab that the first line has, or spaces among numbers.
    A line like sep=; at the top, which Excel reads, names it instead.
    """
    if named := _NAMED_SEPARATOR.match(text):
        text = text[named.end() :]  # The line's end stays, so that the other lines keep their numbers.
    first = next((line.rstrip("\n") for line in io.StringIO(text) if line.strip(',;" \t\n')), "")
    first = re.sub(r'"[^"]*"', "", first)
    separator = next((one for one in ",;\t" if one in first), ",")
    if separator == "," and ";" in first and all(_FLOAT.fullmatch(part) for part in re.split("[,;]", first)):
        separator = ";"  # Its commas are those of numbers.
    if named:
        separator = named[2]
    elif first.split()[1:] and "\t" not in first and all(map(_FLOAT.fullmatch, first.split())):
        separator, text = " ", re.sub(r"(?m) +$", "", text)  # As np.savetxt writes by default.
    return text, separator, separator == " " or f"{separator} " in first


def _floats(cells: tuple[str, ...]) -> Array:
    return np.array([np.nan if cell.strip() in MISSING else float(cell) for cell in cells])


def _column(cells: tuple[str, ...], what: str) -> list[int] | Array | Composite:
    if cells and all(map(_INTEGER.fullmatch, cells)):
        return list(map(int, cells))  # As a list, they may be of any size.
    present = [cell for cell in cells if cell.strip() not in MISSING]
    others = [cell for cell in present if not _FLOAT.fullmatch(cell)]
    if not others:
        if large := next((cell for cell in present if _INTEGER.fullmatch(cell) and float(cell) != int(cell)), None):
            raise ValueError(f"{what} has floats or gaps, and a float cannot hold its integer {large}")
        return _floats(cells)
    if all(map(_WITH_COMMA.fullmatch, others)):
        raise ValueError(f"{what} has the number {others[0]!r}; save numbers like 1234.5, with no comma")
    if all(cell.lower() in BOOLEANS for cell in cells):
        return np.array([BOOLEANS[cell.lower()] for cell in cells])
    return column(len(cells), Texts(list(cells)), np.array([not cell for cell in cells]))
