"""Compare texts line by line, or cell by cell. Their words must be equal, and their numbers become two arrays."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import compress

import numpy as np

from snapshot.compare.differences import ArrayDifference, Difference, Line, LinesDifference
from snapshot.compare.leaves import array_difference
from snapshot.compare.printed import Numbers, Pieces, Split, Spot, are_literal, last_places, roughly, spots
from snapshot.compare.rows import Column, has_free_rows, paired_rows, slack_of
from snapshot.compare.tolerance import Policy, Tolerance
from snapshot.text import decode, to_json
from snapshot.values.describe import Index, Labels
from snapshot.values.paths import label_in
from snapshot.values.stored_form import BYTE, Array
from snapshot.values.tree import SCALARS, Leaf, Node, leaf_of

_WINDOW = 200  # The most lines that a difference holds of each side. difflib is quadratic.


def goes_by_pieces(node: Node, policy: Policy) -> bool:
    """Return whether an option loosens this leaf as a text. Labels, dates and decimals are only stored as text."""
    leaf, parent = node.leaf, node.parent
    if leaf.kind not in ("text", "text_array") or label_in(leaf.path):
        return False
    if parent and (parent.leaf.kind in SCALARS or parent.part("type")):
        return False
    by_lines = policy.ignored_lines(leaf) or has_free_rows(node, policy)
    return bool(policy.option(leaf, "numbers") or (leaf.kind == "text" and by_lines))


def text_differences(golden: Node, actual: Node, policy: Policy) -> Iterator[Difference]:
    """Yield how the words differ, and then how the numbers do."""
    texts = _Texts(golden, actual, policy)
    was, now = texts.kept_rows()
    if not any(texts.sides[0].text(row) for row in was) and policy.ignored_lines(golden.leaf) and texts.sides[0].data:
        yield LinesDifference(golden.leaf.path, "", "", is_all_ignored=True)
        return
    is_in_any_order = golden.leaf.kind == "text" and has_free_rows(golden, policy)
    paired = _Paired(texts, *(texts.in_any_order(was, now) if is_in_any_order else (was, now)))
    numbers = paired.numbers_difference()
    if len(was) != len(now) and not is_in_any_order:  # From there on, the numbers are those of other lines.
        first = min([*paired.reworded[:1], paired.first_outside(numbers)])
        yield texts.parted(was[first:], now[first:], (len(was), len(now)))
        return
    gone, new = (rows[paired.reworded] for rows in paired.rows)
    if is_in_any_order:  # Some lines may have found no partner.
        gone, new = (
            np.append(gone, np.setdiff1d(was, paired.rows[0])),
            np.append(new, np.setdiff1d(now, paired.rows[1])),
        )
    if gone.size or new.size:
        yield texts.reworded(gone, new, (len(was), len(now)))
    if numbers:
        yield numbers


class _Texts:
    """A golden text and an actual one, or two arrays of texts."""

    def __init__(self, golden: Node, actual: Node, policy: Policy) -> None:
        self.nodes, self.leaf = (golden, actual), golden.leaf
        self._policy = replace(policy, calibration=None, traced_dtype="")
        self.sides = Pieces.of(golden.leaf), Pieces.of(actual.leaf)
        # Under exact=True every digit counts, also those that a float64 cannot hold.
        is_exact = self._policy.for_floats(leaf_of(self.leaf.path, "float64", np.zeros(0))).exact
        self._has_numbers = bool(policy.option(self.leaf, "numbers")) and not is_exact

    def split(self, side: int, rows: Array) -> Split:
        pieces = self.sides[side].at(rows)
        return Split.of(pieces) if self._has_numbers else Split(pieces, [])

    def kept_rows(self) -> list[Array]:
        every = np.arange(max(side.size for side in self.sides), dtype=np.int32)
        found = [every[: side.size] for side in self.sides]
        for pattern in map(re.compile, self._policy.ignored_lines(self.leaf) if self.leaf.kind == "text" else ()):
            for at, (side, rows) in enumerate(zip(self.sides, found, strict=True)):
                lines = (decode(line) for batch in side.batches(rows) for line in side.at(rows[batch]))
                found[at] = rows[np.fromiter((not pattern.search(line) for line in lines), bool)]
        return found

    def tolerance(self, golden: Leaf, actual: Leaf, places: Leaf) -> Tolerance:
        """The numbers of a text share no scale, so under the default none of them earns room from the others."""
        found = self._policy.for_floats(golden, actual)
        if not (found.precision or found.is_for_ids):
            return found
        source = "the default for numbers in text"
        return Tolerance(source, found.rtol, outliers=found.outliers, dtype=found.dtype, last_places=places)

    def in_any_order(self, was: Array, now: Array) -> tuple[Array, Array]:
        """Pair the lines that have the same words, by their numbers. The others are left out."""
        by_words: dict[bytes, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, rows in enumerate((was, now)):
            for batch in self.sides[side].batches(rows):
                for row, skeleton in zip(rows[batch].tolist(), self.split(side, rows[batch]).skeletons, strict=True):
                    by_words[skeleton][side].append(row)
        partners = np.full(self.sides[0].size, -1)
        for goldens, actuals in ([np.array(rows) for rows in both] for both in by_words.values() if all(both)):
            orders = paired_rows(self._columns(goldens, actuals), len(goldens), len(actuals))
            count = min(len(goldens), len(actuals))
            partners[goldens[orders[0][:count]]] = actuals[orders[1][:count]]
        return np.flatnonzero(partners >= 0), partners[partners >= 0]

    def _columns(self, was: Array, now: Array) -> list[Column]:
        found = Numbers.of(self.split(0, was).spellings + self.split(1, now).spellings)
        leaf, places = leaf_of(self.leaf.path, "float64", found.values), last_places(found, found)
        tolerance = self.tolerance(leaf, leaf, leaf_of("", "float64", places))
        slack = np.maximum(slack_of(found.values, tolerance), places if tolerance.last_places else 0)
        arrays = found.spellings, found.is_whole, found.values, slack
        columns = (array.reshape(len(was) + len(now), -1).T for array in arrays)
        return [
            Column(spellings) if is_whole.all() else Column(*floats)
            for spellings, is_whole, *floats in zip(*columns, strict=True)
        ]

    def reworded(self, gone: Array, new: Array, counts: tuple[int, int]) -> Difference:
        """Return the difference of the lines or cells that have other words, with no trace of the others' noise."""
        if self.leaf.kind == "text":
            pairs = zip(gone[:_WINDOW].tolist(), new[:_WINDOW].tolist(), strict=False)
            rest = [(0, row) for row in gone[len(new) :][:_WINDOW]] + [(1, row) for row in new[len(gone) :][:_WINDOW]]
            return self._lines([*(one for pair in pairs for one in enumerate(pair)), *rest], counts)
        golden, actual = self.nodes
        cells = golden.leaf.array().reshape(-1)
        cells[new] = actual.leaf.array().reshape(-1)[new]
        leaf = leaf_of(self.leaf.path, "text_array", np.frombuffer(to_json(cells.tolist()), BYTE), self.leaf.shape)
        labels = Labels(golden), Labels(actual)
        return array_difference(golden.leaf, leaf, Tolerance("words are exact"), labels=labels)

    def parted(self, was: Array, now: Array, counts: tuple[int, int]) -> Difference:
        """Return the difference of texts with more or fewer lines. The rows begin where they part."""
        keys = [side.at(rows[:_WINDOW]) for side, rows in zip(self.sides, (was, now), strict=True)]
        keys = [list(map(roughly, lines)) if self._has_numbers else lines for lines in keys]
        if all(keys) and keys[0][0] == keys[1][0]:  # These two differ by less than the rounding shows.
            keys[1][0] = b"\n"
        opcodes = SequenceMatcher(None, keys[0], keys[1], autojunk=False).get_opcodes()
        if opcodes[1:] and max(len(was), len(now)) > _WINDOW:
            del opcodes[-1]  # The window ends at another line in each text, which is no change.
        rows = []
        for tag, i, j, k, m in opcodes:
            rows += [] if tag == "equal" else [(0, row) for row in was[i:j]] + [(1, row) for row in now[k:m]]
        return self._lines(rows, counts)

    def _lines(self, rows: list[tuple[int, int]], counts: tuple[int, int]) -> LinesDifference:
        lines = tuple(Line(bool(side), int(row) + 1, self.sides[side].text(row)) for side, row in rows)
        golden, actual = ("\n".join(one.text for one in lines if one.is_actual == side) for side in (False, True))
        spot = None
        if counts[0] == counts[1] and self._has_numbers:
            first = (self.sides[side].at([row])[0] for side, row in rows[:2])
            spot = next((one for one in spots(*first) if not one.is_number), None)
        return LinesDifference(self.leaf.path, golden, actual, lines=lines, counts=counts, spot=spot)


