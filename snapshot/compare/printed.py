"""Find the numbers that a program has printed among its words. This works on UTF-8, as text is stored.

Numbers are read as float64, and the call's `dtype` chooses their default rtol. Two that both lack a point and a signed
exponent must be spelt alike under any tolerance. The space round numbers and at the ends of lines does not count,
except for an empty cell between tabs.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple, Self

import numpy as np

from snapshot.text import decode, encode
from snapshot.values.stored_form import BYTE, Array
from snapshot.values.tree import Leaf, digest_of

_NUMBER = re.compile(
    rb"""(?=[-+.0-9inIN])(
        (?: [+-] | (?<![\w.]) | (?<=\.\.)(?=\d+\.) )  # Digits that end a word, as in H2 or v1.2, are part of it.
        (?<!\d:\d\d:)                                 # The seconds of 12:30:45.123 are a word.
        (?: \d?+\.\d++ [+-][1-9]\d\d (?![\d.])        # Fortran drops the E of an exponent with three digits.
          | (?> (?:\d++\.?\d*+|\.\d++) (?:[eEdD][+-]?\d{1,4})? ) (?!\.?\d)  # 1.2.3 and 24.12.2020 are words.
          | (?i:nan|inf|infinity) \b
        )
    )""",
    re.VERBOSE,
)
# UTF-8 never holds these bytes, so they can stand for a number, the end of a piece, and an empty cell between tabs.
_HOLE, _END, _EMPTY = b"\xff", b"\xfe", b"\xfd"
_EMPTY_CELL = re.compile(rb"(?<=[\t\xfe]) *(?=\t)")
_BATCH_BYTES = 1 << 18
_FEWEST_DIGITS = 5  # A number with fewer may not move in its last place, which is too much of it.
LARGEST_LAST_PLACE = 1.01 * 10.0 ** (1 - _FEWEST_DIGITS)  # As a share of its number.


class Pieces(NamedTuple):
    """The lines of a text, or the cells of an array of texts. They are ranges of one buffer, which saves memory."""

    data: memoryview
    bounds: Array  # Where each begins, and where the last ends.
    are_lines: bool

    @classmethod
    def of(cls, leaf: Leaf) -> Self:
        if leaf.kind == "text":
            data = _without_trailing_space(_bytes_of(leaf))
            breaks = np.flatnonzero(np.frombuffer(data, BYTE) == ord("\n"))
            dtype = np.int32 if len(data) < 2**30 else np.int64  # The bounds of short lines outweigh their text.
            return cls(data, np.concatenate([[0], breaks + 1, [len(data)]], dtype=dtype), True)
        cells = list(map(encode, leaf.array().flat))
        return cls(memoryview(b"".join(cells)), np.cumsum([0, *map(len, cells)]), False)

    @property
    def size(self) -> int:
        return len(self.bounds) - 1

    def at(self, rows: Array | Sequence[int]) -> list[bytes]:
        ranges = zip(self.bounds[rows].tolist(), self.bounds[1:][rows].tolist(), strict=True)
        pieces = [self.data[start:end].tobytes() for start, end in ranges]
        return list(map(bytes.rstrip, pieces)) if self.are_lines else pieces

    def text(self, row: int) -> str:
        return decode(self.at([row])[0])

    def batches(self, rows: Array) -> Iterator[slice]:
        """Divide the rows into runs that are small enough to take apart at once."""
        sizes = np.cumsum(np.diff(self.bounds)[rows] + 1)
        cuts = (np.flatnonzero(np.diff(sizes // _BATCH_BYTES)) + 1).tolist()
        return map(slice, [0, *cuts], [*cuts, len(rows)]) if len(rows) else iter(())


def _bytes_of(leaf: Leaf) -> memoryview:
    """A text in memory is not copied. If one from a store is damaged, `payload` raises the error."""
    chars = leaf.source.read(0, leaf.length)
    return chars.data if digest_of([chars]) == leaf.digest else memoryview(leaf.payload())


def _without_trailing_space(data: memoryview) -> memoryview:
    while bytes(data[-1:]).isspace():
        data = data[:-1]
    return data


def _with_ascii_minus(data: bytes) -> bytes:
    return data.replace("\N{MINUS SIGN}".encode(), b"-")


class Numbers(NamedTuple):
    """Each array has one entry for each number."""

    spellings: Array
    values: Array
    units: Array  # The size of the last place.
    is_whole: Array  # Whether it has no point, like 12 and like the start of the hash 12e4f.
    ends_in_point: Array

    @classmethod
    def of(cls, spellings: Sequence[bytes]) -> Self:
        chars = np.frombuffer(b" ".join([*spellings, b""]).lower().replace(b"d", b"e"), BYTE)
        signs = np.flatnonzero((chars == ord("-")) | (chars == ord("+")))
        chars = np.insert(chars, signs[_is_digit(chars[signs - 1])], ord("e"))  # This is the E that Fortran dropped.
        tokens = chars.tobytes().split()
        ends, points, letters = (np.flatnonzero(chars == ord(char)) for char in " .e")
        with_point, with_exponent = ends.searchsorted(points), ends.searchsorted(letters)
        places, digits_end = np.zeros(len(tokens)), ends.copy()
        places[with_exponent] = _exponents(chars, letters, ends[with_exponent])
        digits_end[with_exponent] = letters
        places[with_point] -= digits_end[with_point] - points - 1
        is_whole = _is_digit(chars[ends - 1])  # This leaves out nan and inf.
        is_whole[with_point] = is_whole[with_exponent[~_is_digit(chars[letters + 1])]] = False
        with np.errstate(all="ignore"):
            values, units = np.fromiter(map(float, tokens), np.float64), 10.0**places
        return cls(np.array(spellings, object), values, units, is_whole, chars[ends - 1] == ord("."))

    @property
    def is_out_of_range(self) -> Array:
        """Which are too large or too small for a float64, so that their value says nothing."""
        found: Array = (np.isinf(self.values) & (self.units > 1)) | ((self.values == 0) & (self.units == 0))
        return found


def _is_digit(chars: Array) -> Array:
    found: Array = (chars >= ord("0")) & (chars <= ord("9"))
    return found


def _exponents(chars: Array, letters: Array, ends: Array) -> Array:
    """Return the integer between each letter and the end of its number. It has at most four digits."""
    total = np.zeros(letters.size)
    for power in range(4):
        char = chars[np.maximum(ends - 1 - power, letters)]
        total += np.where(_is_digit(char), char - ord("0"), 0) * np.float64(10**power)
    return np.where(chars[letters + 1] == ord("-"), -total, total)


def are_literal(was: Numbers, now: Numbers) -> Array:
    """Return which pairs of numbers must be spelt alike, since they may be ids, dates or counts."""
    found: Array = (was.is_whole & now.is_whole) | was.is_out_of_range | now.is_out_of_range
    return found


def last_places(was: Numbers, now: Numbers) -> Array:
    """Return how far each number may move because it was rounded for printing.

    The side with more places counts, since %g drops zeros at the end. "job 12345." may be an id that ends a sentence.
    """
    units, sizes = np.minimum(was.units, now.units), np.fmax(np.abs(was.values), np.abs(now.values))
    has_digits = sizes / (10 ** (_FEWEST_DIGITS - 1) - 0.5) > units
    return np.where(has_digits & ~(was.ends_in_point & now.ends_in_point), units * 1.001, 0.0)


class Split(NamedTuple):
    """Some lines or cells, taken apart."""

    skeletons: list[bytes]  # The words of each, with a hole for each number and the space round it.
    spellings: list[bytes]  # The numbers of all.

    @classmethod
    def of(cls, pieces: Sequence[bytes]) -> Self:
        joined = _with_ascii_minus(_END.join(chain([b""], pieces, [b""])))
        # Space round a number does not count, but a number that moves into an empty cell must show.
        parts = _NUMBER.split(_EMPTY_CELL.sub(_EMPTY, joined) if b"\t" in joined else joined)
        return cls(_HOLE.join(map(bytes.strip, parts[::2])).split(_END)[1:-1], parts[1::2])

    def counts(self) -> Array:
        """Return how many numbers each piece has."""
        return np.array([skeleton.count(_HOLE) for skeleton in self.skeletons], np.int64)


class Spot(NamedTuple):
    """A word or a number in two lines that belong together."""

    column: int  # In the actual's line, from 1.
    golden: str
    actual: str
    is_number: bool


def spots(golden: bytes, actual: bytes) -> Iterator[Spot]:
    """Yield the numbers that go by their value, and whatever else differs, from left to right."""
    column = 1
    sides = [_NUMBER.split(_with_ascii_minus(line)) for line in (golden, actual)]
    is_literal = are_literal(*(Numbers.of(side[1 : min(map(len, sides)) : 2]) for side in sides))
    for at, (was, now) in enumerate(zip_longest(*sides, fillvalue=b"")):
        if at % 2 and was and now and not is_literal[at // 2]:
            yield Spot(column, decode(was), decode(now), True)
        elif was.strip() != now.strip():
            yield Spot(column + len(now) - len(now.lstrip()), decode(was.strip()), decode(now.strip()), False)
        column += len(decode(now))


def roughly(line: bytes) -> bytes:
    """Return a line with its numbers so rounded that noise seldom shows. It only serves to line up a report."""
    split = Split.of([line])
    numbers = Numbers.of(split.spellings)
    rounded = (b"%.4g" % value for value in numbers.values + 0.0)
    return split.skeletons[0] + b" ".join(np.where(numbers.is_whole, numbers.spellings, list(rounded)))
