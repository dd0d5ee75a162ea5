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
    return leaf.difference.passed, _way_of(leaf)


def _way_of(leaf: Explained) -> Hashable:
    if found := leaf.diagnosis:
        amount = {"scaled": found.amount - 1, "noise": 0}.get(found.kind, found.amount)
        return found.kind, f"{amount.real:.2g}", found.precision
    match difference := leaf.difference:
        case ArrayDifference():
            return "moved in most elements" if 2 * leaf.measured.differing > leaf.measured.total else "moved in a few"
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


def too_many_to_examine(leaves: Sequence[T]) -> Sequence[T]:
    """Return the middle of very many leaves.

    Examining a leaf takes time, and a cause lies where a change begins or, in gradients, where it ends.
    """
    return leaves[_AT_EACH_END:-_AT_EACH_END]