class _Paired:
    """The lines or cells of two texts that face each other, and the numbers of those whose words are equal."""

    def __init__(self, texts: _Texts, was: Array, now: Array) -> None:
        self.texts, self.rows = texts, (was[: len(now)], now[: len(was)])
        self._numbers = bytearray(), bytearray(), bytearray()  # The values of each side, and their last places.
        self.ends = np.zeros(len(self.rows[0]), texts.sides[0].bounds.dtype)  # Where each pair's numbers end in those.
        self._is_reworded = np.zeros(len(self.rows[0]), bool)
        self._spots: dict[int, list[Spot]] = {}  # Those of the pairs that a report has asked for.
        for batch in texts.sides[0].batches(self.rows[0]):
            self._add(np.arange(batch.start, batch.stop))
        self.reworded = np.flatnonzero(self._is_reworded)

    def _add(self, pairs: Array) -> None:
        splits = [self.texts.split(side, rows[pairs]) for side, rows in enumerate(self.rows)]
        is_alike = np.array(list(map(bytes.__eq__, splits[0].skeletons, splits[1].skeletons)))
        counts = [split.counts() for split in splits]
        was, now = (
            Numbers.of(list(compress(split.spellings, np.repeat(is_alike, own).tolist())))
            for split, own in zip(splits, counts, strict=True)
        )
        owners, is_literal = np.repeat(pairs, counts[0] * is_alike), are_literal(was, now)
        self._is_reworded[pairs[~is_alike]] = True
        self._is_reworded[owners[is_literal][was.spellings[is_literal] != now.spellings[is_literal]]] = True
        is_taken = ~is_literal & ~self._is_reworded[owners]
        self.ends[pairs] = np.frombuffer(self._numbers[0]).size + owners[is_taken].searchsorted(pairs, "right")
        for buffer, block in zip(self._numbers, (was.values, now.values, last_places(was, now)), strict=True):
            buffer.extend(block[is_taken].tobytes())

    def numbers_difference(self) -> ArrayDifference | None:
        golden, actual, places = (leaf_of(self.texts.leaf.path, "float64", np.frombuffer(one)) for one in self._numbers)
        if golden.digest == actual.digest:
            return None
        tolerance = self.texts.tolerance(golden, actual, places)._replace(up_to=None)
        labels = TextLabels(self, 0), TextLabels(self, 1)
        return replace(array_difference(golden, actual, tolerance, labels=labels), is_in_text=True)

    def first_outside(self, numbers: ArrayDifference | None) -> int:
        """Return the first pair with a number outside its tolerance, or else how many pairs there are."""
        for start, _, _, judged in numbers.pair.blocks(brief=True) if numbers else ():
            if judged.outside.any():
                return self.pair_of(start + int(judged.at[judged.outside][0]))
        return len(self.rows[0])

    def pair_of(self, element: int) -> int:
        return int(self.ends.searchsorted(element, "right"))

    def spot_of(self, element: int) -> Spot:
        pair = self.pair_of(element)
        if pair not in self._spots:
            pieces = (side.at([rows[pair]])[0] for side, rows in zip(self.texts.sides, self.rows, strict=True))
            self._spots[pair] = list(spots(*pieces))
        return self._spots[pair][element - int(self.ends[pair])]


