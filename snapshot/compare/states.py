"""Judge the weights and the optimizer's state that `tap_state` took.

Each call starts from the golden of the call before, so its noise is that of one gradient. That is a share of the
update, whatever the size of the weights. The default of an ordinary step would be too tight for a bias that began at
zero, and under autocast too wide to see the update at all.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import numpy as np

from snapshot.compare.arrays import Pair, dot
from snapshot.compare.defaults import is_narrow, noise_unit, step_default
from snapshot.compare.differences import ArrayDifference, Difference, Motion
from snapshot.compare.tolerance import ANY_ERROR, Tolerance
from snapshot.compare.witnesses import SWAMPED
from snapshot.values.dtypes import FLOATS
from snapshot.values.paths import key_text
from snapshot.values.steps import OPTIMIZER, WEIGHTS, StepValue, split_step
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf, nodes_of

# Noise flips a share eps of the units that have a kink, such as ReLU, and so moves a gradient by about the root of eps.
_ROOTS, _WIDEST = 4.0, 0.2
# In float32 few calls have such a flip, but in a small model it weighs more. So many calls may be off by so much.
_RARE_CALLS, _RARE_SHARE = 0.25, 1 / 32
_OWN_ROUNDING = 4.0  # In units of noise.
_STEADY = 1 / 8  # A running mean takes in the noise of about this share of its size, even while it stands still.
_FEWEST_CALLS, _SURE = 8, 8.0  # A factor counts if so many calls show it, by so many standard errors.


class Neighbour(NamedTuple):
    """A golden array in the call before. The first call has only the next one to show how far it moves."""

    leaf: Leaf
    is_first: bool
    calls: int  # How many calls have the array.


class _Factor(NamedTuple):
    """How far the factor that best turns one call's golden weights into the actual ones is from 1."""

    excess: float
    scatter: float  # Its standard error, if the elements' errors are independent.
    allowed: float


class _Unusual(NamedTuple):
    """A call that is off by more than is usual, but no more than a rare one may be."""

    path: str
    usual: Tolerance
    calls: int  # How many calls there are in all.


class _Array(NamedTuple):
    golden: Leaf
    neighbour: Neighbour | None
    parameter: str  # Empty for a buffer.
    slot: str  # The optimizer's name for it, such as exp_avg. Empty for a weight and a buffer.
    size: float  # The RMS that its noise is a share of.
    reach: float  # The largest move of one element.

    @property
    def is_weight(self) -> bool:
        return bool(self.parameter and not self.slot)


