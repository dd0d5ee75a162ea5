"""Tell a gradient that should be zero, such as a key bias's, which holds nothing but rounding noise.

It is a sum that cancels, and its terms are gone. But the gradient of the weights beside it sums the same terms, and so
shows how large that noise is.
"""

import math
from collections import defaultdict
from functools import cached_property

import numpy as np

from snapshot.compare.arrays import dot
from snapshot.compare.defaults import is_narrow, noise_unit
from snapshot.compare.differences import ArrayDifference
from snapshot.compare.leaves import array_difference
from snapshot.compare.tolerance import ANY_ERROR, Tolerance
from snapshot.values.dtypes import FLOATS
from snapshot.values.sketches import sketch_at
from snapshot.values.steps import step_of
from snapshot.values.tree import Leaf, Node, Value, nodes_of

_NARROW, _WIDE = 3.0, 4096.0  # How large residue can be beside the weights' gradient, in eps and in units of noise.
_FEWEST, _ALIKE = 16, 1 / 8  # So many elements show a common factor, if they scatter by at most this share of it.


class Residues:
    def __init__(self, golden: Value) -> None:
        self._golden = golden

    def judged_again(self, failure: ArrayDifference, recorded: Leaf) -> ArrayDifference:
        """Give a gradient the room of residue if its golden is no larger. `recorded` is that golden as it is stored."""
        precision = failure.tolerance.precision
        share = _NARROW * FLOATS[precision].eps if is_narrow(precision) else _WIDE * noise_unit(precision)
        weights = [one for one in self._neighbours.get(recorded.path, ()) if _are_weights_of(one.leaf, recorded)]
        numbers = [sketch_at(one).sample if one.leaf.kind == "sketch" else one.leaf for one in weights]
        noise = share * min((_rms(leaf) for leaf in numbers if leaf.kind in FLOATS), default=0.0)
        if not noise or _rms(recorded) > noise or _is_multiple(failure.actual, failure.golden):
            return failure
        source = "the default for a gradient that is only rounding residue"
        tolerance = Tolerance(source, atol=ANY_ERROR, absolute_rms=math.sqrt(2) * noise)
        return array_difference(failure.golden, failure.actual, tolerance, labels=failure.labels)

    @cached_property
    def _neighbours(self) -> dict[str, list[Node]]:
        """By a leaf's path: the gradients of the same module's parameters, or the items of the same container."""
        groups: dict[object, list[Node]] = defaultdict(list)
        for node in nodes_of(self._golden.leaves).values():
            if (step := step_of(node.leaf.path)) and node.leaf.path != step.path:
                groups[node.parent].append(node)
            elif step and step.kind == "parameter":
                groups[step.source.name.rpartition(".")[0], step.call].append(node)
        return {node.leaf.path: group for group in groups.values() for node in group}


def _are_weights_of(weights: Leaf, bias: Leaf) -> bool:
    axes = len(bias.shape)
    return len(weights.shape) > axes > 0 and bias.shape in (weights.shape[:axes], weights.shape[-axes:])


def _is_multiple(actual: Leaf, golden: Leaf) -> bool:
    """Where a layer's inputs are large, a real gradient is as small as residue. But noise never scales or drops one."""
    now, was = (leaf.numbers_at(0, leaf.length) for leaf in (actual, golden))
    with np.errstate(all="ignore"):
        factors = (now / was).real[was != 0]
        if factors.size < _FEWEST:
            return False
        low, factor, high = np.quantile(factors, [0.1, 0.5, 0.9])
    return bool(factor != 1 and high - low <= _ALIKE * min(abs(factor), abs(factor - 1)))


def _rms(leaf: Leaf) -> float:
    wide = (block.astype("D" if block.dtype.kind == "c" else "d") for block in leaf.numbers())
    return math.sqrt(sum(dot(block, block) for block in wide) / max(leaf.length, 1))
