"""Compare two trees of leaves: structure first, then each leaf."""

from collections.abc import Iterator
from dataclasses import replace

from snapshot.compare.differences import (
    ArrayDifference,
    Difference,
    StructureDifference,
    TextDifference,
    array_difference,
)
from snapshot.compare.generations import generation_differences
from snapshot.compare.rounding import rounding_of
from snapshot.compare.tolerance import Policy, Tolerance
from snapshot.values.dtypes import FLOATS, INTEGERS
from snapshot.values.tree import Leaf, Value, is_inside


def tree_differences(golden: Value, actual: Value, policy: Policy) -> list[Difference]:
    """Return one difference for each leaf that is not bit-identical, whether it passes or not."""
    g, a = golden.leaves[0], actual.leaves[0]
    if g.kind in FLOATS and _same_form(g, a):  # The usual case is a single array, which needs no walk.
        return [] if g.digest == a.digest else [_leaf_difference(g, a, policy, beside_floats=True)]
    return list(_differences(golden, actual, policy))


def _differences(golden: Value, actual: Value, policy: Policy) -> Iterator[Difference]:
    goldens = {leaf.path: leaf for leaf in golden.leaves}
    actuals = {leaf.path: leaf for leaf in actual.leaves}
    beside_floats = any(leaf.kind in FLOATS for leaf in golden.leaves)
    reported: list[str] = []  # The subtrees whose root has been reported.
    skipping: str | None = None
    for g in golden.leaves:
        if skipping is not None and is_inside(g.path, skipping):
            continue
        a = actuals.get(g.path)
        if a is None or not _same_form(g, a):
            tolerance = _tolerance(g, policy, beside_floats) if a and a.kind == g.kind else None
            yield StructureDifference(g.path, g, a, tolerance=tolerance)
            if a is not None and g.kind == a.kind == "sequence":
                continue  # The items that both sides have are still worth comparing.
        elif g.kind == "generation":
            yield from generation_differences(g, goldens, actuals, policy)
        else:
            if g.digest != a.digest:
                yield _leaf_difference(g, a, policy, beside_floats)
            continue
        skipping = g.path
        reported.append(g.path)
    yield from _added(actual, goldens, set(reported))


def _same_form(golden: Leaf, actual: Leaf) -> bool:
    # A change in a mapping's length is reported as added and removed keys instead.
    return golden.kind == actual.kind and (golden.shape == actual.shape or golden.kind == "mapping")


def _added(actual: Value, goldens: dict[str, Leaf], reported: set[str]) -> Iterator[Difference]:
    skipping: str | None = None
    for a in actual.leaves:
        if skipping is not None and is_inside(a.path, skipping):
            continue
        if a.path not in goldens:
            yield StructureDifference(a.path, None, a)
        if a.path not in goldens or a.path in reported:
            skipping = a.path


def _leaf_difference(golden: Leaf, actual: Leaf, policy: Policy, beside_floats: bool) -> Difference:
    if golden.kind in ("text", "bytes"):
        return TextDifference(golden.path, golden.text(), actual.text(), of_bytes=golden.kind == "bytes")
    difference = array_difference(golden, actual, _tolerance(golden, policy, beside_floats), beside_floats)
    if difference.passed or not (precise := policy.precise_golden(golden, difference.tolerance)):
        return difference
    if rounding := rounding_of(golden, actual, precise, policy.dtype_of(golden)):
        return replace(difference, passed=rounding.passed, rounding=rounding, needs_other_setup=rounding.passed)
    return difference


def _tolerance(golden: Leaf, policy: Policy, beside_floats: bool) -> Tolerance:
    if golden.kind in FLOATS:
        return policy.for_floats(golden)
    if golden.kind in INTEGERS or golden.kind == "bigint":
        return policy.for_integers(golden, beside_floats=beside_floats)
    return Tolerance("only numbers have a tolerance")


def limit_total_outliers(differences: list[Difference]) -> tuple[Difference, ...]:
    """Apply a count of outliers to the whole value, not to each leaf.

    Otherwise outliers=1 would pass any mapping of scalars.
    """

    def counted(difference: Difference) -> int:
        if isinstance(difference, ArrayDifference) and isinstance(difference.tolerance.outliers, int):
            return difference.outliers
        return 0

    if not (used := sum(map(counted, differences))):
        return tuple(differences)
    return tuple(
        replace(difference, passed=False)
        if isinstance(difference, ArrayDifference) and counted(difference) and used > difference.tolerance.outliers
        else difference
        for difference in differences
    )
