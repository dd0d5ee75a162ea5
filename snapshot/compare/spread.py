"""Find how a change is spread over the leaves of a value: where it began, which are alike, and which are spared."""

import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from snapshot.compare.differences import ArrayDifference, StructureDifference
from snapshot.compare.explain import Explained
from snapshot.values.dtypes import FLOATS
from snapshot.values.steps import is_trace
from snapshot.values.tree import Node, Value, in_own_order, nodes_of

State = Literal["changed", "within tolerance", "unchanged"]

_DIAGNOSED_AT_EACH_END = 128
# Any other container, such as a quantity or a generation, is one leaf to its user.
_COLLECTIONS = ("mapping", "ordered", "sequence", "record", "table", "dataset")
_UP_TO_A_NUMBER = re.compile(r".*?(?<![A-Za-z0-9])\d+(?![A-Za-z0-9])\]?")


class LayerRun(NamedTuple):
    """Neighbouring layers that are in one state."""

    state: State
    layers: tuple[str, ...]


def origin_of(golden: Value, differences: Sequence[Explained]) -> Explained:
    """Return the difference where the change began, given all in the value's own order.

    That is the first one outside its tolerance. But a change grows on its way through a model, so in a trace, and
    after floats that are identical, it is the very first.
    """
    first = differences[0]
    if is_trace(golden) or not first.difference.passed:
        return first
    floats = (leaf.path for leaf in in_own_order(golden.leaves) if leaf.kind in FLOATS)
    if next(floats, first.difference.path) != first.difference.path:
        return first
    return next((one for one in differences if not one.difference.passed), first)


def likenesses(differences: Sequence[Explained]) -> Iterator[Hashable]:
    """Yield for each difference what it shares with those that are alike.

    A diagnosis takes time. So of very many, only the first and the last get one: a cause lies where a change begins
    or, in gradients, where it ends. The others yield None.
    """
    for position, one in enumerate(differences):
        is_near_an_end = min(position, len(differences) - 1 - position) < _DIAGNOSED_AT_EACH_END
        yield likeness(one) if is_near_an_end or not one.is_array else None


def likeness(shown: Explained) -> Hashable:
    difference = shown.difference
    if isinstance(difference, StructureDifference):
        golden, actual = difference.golden, difference.actual
        return (golden.kind, actual.kind, golden.shape == actual.shape) if golden and actual else bool(golden)
    if isinstance(difference, ArrayDifference) and shown.has_clue and (found := shown.diagnosis):
        amount = found.amount - 1 if found.kind == "scaled" else found.amount
        return difference.passed, found.kind, f"{amount.real:.2g}", found.precision
    return difference.passed, type(difference).__name__


def states_of(golden: Value, actual: Value, differences: Sequence[Explained]) -> dict[str, State]:
    """Return the state of the golden's leaves, in its own order. Those that were not compared are left out."""
    passed = {one.difference.path: one.difference.passed for one in differences}
    contents = {leaf.path: leaf.content for leaf in actual.leaves}
    states: dict[str, State] = {}
    for node in _members(nodes_of(golden.leaves)[golden.leaves[0].path]):
        leaves = [one.leaf for one in node.walk()]
        if verdicts := [passed[leaf.path] for leaf in leaves if leaf.path in passed]:
            states[node.leaf.path] = "within tolerance" if all(verdicts) else "changed"
        elif all(contents.get(leaf.path) == leaf.content for leaf in leaves):
            states[node.leaf.path] = "unchanged"
    return states


def _members(node: Node) -> Iterator[Node]:
    if node.leaf.kind not in _COLLECTIONS:
        yield node
        return
    for item in node.items():
        yield from _members(item)


def runs_of(states: dict[str, State]) -> list[LayerRun]:
    """Return the runs of layers. A layer is in the worst state of its leaves."""
    layers: list[tuple[str, State]] = []
    for layer, paths in groupby(states, key=_layer_of):
        found = {states[path] for path in paths}
        worst: State = (
            "changed" if "changed" in found else "unchanged" if found == {"unchanged"} else "within tolerance"
        )
        layers.append((layer, worst))
    return [
        LayerRun(state, tuple(name for name, _ in run)) for state, run in groupby(layers, key=lambda layer: layer[1])
    ]


def _layer_of(path: str) -> str:
    """Return a path up to its first number, so that ["h.7.mlp.bias"] lies in h.7."""
    dotted = re.sub(r'\["([\w./]+)"\]', r".\1", path).removeprefix(".")
    found = _UP_TO_A_NUMBER.match(dotted)
    return found[0] if found and '"' not in found[0] else dotted
