"""The ways in which a leaf can differ from its golden."""

from dataclasses import dataclass
from typing import TypeAlias

from snapshot.compare.arrays import outliers_used
from snapshot.compare.tolerance import Tolerance
from snapshot.values.tree import Leaf


@dataclass(frozen=True)
class StructureDifference:
    """Another kind, dtype, shape or length. None is a leaf that one side lacks."""

    path: str
    golden: Leaf | None
    actual: Leaf | None
    passed: bool = False
    tolerance: Tolerance | None = None  # that would hold, of arrays whose shape is all that differs


@dataclass(frozen=True)
class TextDifference:
    """Of a text, or of bytes with one character for each."""

    path: str
    golden: str
    actual: str
    passed: bool = False
    of_bytes: bool = False


@dataclass(frozen=True)
class ArrayDifference:
    path: str
    golden: Leaf
    actual: Leaf
    tolerance: Tolerance
    passed: bool
    outliers: int = 0  # that it took to pass
    beside_floats: bool = False  # the value also holds floats, which limits what can loosen its integers


@dataclass(frozen=True)
class Choice:
    """One side of a generation at the step where it diverges."""

    token: int | None  # None where this side has ended
    margin: float | None  # how far below this side's best the other side's token is; None if not in its list


@dataclass(frozen=True)
class Divergence:
    """A generation whose tokens differ from `step` on."""

    path: str
    golden_text: str
    actual_text: str
    step: int
    golden: Choice
    actual: Choice
    sampled: bool
    is_near_tie: bool
    near_tie: float | None  # the margin that was allowed
    passed: bool
    moved_before: bool = False  # the log-probabilities of the shared tokens fail too


Difference: TypeAlias = StructureDifference | TextDifference | ArrayDifference | Divergence


def array_difference(golden: Leaf, actual: Leaf, tolerance: Tolerance, beside_floats: bool = False) -> ArrayDifference:
    used = outliers_used(golden, actual, tolerance)
    return ArrayDifference(golden.path, golden, actual, tolerance, used is not None, used or 0, beside_floats)