class States:
    """The states of one trace. Call `judged` for each of them, and at the end `with_all_calls`."""

    def __init__(self, neighbour_of: Callable[[Leaf], Neighbour | None]) -> None:
        self._neighbour_of = neighbour_of
        # These are by the name of a step and the path in it.
        self._factors: dict[tuple[str, str], list[_Factor]] = defaultdict(list)
        self._unusual: dict[tuple[str, str], list[_Unusual]] = defaultdict(list)

    def judged(
        self, golden: StepValue, found: list[Difference], with_motion: Callable[[Difference], Difference]
    ) -> list[Difference]:
        """Judge again the differences that the default of an ordinary step has judged."""
        with np.errstate(all="ignore"):
            arrays = {one.golden.path: one for one in self._arrays(golden)} if found else {}
            sizes: dict[str, list[float]] = defaultdict(list)
            slots: dict[str, list[ArrayDifference]] = defaultdict(list)
            for array in arrays.values():
                sizes[array.slot] += [array.size] if array.size and array.parameter else []
            moved = {one.path: one for one in found if isinstance(one, ArrayDifference) and one.path in arrays}
            for path, one in moved.items():
                slots[arrays[path].parameter] += [one] if arrays[path].slot and not one.sketch else []
            reach = max((array.reach for array in arrays.values() if array.is_weight), default=0.0)
            judged = {}
            for path, one in moved.items():
                if one.tolerance.step and not one.sketch:
                    array = arrays[path]
                    # Without an RMS bound, the calls are judged only by how far they move.
                    moving = with_motion(replace(one, passed=True, tolerance=one.tolerance._replace(rms=None)))
                    assert isinstance(moving, ArrayDifference)
                    typical = median(sizes[array.slot] or [0.0])
                    judged[path] = self._judged(moving, array, typical, reach, slots[array.parameter])
        return [judged.get(one.path) or with_motion(one) for one in found]

    def with_all_calls(self, difference: Difference) -> Difference:
        """Let a difference fail for what only the calls together show."""
        if not (isinstance(difference, ArrayDifference) and difference.stands_for_calls and difference.passed):
            return difference
        series = _series_of(difference.golden)
        unusual, factors = self._unusual[series], self._factors[series]
        if unusual and unusual[0].path == difference.path and len(unusual) > _RARE_CALLS * unusual[0].calls:
            return replace(difference, passed=False, tolerance=unusual[0].usual)
        if len(factors) >= _FEWEST_CALLS:
            excess, scatter, allowed = np.array(factors).T
            noise = max(excess.std(ddof=1), _rms(scatter)) / math.sqrt(len(factors))
            if abs(excess.mean()) > (bound := allowed.mean() + _SURE * noise):
                motion = Motion(series[0], len(factors), factor=excess.mean(), allowed=bound)
                return replace(difference, passed=False, motion=motion)
        return difference

    def _arrays(self, golden: StepValue) -> Iterator[_Array]:
        root = golden.leaves[0].path
        for part in nodes_of(golden.leaves)[root].items():
            for named in part.items():
                name = key_text(named.leaf.path, part.leaf.path)
                is_slot = part.leaf.path == golden.step.path_of(OPTIMIZER)
                parameter = name if is_slot or part.leaf.path == golden.step.path_of(WEIGHTS) else ""
                for leaf in (one.leaf for one in named.walk() if one.leaf.kind in FLOATS and one.leaf.length):
                    slot = leaf.path.removeprefix(named.leaf.path) if is_slot else ""
                    yield self._array(leaf, parameter, slot)

    def _array(self, leaf: Leaf, parameter: str, slot: str) -> _Array:
        neighbour, numbers = self._neighbour_of(leaf), _numbers(leaf)
        motion = numbers - _numbers(neighbour.leaf) if neighbour else np.zeros(1)
        size = _rms(motion)
        if slot and (not neighbour or neighbour.is_first):  # It began at zero.
            size = _rms(numbers)
        elif slot or not parameter:
            size += _STEADY * _rms(numbers)
        return _Array(leaf, neighbour, parameter, slot, size, float(np.abs(motion).max()))

    def _judged(
        self, difference: ArrayDifference, array: _Array, typical: float, reach: float, slots: list[ArrayDifference]
    ) -> ArrayDifference:
        default, leaf, series = difference.tolerance, difference.golden, _series_of(difference.golden)
        golden = _numbers(leaf)
        errors = _numbers(difference.actual) - golden
        rounding = step_default(leaf.kind, leaf.length, is_result=False).rms or 0.0
        if array.neighbour and not array.neighbour.is_first and not is_narrow(leaf.kind):
            rounding = _OWN_ROUNDING * noise_unit(leaf.kind)
        # A gradient that should be zero, like a key bias's, is the noise of the others.
        residue = (step_default(default.precision, leaf.length, is_result=False).rms or 0.0) * typical
        noise = rounding * _rms(golden) + residue + FLOATS[leaf.kind].smallest * FLOATS[leaf.kind].eps
        if default.calibrated and default.calibrated.measured:
            noise += 2 * (default.calibrated.measured.rms or 0.0) * (_rms(golden) + default.scale)
        if array.is_weight:
            # Adam makes a whole step of a gradient that is all noise. Its state shows where, and is judged itself.
            doubt = _relative_errors(leaf, slots)
            noise += _rms(np.minimum(np.abs(errors), 2 * reach * np.minimum(doubt, 1)))
            self._note_factor(series, array, np.where(doubt < SWAMPED, golden, 0), errors, default.precision)
        unit = max(FLOATS[default.precision].eps, noise_unit(default.precision))
        share = min(_ROOTS * math.sqrt(unit), _WIDEST)
        source = f"the default for a state in {default.precision}"
        source += "" if array.neighbour else "; tap it before the first step too, to show how far it moves"
        usual = Tolerance(source, atol=ANY_ERROR, absolute_rms=noise + share * array.size, outliers=default.outliers)
        rare = usual._replace(absolute_rms=noise + max(share, _RARE_SHARE) * array.size)
        difference = replace(difference, tolerance=rare, outliers=0)
        if Pair(leaf, difference.actual, usual).outliers_used() is not None:
            return difference
        if difference.pair.outliers_used() is None:
            return replace(difference, passed=False)
        self._unusual[series].append(_Unusual(leaf.path, usual, array.neighbour.calls if array.neighbour else 1))
        return replace(difference, stands_for_calls=difference.stands_for_calls or len(self._unusual[series]) == 1)

    def _note_factor(self, series: tuple[str, str], array: _Array, golden: Array, errors: Array, dtype: str) -> None:
        """Weight decay is far smaller than the noise of one element, but it leans the same way in all of them."""
        if array.neighbour and (weight := dot(golden, golden)):
            counted = golden != 0
            along = abs(dot(golden - _numbers(array.neighbour.leaf), golden)) / weight
            allowed = _OWN_ROUNDING * noise_unit(array.golden.kind) + FLOATS[dtype].eps * along
            scatter = _rms(errors[counted]) / math.sqrt(weight)
            self._factors[series].append(_Factor(dot(errors, golden) / weight, scatter, allowed))


def _relative_errors(weights: Leaf, slots: list[ArrayDifference]) -> Array:
    """Return for each weight the largest error of its optimizer's state, as a share of that state."""
    found = np.zeros(weights.length)
    for slot in slots:
        if slot.golden.shape == weights.shape:
            golden = _numbers(slot.golden)
            found = np.fmax(found, np.abs(_numbers(slot.actual) - golden) / np.abs(golden))
    return found


def _series_of(leaf: Leaf) -> tuple[str, str]:
    step, inner = split_step(leaf.path)
    assert step
    return step.series, inner


def _numbers(leaf: Leaf) -> Array:
    """What is not finite is judged element by element, and counts as zero here."""
    numbers = leaf.numbers_at(0, leaf.length)
    return np.where(np.isfinite(numbers), numbers, 0).astype(np.promote_types(numbers.dtype, np.float64))


def _rms(numbers: Array) -> float:
    return math.sqrt(dot(numbers, numbers) / numbers.size)
