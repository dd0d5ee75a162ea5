"""A sketch stands for a large array in a few small, ordinary leaves.

The hash, the groups, the signs and the sample are part of the store format. Every step is exactly rounded and done in
a fixed order, so every machine makes the same sketch of the same array.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128

from snapshot.errors import OptionError
from snapshot.text import encode, visible
from snapshot.values.dtypes import FLOATS
from snapshot.values.paths import label_in, part_path, plain_path
from snapshot.values.statistics import statistics_of
from snapshot.values.stored_form import BYTE, Array, kind_of, numbers
from snapshot.values.tree import BLOCK, MAX_BYTES, Leaf, Node, Statistics, Value, container, leaf_of, nodes_of, value_of

LARGEST_WHOLE = 64_000  # In bytes. No sketch is larger, so an array up to this size stays whole.
SAMPLED = 1024
# Each of the four tables of sums has this many groups. They are primes, so two elements hardly ever share two groups.
GROUPS = (1013, 1019, 1021, 1031)
RELATIVE, LINEAR, TYPICAL = 0, 3, (1, 2)  # The tables, by their floors: next to zero, infinite, and near the scale.
BANDS = 384
LARGEST_TERM = 2.0**960  # No sum of such numbers overflows.

_WIDEST_ROW, _RUN = 1 << 20, 256  # An array without rows, or with longer ones, is cut into runs instead.
_NEED_ELEMENTS = ("generation", "sparse", "set")
_TOO_WIDE = ("float80", "float128", "complex160", "complex256")
_PARTS = {
    "digest": ("text", ()),
    "not_finite": ("text", ()),
    "statistics": ("float64", (5,)),
    "zeros": ("int64", ()),
    "floors": ("float64", (len(GROUPS),)),
    "sums": ("float64", (len(GROUPS), max(GROUPS))),
    "peaks": ("float64", (2, 2, BANDS)),
}


class Sketch(NamedTuple):
    """The container of a sketch, and its parts."""

    root: Leaf
    digest: Leaf  # That of the array.
    not_finite: Leaf  # A digest of the places and the kinds of NaNs and infinities.
    statistics: Leaf  # Without the mean, whose last digits depend on the order in which numpy adds.
    zeros: Leaf  # How many there are.
    floors: Leaf
    sums: Leaf
    peaks: Leaf
    sample: Leaf

    @property
    def outline(self) -> Leaf:
        """The array's own leaf, with its digest and statistics. Only the sample can be read from it."""
        low, high, scale, nans, infinities = self.statistics.array().tolist()
        length = math.prod(self.root.shape)
        if nans + infinities >= length:
            low = high = None
        statistics = Statistics(low, high, None, scale, int(nans), int(infinities)) if self.sample.is_numeric else None
        kind, source = self.sample.kind, self.sample.source
        return Leaf(self.root.path, kind, self.root.shape, length, self.digest.text(), source, statistics)


def sketch_at(node: Node) -> Sketch:
    return Sketch(*(one.leaf for one in node.walk()))


def is_well_formed(node: Node) -> bool:
    root, *parts = (one.leaf for one in node.walk())
    expected = [*_PARTS.items(), ("data", (parts[-1].kind if parts else "", (SAMPLED,)))]
    found = [(leaf.path, (leaf.kind, leaf.shape)) for leaf in parts]
    is_complete = found == [(part_path(root.path, name), form) for name, form in expected]
    has_form = is_complete and _has_numbers(parts[-1]) and SAMPLED <= math.prod(root.shape) <= MAX_BYTES
    return has_form and _is_possible(Sketch(root, *parts))


def _is_possible(sketch: Sketch) -> bool:
    """A NaN among the sums, or a floor that no array has, would take a whole table out of the comparison."""
    length = math.prod(sketch.root.shape)
    low, high, scale, nans, infinities = sketch.statistics.array().tolist()
    return (
        all(re.fullmatch("[0-9a-f]{32}", part.text()) for part in (sketch.digest, sketch.not_finite))
        and all(np.isfinite(part.array()).all() for part in (sketch.statistics, sketch.sums, sketch.peaks))
        and low <= high
        and 0 <= scale <= max(-low, high)
        and 0 <= nans <= nans + infinities <= length
        and 0 <= int(sketch.zeros.array()) <= 2 * length
        and sketch.peaks.array().min() >= 0
        and np.array_equal(sketch.floors.array(), _floors(sketch.sample.kind, scale))
    )


def outlines(value: Value) -> list[Leaf]:
    """Return the leaves of a value, with each sketch and its parts replaced by its outline."""
    leaves, rest = [], iter(value.leaves)
    for leaf in rest:
        leaves.append(
            Sketch(leaf, *(next(rest) for _ in Sketch._fields[1:])).outline if leaf.kind == "sketch" else leaf
        )
    return leaves


