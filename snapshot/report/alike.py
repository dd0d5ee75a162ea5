"""Say which differences are alike, and group them. Leaves, steps, checks and goldens are all grouped by this."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from snapshot.compare.differences import ArrayDifference, Divergence, StructureDifference, TextDifference
from snapshot.compare.explain import Explained
from snapshot.text import shared_start

T = TypeVar("T")

_AT_EACH_END = 128


def likeness(leaf: Explained) -> Hashable:
    """Return what two leaves share if they changed in the same way. Their names, dtypes and sizes may differ."""
    difference = leaf.difference
    if difference.passed:
        return "passed", leaf.is_array
    if clue := leaf.clue:
        amount = clue.amount - 1 if clue.kind == "scaled" else clue.amount
        return clue.kind, f"{amount.real:.2g}", clue.precision
    match difference:
        case ArrayDifference():
            return "moved"
        case TextDifference():
            return _first_words(difference.golden, difference.actual)
        case Divergence():
            return "tie" if leaf.is_near_tie else _first_words(difference.golden_text, difference.actual_text)
        case StructureDifference(golden=golden, actual=actual):
            if golden and actual:
                return golden.kind == actual.kind, golden.shape == actual.shape
            return "gone" if golden else "new"


def _first_words(golden: str, actual: str) -> Hashable:
    """Return the rest of the word at which each text leaves the other."""
    shared = len(shared_start(golden, actual))
    return tuple(tuple(text[shared : shared + 40].split()[:1]) for text in (golden, actual))


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Gather the items that have equal keys. The groups, and the items in each, keep the order in which they come."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def ends_and_middle(leaves: Sequence[T]) -> tuple[list[T], list[T]]:
    """Split a value's leaves into those that are worth examining, and the rest.

    Examining a leaf takes time. So of very many, only the first and the last are examined: a cause lies where a
    change begins or, in gradients, where it ends.
    """
    first, rest = leaves[:_AT_EACH_END], leaves[_AT_EACH_END:]
    return [*first, *rest[-_AT_EACH_END:]], list(rest[:-_AT_EACH_END])
