"""Say which rows or items a table or a set has gained and lost. Its length alone tells a reader little."""

from snapshot.text import quoted
from snapshot.values.cells import cells_of, row_labels
from snapshot.values.labels import full_form_of
from snapshot.values.nodes import Node

_MOST = 10_000  # Members are named one at a time, so a longer value goes without.
_SHOWN = 3
_WIDTH = 40


def forms_of(golden: Node, actual: Node) -> tuple[str, str]:
    """Describe two values of different form, each with the members that only it has."""
    was, now = (_members(golden), _members(actual)) if golden.leaf.kind == actual.leaf.kind else (None, None)
    if was is None or now is None:
        return full_form_of(golden), full_form_of(actual)
    return full_form_of(golden) + _only(was, set(now)), full_form_of(actual) + _only(now, set(was))


def _only(members: list[str], others: set[str]) -> str:
    if not (own := [one for one in members if one not in others]):
        return ""
    more = f" and {len(own) - _SHOWN:,} more" if len(own) > _SHOWN else ""
    return f" (only it has {', '.join(own[:_SHOWN])}{more})"


def _members(node: Node) -> list[str] | None:
    if len(node.leaf.shape) < 1 or (count := node.leaf.shape[0]) > _MOST:
        return None
    if levels := row_labels(node):
        return ["row " + " ".join(cells(row) for _, cells in levels) for row in range(count)]
    if node.leaf.kind != "set" or not (data := node.part("data")) or data.leaf.shape != (count,):
        return None
    if cells := cells_of(data):
        return list(map(cells, range(count)))
    items = [one.leaf for one in data.items()]
    return [quoted(one.text(), _WIDTH) for one in items] if all(one.kind == "text" for one in items) else None