def sketch_in(golden: Value, leaf: Leaf) -> Sketch | None:
    """Return the sketch that a golden has of this very array, at its path."""
    for at, root in enumerate(golden.leaves):
        if (root.path, root.kind) == (leaf.path, "sketch"):
            found = Sketch(*golden.leaves[at : at + len(Sketch._fields)])
            return found if found.outline.content == leaf.content else None
    return None


def require_elements(value: Value) -> None:
    if root := next((leaf for leaf in value.leaves if leaf.kind == "sketch"), None):
        place = f" at {visible(plain_path(root.path))}" if plain_path(root.path) else ""
        raise OptionError(f"the golden has only a sketch{place}; to keep the elements, record it without sketch")


def sketched(value: Value, is_wanted: Callable[[Leaf], bool], sketch: Callable[[Leaf], Sketch]) -> Value:
    """Replace the large arrays that `is_wanted` selects with their sketches. Labels always stay whole."""
    chosen = {
        leaf.path
        for leaf in value.leaves
        if leaf.nbytes > LARGEST_WHOLE and can_be_sketched(leaf) and not label_in(leaf.path) and is_wanted(leaf)
    }
    if not chosen:
        return value
    for node in nodes_of(value.leaves).values():
        if node.leaf.kind in _NEED_ELEMENTS:
            chosen -= {inner.leaf.path for inner in node.walk()}
    return value_of([one for leaf in value.leaves for one in (sketch(leaf) if leaf.path in chosen else [leaf])])


def can_be_sketched(leaf: Leaf) -> bool:
    return _has_numbers(leaf) and leaf.length >= SAMPLED


def _has_numbers(leaf: Leaf) -> bool:
    return (leaf.is_numeric and leaf.kind not in _TOO_WIDE) or leaf.kind == "bool"


def sketch_of(leaf: Leaf, like: Sketch | None = None) -> Sketch:
    """With `like`, the sums get the floors of that sketch, so that all of them can be compared."""
    low, high, _, scale, nans, infinities = statistics_of(leaf) or Statistics(0, 0, 0, 0, 0, 0)
    floors = like.floors.array() if like else _floors(leaf.kind, scale)
    positions, sample, places = sample_positions(leaf.length), [], xxh3_128()
    sums = _Sums(floors.tolist())
    for number, stored in enumerate(leaf.source.blocks()):
        first, last = positions.searchsorted([number * BLOCK, (number + 1) * BLOCK])
        sample.append(stored[positions[first:last] - number * BLOCK])
        reals = reals_of(numbers(leaf.kind, stored))
        for start in range(0, reals.size, BLOCK):
            block = reals[start : start + BLOCK]
            if nans or infinities:
                places.update(np.select([np.isnan(block), block == np.inf, block == -np.inf], [1, 2, 3]).astype(BYTE))  # type: ignore[arg-type]
                block[~np.isfinite(block)] = 0
            sums.add(block)

    def part(name: str, data: Array | str) -> Leaf:
        path = part_path(leaf.path, name)
        if isinstance(data, str):
            return leaf_of(path, "text", np.frombuffer(encode(data), BYTE), ())
        return leaf_of(path, kind_of(data.dtype) or "", data)

    return Sketch(
        container(leaf.path, "sketch", leaf.shape),
        part("digest", leaf.digest),
        part("not_finite", places.hexdigest()),
        part("statistics", np.array([low or 0, high or 0, scale, nans, infinities], np.float64)),
        part("zeros", np.array(sums.zeros, np.int64)),
        part("floors", floors),
        part("sums", sums.tables),
        part("peaks", _peaks(leaf, floors[RELATIVE])),
        part("data", np.concatenate(sample))._replace(kind=leaf.kind),  # It is in the stored form already.
    )


def _floors(kind: str, scale: float) -> Array:
    """Two floors are the powers of two round the scale, so sketches of nearly equal arrays share at least one."""
    format_ = FLOATS[kind if kind in FLOATS else "float32"]
    above = math.frexp(min(max(scale, format_.smallest), 2.0**1022))[1]
    # Accelerators flush the subnormals of float32 to zero, but keep those of float16.
    least = format_.smallest * (4 * format_.eps if format_.smallest > FLOATS["float32"].smallest else 1)
    even, odd = sorted((above - 1, above), key=lambda exponent: exponent % 2)
    return np.array([least, 2.0**even, 2.0**odd, math.inf])


def reals_of(block: Array) -> Array:
    """Return a copy in float64. A complex number counts as its two parts."""
    with np.errstate(invalid="ignore"):
        return block.astype(np.complex128 if block.dtype.kind == "c" else np.float64).view(np.float64)


