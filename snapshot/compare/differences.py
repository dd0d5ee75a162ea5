"""The ways in which a leaf can differ from its golden."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from snapshot.compare.arrays import Pair
from snapshot.compare.printed import Spot
from snapshot.compare.tolerance import Tolerance
from snapshot.values.describe import Labels
from snapshot.values.steps import Step
from snapshot.values.tree import Leaf

# The float32 golden of the same check is nearly exact. Other kernels round differently, but no worse, so their result
# lies about as far from it as the half-precision golden does. A bug adds to that distance.
LARGEST_MARGIN, RMS_MARGIN = 2.0, 1.3


class Rounding(NamedTuple):
    """How far the actual lies from the float32 golden, in multiples of how far the golden does."""

    largest: float
    rms: float

    @property
    def passed(self) -> bool:
        return self.largest <= LARGEST_MARGIN and self.rms <= RMS_MARGIN


@dataclass(frozen=True)
class StructureDifference:
    """A leaf whose kind, dtype, shape or length has changed. A side that lacks the leaf is None."""

    path: str
    golden: Leaf | None
    actual: Leaf | None
    passed: bool = False
    tolerance: Tolerance | None = None  # The tolerance that would apply, if only the shape differs.
    after: Step | None = None  # Set for a step of a trace that ran late: the step that it should have preceded.
    forms: tuple[str, str] | None = None  # The golden and the actual in words, with what their parts say.
    order: tuple[tuple[str, ...], tuple[str, ...]] | None = None  # Set if only the order of its keys has changed.
    # What the actual has and the golden lacks, if that is only labels: a unit, a class or the names of fields.
    gained: tuple[str, ...] = ()
    hides_numbers: bool = True  # Whether there are numbers here that could not be compared.


@dataclass(frozen=True)
class TextDifference:
    """A change in a text or in bytes. Bytes are decoded to one character each."""

    path: str
    golden: str
    actual: str
    passed: bool = False
    of_bytes: bool = False


class Line(NamedTuple):
    is_actual: bool
    number: int  # From 1.
    text: str


@dataclass(frozen=True)
class LinesDifference(TextDifference):
    """The lines of a text that have other words or no partner. `golden` and `actual` hold only the first of these."""

    lines: tuple[Line, ...] = ()
    counts: tuple[int, int] = (0, 0)  # How many lines each side has, without those that are ignored.
    spot: Spot | None = None  # Where the first two lines differ, if they belong together.
    is_all_ignored: bool = False


class Motion(NamedTuple):
    """What is wrong with the way that an array of a trace moves from call to call."""

    name: str  # The name of its step.
    calls: int  # How many calls show it together.
    share: float | None = None  # How far it moves, as a share of how far its golden does.
    is_partial: bool = False  # Whether that is true of only one element.
    mean: float = 0.0  # Without a share: the RMS of each element's mean error over the calls.
    factor: float = 0.0  # Or how far a factor that all elements share in all calls is from 1.
    allowed: float = 0.0


class Inside(NamedTuple):
    """What the samples say about a step that fails."""

    departing: str  # The first module inside it whose sample departs, if one does.
    matching: str  # The last one before that whose sample matches, if there is one.


class Ties(NamedTuple):
    """In how many rows a router chose otherwise than its golden."""

    rows: int
    differing: int
    clear: int  # Those that were no near tie.


SketchCause = Literal["sums", "rms", "small", "not finite", "scale", "unequal"]


class Sketched(NamedTuple):
    """What two sketches show beyond their samples. The errors are estimates."""

    golden: Leaf  # The outline of the array.
    actual: Leaf
    ratio: float  # The largest figure as a multiple of its bound. It passes up to 1.
    cause: SketchCause  # What that figure is of.
    rms: float = 0.0  # As a share of |golden| + scale.
    error: float = 0.0  # The absolute error of the elements that stand out from the noise of the others.
    share: float = 0.0  # What each element would have to be allowed, as a share of |golden| + scale.
    most_rms: float = math.inf  # How large the absolute RMS error may be.
    place: str = ""  # Such as "at [3, 7]" or "in row 3", if that is known.


@dataclass(frozen=True)
class ArrayDifference:
    path: str
    golden: Leaf
    actual: Leaf
    tolerance: Tolerance
    passed: bool
    outliers: int = 0  # The number of outliers that it needed to pass.
    beside_floats: bool = False  # The value also holds floats, which limits the options that can loosen its integers.
    needs_other_setup: bool = False  # It passes, but would not on the setup that recorded the golden.
    rounding: Rounding | None = None  # Set if it is outside `tolerance`, and a float32 golden has decided.
    labels: tuple[Labels, Labels] | None = field(default=None, compare=False)  # The golden's and the actual's.
    motion: Motion | None = None  # Set if a step of a trace fails on that.
    is_in_text: bool = False  # Its arrays are the numbers in the text at its path, and no leaves of the value.
    ties: Ties | None = None  # Set for the indices that a router chose.
    stands_for_calls: bool = False  # It passes, but will be the one to fail if its step's calls do so together.
    inside: Inside | None = None  # Set for a step's failure, if both sides have samples of it.
    unmasked: Leaf | None = None  # The whole golden, if `where` has blanked out a part of both sides.
    sketch: Sketched | None = None  # Set if `golden` and `actual` are only the samples of sketches.

    @cached_property
    def pair(self) -> Pair:
        return Pair(self.golden, self.actual, self.tolerance)


@dataclass(frozen=True)
class Choice:
    """One side of a generation at the step where it diverges."""

    token: int | None  # None if this side has ended.
    # How far the other side's token is below this side's best. None if it is not in this side's top list.
    margin: float | None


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
    near_tie: float | None  # The margin that was allowed.
    passed: bool
    moved_before: bool = False  # The log-probabilities of the shared tokens fail too.


Difference: TypeAlias = StructureDifference | TextDifference | ArrayDifference | Divergence
