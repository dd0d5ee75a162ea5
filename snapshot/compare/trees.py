"""Compare two trees of leaves: structure first, then each leaf."""

from collections.abc import Iterator
from dataclasses import replace

from snapshot.compare.alignment import aligned, as_floats, forms_of, lined_up, new_labels
from snapshot.compare.differences import (
    ArrayDifference,
    Difference,
    StructureDifference,
)
from snapshot.compare.generations import generation_differences
from snapshot.compare.leaves import array_difference, leaf_difference, tolerance_of
from snapshot.compare.rows import in_order_of
from snapshot.compare.sketches import sketch_differences
from snapshot.compare.texts import goes_by_pieces, text_differences
from snapshot.compare.tolerance import Policy
from snapshot.values.describe import Labels, column_name
from snapshot.values.dtypes import FLOATS
from snapshot.values.paths import key_text, label_in
from snapshot.values.rows import held_alike
from snapshot.values.tree import Leaf, Node, Value, nodes_of

_KEYED = ("mapping", "ordered", "dataset", "table")  # A change in their length is reported as added and removed keys.


def tree_differences(golden: Value, actual: Value, policy: Policy) -> list[Difference]:
    """Return one difference for each leaf that is not bit-identical, whether it passes or not.

    They come in the actual value's own order.
    """
    golden, actual = held_alike(golden, actual, policy.needs_items)
    golden, actual = as_floats(golden, actual, policy), as_floats(actual, golden, policy)
    actual = in_order_of(golden, actual, policy)
    g, a = golden.leaves[0], actual.leaves[0]
    if g.kind in FLOATS and _same_form(g, a):  # The usual case is a single array, which needs no walk.
        return [] if g.digest == a.digest or policy.ignores(g) else [leaf_difference(g, a, policy, beside_floats=True)]
    beside_floats = any(leaf.kind in FLOATS and not label_in(leaf.path) for leaf in golden.leaves)
    return list(_differences(nodes_of(golden.leaves)[g.path], nodes_of(actual.leaves)[a.path], policy, beside_floats))


def _differences(golden: Node, actual: Node, policy: Policy, beside_floats: bool) -> Iterator[Difference]:
    g, a = golden.leaf, actual.leaf
    if policy.ignores(g):
        return
    if "sketch" in (g.kind, a.kind):
        yield from sketch_differences(golden, actual, policy, beside_floats)
        return
    if not _same_form(g, a) and (gained := new_labels(g, actual)):
        pairs, forms = lined_up(golden, actual), forms_of(golden, actual)
        yield StructureDifference(g.path, g, a, forms=forms, gained=gained, hides_numbers=not pairs)
        for old, new in pairs:
            yield from _differences(Node(old, None), Node(new, None), policy, beside_floats)
        return
    if not _same_form(g, a):
        tolerance = tolerance_of(g, None, policy, beside_floats) if a.kind == g.kind else None
        yield StructureDifference(g.path, g, a, tolerance=tolerance, forms=forms_of(golden, actual))
        if not g.kind == a.kind == "sequence":  # There, the items that both sides have are still worth comparing.
            return
    elif g.kind == "generation":
        goldens, actuals = ({one.leaf.path: one.leaf for one in side.walk()} for side in (golden, actual))
        yield from generation_differences(g, goldens, actuals, policy)
        return
    elif g.kind == "sparse" and (entries := _entries_difference(golden, actual, policy, beside_floats)):
        yield entries
        return
    elif g.digest != a.digest and goes_by_pieces(golden, policy):
        yield from text_differences(golden, actual, policy)
    elif g.digest != a.digest:
        yield leaf_difference(g, a, policy, beside_floats, (Labels(golden), Labels(actual)))
    elif {g.kind, a.kind} & {"ordered", "table"} and (order := _orders(golden, actual, policy)):
        gained = ("the order of its keys",) if g.kind == "mapping" else ()
        yield StructureDifference(g.path, g, a, order=order, gained=gained, hides_numbers=False)
    for path in _merged(golden, actual):
        was, now = golden.children.get(path), actual.children.get(path)
        if was and now:
            yield from _differences(was, now, policy, beside_floats)
        elif (one := was or now) and not _is_left_out(one, policy):
            is_label = bool(label_in(path[len(g.path) :]))
            gained = (key_text(path, g.path),) if is_label and now else ()
            sides = was.leaf if was else None, now.leaf if now else None
            yield StructureDifference(path, *sides, gained=gained, hides_numbers=not label_in(path))


def _is_left_out(node: Node, policy: Policy) -> bool:
    """A value without attributes has no @attrs, so that part is left out if all that it holds is."""
    inside = node.children.values() if node.parent and node is node.parent.part("attrs") else ()
    return policy.ignores(node.leaf) or (bool(inside) and all(policy.ignores(one.leaf) for one in inside))


def _same_form(golden: Leaf, actual: Leaf) -> bool:
    if golden.kind != actual.kind:
        return {golden.kind, actual.kind} == {"mapping", "ordered"}
    if golden.kind == "table":
        return golden.shape[0] == actual.shape[0]
    return golden.shape == actual.shape or golden.kind in _KEYED


def _merged(golden: Node, actual: Node) -> Iterator[str]:
    """Yield the paths of the actual's children. One that is gone follows the one that it followed in the golden."""
    gone: dict[str | None, list[str]] = {}
    before = None
    for path in golden.children:
        if path in actual.children:
            before = path
        else:
            gone.setdefault(before, []).append(path)
    yield from gone.get(None, ())
    for path in actual.children:
        yield from (path, *gone.get(path, ()))


def _orders(golden: Node, actual: Node, policy: Policy) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """Return each side's order of the keys that both have, if it differs."""
    shared = {
        one.leaf.path for one in golden.items() if one.leaf.path in actual.children and not policy.ignores(one.leaf)
    }
    was, now = ([one for one in side.items() if one.leaf.path in shared] for side in (golden, actual))
    if [one.leaf.path for one in was] == [one.leaf.path for one in now]:
        return None
    return tuple(map(column_name, was)), tuple(map(column_name, now))


def _entries_difference(golden: Node, actual: Node, policy: Policy, beside_floats: bool) -> Difference | None:
    """Compare sparse arrays whose entries lie in different places. Return None if their leaves line up as they are."""
    (g_indices, g_data), (a_indices, a_data) = golden.children.values(), actual.children.values()
    g, a = g_data.leaf, a_data.leaf
    if g_indices.leaf.content == a_indices.leaf.content or not (g.is_numeric or g.kind == "bool"):
        return None
    if g.kind != a.kind:
        return StructureDifference(g.path, g, a)
    indices, was, now = aligned(golden, actual)
    labels = Labels(g_data, indices), Labels(a_data, indices)
    return array_difference(was, now, tolerance_of(was, now, policy, beside_floats), beside_floats, labels)


def limit_total_outliers(differences: list[Difference]) -> tuple[Difference, ...]:
    """Apply a count of outliers to the whole value, not to each leaf.

    Otherwise outliers=1 would pass any mapping of scalars.
    """
    if not (used := sum(map(_counted_outliers, differences))):
        return tuple(differences)
    return tuple(
        replace(difference, passed=False)
        if isinstance(difference, ArrayDifference)
        and _counted_outliers(difference)
        and used > difference.tolerance.outliers
        else difference
        for difference in differences
    )


def _counted_outliers(difference: Difference) -> int:
    if isinstance(difference, ArrayDifference) and isinstance(difference.tolerance.outliers, int):
        return difference.outliers
    return 0