class TextLabels(Labels):
    """Where in its text each number stands, and how it is spelt. Lines and columns are those of the actual."""

    def __init__(self, paired: _Paired, side: int) -> None:
        super().__init__(Node(paired.texts.leaf, None))
        self._paired, self._side = paired, side
        self._of_cells = Labels(paired.texts.nodes[side])
        self.has_lines = paired.texts.leaf.kind == "text"

    def at(self, index: Index) -> dict[str, str]:
        if not self.has_lines:
            return self._of_cells.at(self.position(index))
        line = self._paired.rows[1][self._paired.pair_of(index[0])] + 1
        return {"line": str(line), "column": str(self._paired.spot_of(index[0]).column)}

    def position(self, index: Index) -> Index:
        shape = self._paired.texts.leaf.shape
        return () if self.has_lines else tuple(map(int, np.unravel_index(self._paired.pair_of(index[0]), shape)))

    def cell(self, index: Index) -> str:
        spot = self._paired.spot_of(index[0])
        return spot.actual if self._side else spot.golden

    def lines(self, elements: Array, most: int) -> Iterator[Line]:
        """Yield both sides of the first lines that hold these numbers."""
        for pair in np.unique(self._paired.ends.searchsorted(elements, "right"))[:most]:
            for side, (pieces, rows) in enumerate(zip(self._paired.texts.sides, self._paired.rows, strict=True)):
                yield Line(bool(side), int(rows[pair]) + 1, pieces.text(rows[pair]))
