"""Say which differences are alike, and group them. Leaves, steps, checks and goldens are all grouped by this."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeVar

from snapshot.compare.diagnosis import Diagnosis
from snapshot.compare.differences import ArrayDifference, Divergence, StructureDifference, TextDifference
from snapshot.compare.explain import Explained
from snapshot.text import shared_start
from snapshot.values.dtypes import INTEGERS
from snapshot.values.statistics import statistics_of

T = TypeVar("T")

_AT_EACH_END, _ELEMENTS_AT_EACH_END = 128, 1 << 22
_GAP = 10  # Changes are not alike if one is this many times as large as the other, and none lies between them.
_FEW = 1 / 5  # Changes that go the other way stand apart if they are at most this share of their group.


class Likeness(NamedTuple):
    """How something changed. `alike` says what makes two of these alike."""

    way: Hashable  # What the change looks like, whatever its size.
    amounts: tuple[float | None, ...] = ()  # Such as its factor. One cause often gives all its cases the same.
    size: float = math.inf  # It is infinite for a change that has none.
    diagnosis: Diagnosis | None = None

    @property
    def key(self) -> Hashable:
        """Changes that share this are always alike."""
        return self.way, self.amounts, self.size


def likeness(leaf: Explained) -> Likeness:
    """Return how a leaf changed. Its name, dtype and shape play no part."""
    found = leaf.diagnosis
    amount = rounded_amount(found) if found and found.kind in ("scaled", "offset") else None
    size = math.inf if leaf.difference.passed else abs(amount or 0) or _relative_error(leaf) or math.inf
    return Likeness((leaf.difference.passed, _way_of(leaf)), (amount or _count_moved(leaf),), _rounded(size), found)


def _count_moved(leaf: Explained) -> int | None:
    """Return by how much a single integer has changed."""
    golden = leaf.difference.golden if isinstance(leaf.difference, ArrayDifference) else None
    worst = leaf.measured.worst if golden and golden.length == 1 and golden.kind in INTEGERS else ()
    return int(worst[0].actual) - int(worst[0].golden) if worst else None


def _relative_error(leaf: Explained) -> float | None:
    """Return the largest error as a share of the typical size of the golden's numbers."""
    statistics = statistics_of(leaf.difference.golden) if isinstance(leaf.difference, ArrayDifference) else None
    return (leaf.measured.max_error or 0) / statistics.scale if statistics and statistics.scale else None


def rounded_amount(diagnosis: Diagnosis) -> float:
    """Return an offset, or how far a factor is from 1, to the digits that noise leaves alone."""
    return _rounded(diagnosis.amount.real - (diagnosis.kind == "scaled"))


def _rounded(number: float) -> float:
    return float(f"{number:.2g}")


def _way_of(leaf: Explained) -> Hashable:
    if found := leaf.diagnosis:
        direction = found.amount if found.kind == "shifted" else None
        return found.kind, direction, found.precision, found.region and tuple(found.region.spans)
    match difference := leaf.difference:
        case ArrayDifference():
            return "moved in most elements" if 2 * leaf.measured.differing > leaf.measured.total else "moved in a few"
        case TextDifference():
            return _first_words(difference.golden, difference.actual)
        case Divergence():
            return "tie" if leaf.is_near_tie else _first_words(difference.golden_text, difference.actual_text)
        case StructureDifference(golden=golden, actual=actual):
            if golden and actual:
                return golden.kind == actual.kind, golden.shape == actual.shape, difference.gained
            return "gone" if golden else "new"


def _first_words(golden: str, actual: str) -> Hashable:
    """Return the rest of the word at which each text leaves the other."""
    shared = len(shared_start(golden, actual))
    return tuple(tuple(text[shared : shared + 40].split()[:1]) for text in (golden, actual))


def alike(items: Sequence[T], likeness_of: Callable[[T], Likeness]) -> list[list[T]]:
    """Gather the items that changed in one way, whatever their size, but let no second cause hide among them.

    So if most have the very same amount, the others stand apart. So do a few that go the other way, and those that
    are far smaller than the rest. The groups, and the items in each, keep the order in which they come.
    """
    found = list(map(likeness_of, items))

    def split(group: list[int]) -> list[list[int]]:
        for amounts in zip(*(found[at].amounts for at in group), strict=True):
            directions = [amount and math.copysign(1, amount) for amount in amounts]
            for traits, least in ((amounts, len(group) // 2 + 1), (directions, len(group) * (1 - _FEW))):
                ((usual, count),) = Counter(traits).most_common(1)
                if least <= count < len(group):
                    most = {at for at, trait in zip(group, traits, strict=True) if trait == usual}
                    return split(sorted(most)) + split([at for at in group if at not in most])
        parts: list[list[int]] = []
        for at in sorted(group, key=lambda at: found[at].size):
            if not parts or found[at].size > _GAP * found[parts[-1][-1]].size:
                parts.append([])
            parts[-1].append(at)
        return parts

    groups = [part for group in grouped(range(len(items)), lambda at: found[at].way) for part in split(group)]
    return [[items[at] for at in group] for group in sorted(map(sorted, groups))]


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Gather the items that have equal keys. The groups, and the items in each, keep the order in which they come."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def too_many_to_examine(leaves: Iterable[Explained]) -> set[Explained]:
    """Return the middle of very many or very large arrays, among those that fail and among those that pass.

    Examining a leaf takes time, and a cause lies where a change begins or, in gradients, where it ends. The largest
    change is examined wherever it lies.
    """
    left_out: set[Explained] = set()
    for arrays in grouped((one for one in leaves if one.is_array), lambda one: one.difference.passed):
        lengths = [one.difference.golden.length for one in arrays if isinstance(one.difference, ArrayDifference)]
        if middle := arrays[_affordable(lengths) : -_affordable(lengths[::-1])]:
            left_out |= set(middle) - {max(middle, key=lambda one: one.rough_size[0])}
    return left_out


def _affordable(lengths: Sequence[int]) -> int:
    return max(1, bisect(list(accumulate(lengths[:_AT_EACH_END])), _ELEMENTS_AT_EACH_END))
