"""What the figures share: the arrays to draw, axes, and numbers as labels."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from snapshot.compare.differences import ArrayDifference
from snapshot.compare.elements import Judged
from snapshot.values.stored_form import Array
from snapshot.values.tree import BLOCK, Leaf


class Subject(NamedTuple):
    """An array to draw, with either one side or two sides of the same shape."""

    place: str
    sides: dict[str, Leaf]  # Under the names "golden" and "actual".
    difference: ArrayDifference | None = None  # Set if there are two sides.

    @property
    def leaf(self) -> Leaf:
        return next(iter(self.sides.values()))

    def blocks(self) -> Iterator[tuple[Array, list[Array], Judged | None]]:
        """Yield each block's positions, its numbers on each side, and how they differ."""
        if self.difference:
            for start, golden, actual, judged in self.difference.pair.blocks():
                yield np.arange(start, start + golden.size), [_real(golden), _real(actual)], judged
        else:
            for number, block in enumerate(self.leaf.numbers()):
                yield number * BLOCK + np.arange(block.size), [_real(block)], None


def _real(block: Array) -> Array:
    """Return a block as float64. Complex numbers become magnitudes."""
    return (np.abs(block) if block.dtype.kind == "c" else block).astype(np.float64)


def errors_of(judged: Judged, size: int) -> Array:
    """Return the error of every element of a block. It is infinite where one side is not finite."""
    errors = np.zeros(size)
    errors[judged.at] = 1 if judged.error is None else np.where(np.isnan(judged.error), np.inf, judged.error)
    return errors


def shares(numbers: Array, low: float, high: float) -> Array:
    """Return where numbers lie between two ends, from 0 to 1."""
    if low == high:
        return np.where(np.isnan(numbers), np.nan, 0.5)
    unit = max(abs(low), abs(high))  # Dividing by it keeps the span from overflowing.
    return ((numbers / unit - low / unit) / (high / unit - low / unit)).clip(0, 1)


def labels_for(numbers: Sequence[float]) -> list[str]:
    """Return numbers with the fewest digits, and at least three, that tell them apart."""
    for digits in range(3, 18):
        labels = [_label(number, digits) for number in numbers]
        if len(set(labels)) >= len(set(numbers)):
            break
    return labels


def _label(number: float, digits: int) -> str:
    if 1000 <= abs(number) < 1e7:
        digits = max(digits, len(f"{abs(number):.0f}"))
    return f"{number + 0:.{digits}g}"


class Tick(NamedTuple):
    at: float  # In percent of the axis.
    label: str


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    is_log: bool = False

    @classmethod
    def around(cls, numbers: Array, *, may_be_log: bool = False) -> "Axis":
        finite = numbers[np.isfinite(numbers)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
        return cls(low, high, may_be_log and 0 < 1000 * low < high)

    def percent(self, numbers: Array) -> Array:
        if self.is_log:
            return 100 * shares(np.log10(numbers), math.log10(self.low), math.log10(self.high))
        return 100 * shares(numbers, self.low, self.high)

    def ticks(self, most: int) -> list[Tick]:
        numbers = self._round_numbers(most) or sorted({self.low, self.high})
        return list(map(Tick, self.percent(np.array(numbers)).round(1).tolist(), labels_for(numbers)))

    def _round_numbers(self, most: int) -> list[float]:
        """Return up to about `most` round numbers on the axis, or none if it is too narrow or too wide for that."""
        if self.is_log:
            first, last = math.ceil(math.log10(self.low)), math.floor(math.log10(self.high))
            return [10.0**power for power in range(first, last + 1, (last - first) // most + 1)]
        least = (self.high - self.low) / most
        if not max(sys.float_info.min, 1e-14 * abs(self.high)) < least < 1e300:
            return []
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least)
        found = [step * times for times in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        return found if len(found) > 1 else []