def terms(sizes: Array, floor: float) -> Array:
    """Return what each magnitude adds to a sum: log2(1 + size / floor), in straight lines between the powers of two.

    A term moves by once to twice `error / (size + floor)`, so a huge element or a mask swamps no other. With an
    infinite floor, the term is the size itself.
    """
    if floor == math.inf:
        return np.minimum(sizes, LARGEST_TERM)
    if floor > LARGEST_TERM:  # This changes no term, and keeps the next sum finite.
        sizes, floor = sizes / 2, floor / 2
    bits = (sizes + floor).view(np.int64)
    bits -= np.float64(floor).view(np.int64)
    found: Array = bits * 2.0**-52
    return found


class _Sums:
    """The tables of signed sums. Give it BLOCK finite numbers at a time."""

    def __init__(self, floors: list[float]) -> None:
        self.tables = np.zeros((len(GROUPS), max(GROUPS)))
        self._floors = floors
        self._padded = np.zeros(BLOCK + 2 * max(GROUPS))
        self.zeros = self._number = 0

    def add(self, block: Array) -> None:
        shift, *turns = _draws(np.array([self._number]))[0].tolist()
        signs, sizes = np.copysign(1.0, block), np.abs(block)
        signs *= _signs()[shift : shift + block.size]
        for table, floor, groups, turn in zip(self.tables, self._floors, GROUPS, turns, strict=True):
            end = turn + block.size
            laps = self._padded[: end + -end % groups]
            laps[:turn] = laps[end:] = 0
            np.multiply(terms(sizes, floor), signs, out=laps[turn:end])
            table[:groups] += np.add.reduce(laps.reshape(-1, groups))  # Along the first axis, numpy adds in order.
        self.zeros += int(np.count_nonzero(sizes == 0))
        self._number += 1


def groups_of(positions: Array) -> Array:
    """Return the group in each table of each of these flat positions."""
    found: Array = (_draws(positions // BLOCK)[:, 1:] + (positions % BLOCK)[:, None]) % GROUPS
    return found


def members_of(table: int, group: int, length: int) -> Array:
    """Return the flat positions in one group."""
    blocks, step = np.arange(-(-length // BLOCK)), GROUPS[table]
    offsets = ((group - _draws(blocks)[:, 1 + table]) % step)[:, None] + np.arange(0, BLOCK, step)
    positions = blocks[:, None] * BLOCK + offsets
    found: Array = positions[(offsets < BLOCK) & (positions < length)]
    return found


def _draws(blocks: Array) -> Array:
    """Return a row for each block: where its signs start, and its first element's group in each table."""
    found: Array = _hashed(2 * BLOCK + 5 * blocks[:, None] + np.arange(5)) % (BLOCK, *GROUPS)
    return found


@cache
def _signs() -> Array:
    return np.where(_hashed(np.arange(2 * BLOCK)) % 2, -1.0, 1.0)


def sample_positions(length: int) -> Array:
    """Return one flat position from each of SAMPLED equal stretches."""
    ends = np.arange(SAMPLED + 1, dtype=np.int64) * length // SAMPLED
    found: Array = ends[:-1] + _hashed(np.arange(SAMPLED)) % np.diff(ends)
    return found


def _hashed(counters: Array) -> Array:
    """Return the upper 63 bits of these outputs of SplitMix64, counted from 0, for the seed 0."""
    mixed = (counters + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    found: Array = ((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(1)).astype(np.int64)
    return found


def row_length(shape: tuple[int, ...]) -> int:
    return shape[-1] if len(shape) > 1 and 1 < shape[-1] <= _WIDEST_ROW else _RUN


def _peaks(leaf: Leaf, floor: float) -> Array:
    """A peak is the largest magnitude in a row or a column, and neighbouring rows or columns make a band.

    Return the least peak of each band, and then the sum of its peaks' terms, each for the rows and for the columns.
    """
    width = row_length(leaf.shape)
    least, total, of_columns = np.full((2, BANDS), np.inf), np.zeros((2, BANDS)), np.zeros(width)

    def add(axis: int, bands: Array, peaks: Array) -> None:
        np.minimum.at(least[axis], bands, peaks)
        np.add.at(total[axis], bands, terms(peaks, floor))

    for rows, sizes in _rows(leaf, width):
        add(0, rows * BANDS // (leaf.length // width), sizes.max(axis=1).astype(np.float64))
        np.maximum(of_columns, sizes.max(axis=0), out=of_columns)
    add(1, np.arange(width) * BANDS // width, of_columns)
    return np.stack([np.where(least < np.inf, least, 0), total])


def _rows(leaf: Leaf, width: int) -> Iterator[tuple[Array, Array]]:
    count, step = leaf.length // width, max(1, 4 * BLOCK // width)
    for first in range(0, count, step):
        rows = np.arange(first, min(first + step, count))
        block = leaf.numbers_at(first * width, (first + rows.size) * width)
        sizes = np.abs(block.real, dtype=np.promote_types(block.real.dtype, np.float32))
        if block.dtype.kind == "c":
            np.maximum(sizes, np.abs(block.imag), out=sizes)
        sizes[~np.isfinite(sizes)] = 0
        yield rows, sizes.reshape(-1, width)
