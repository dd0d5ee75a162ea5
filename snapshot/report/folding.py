"""Give each of many differences one line, and fold those that are alike when the lines are too many."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from snapshot.compare.explain import Explained
from snapshot.compare.spread import likenesses
from snapshot.report.diagnosis import diagnosis_text
from snapshot.report.leaves import leaf_line
from snapshot.text import first_few

_ROOM = 8  # In lines.


class Named(NamedTuple):
    name: str
    shown: Explained
    words: str = ""  # What to say in place of the leaf's own line.
    size: int = 1  # How many leaves or steps it stands for.


class Folded:
    """The lines of some leaves or steps. Failures come before what passes, and a clue before mere noise."""

    def __init__(self, items: Sequence[Named], *, is_verbose: bool) -> None:
        self._is_verbose = is_verbose
        self._undiagnosed: list[Named] = []
        self._groups = [[item] for item in items]
        if len(items) > _ROOM and not is_verbose:
            alike: dict[Hashable, list[Named]] = {}
            for item, likeness in zip(items, likenesses([item.shown for item in items]), strict=True):
                alike.setdefault(likeness, []).append(item)
            self._undiagnosed = alike.pop(None, [])
            self._groups = sorted(alike.values(), key=_rank)

    @property
    def has_clue(self) -> bool:
        return any(first.shown.has_clue and not first.shown.difference.passed for first, *_ in self._groups)

    def lines(self, nouns: tuple[str, str], prefix: str = "", known_source: str = "") -> Iterator[str]:
        """`nouns` are a singular and its plural. `known_source` is the source of a tolerance that was shown above."""
        room = len(self._groups) if self._is_verbose else _ROOM
        for group in self._groups[:room]:
            yield prefix + _group_line(group, nouns[1], known_source)
        if left := [item for group in (*self._groups[room:], self._undiagnosed) for item in group]:
            count = sum(item.size for item in left)
            yield f"and {count:,} more {nouns[count > 1]}: {first_few([item.name for item in left], 3)}"


def _rank(group: list[Named]) -> tuple[bool, bool, int]:
    shown = group[0].shown
    return shown.difference.passed, shown.is_array and not shown.has_clue, -len(group)


def _group_line(group: list[Named], plural: str, known_source: str) -> str:
    first, last = group[0], group[-1]
    if len(group) == 1:
        return f"{first.name}: {first.words or leaf_line(first.shown, known_source)}"
    names = f"{sum(item.size for item in group):,} {plural}, from {first.name} to {last.name}"
    if first.words or not first.shown.is_array:
        return f"{names}, of which the first: {first.words or leaf_line(first.shown)}"
    largest = max(group, key=lambda item: item.shown.measured.max_error or 0)
    line = f"{names}: {'within' if first.shown.difference.passed else 'outside'} tolerance"
    if error := largest.shown.measured.max_error:
        line += f", by up to {error:.3g}" + ("" if first.shown.has_clue else f" in {largest.name}")
    if first.shown.has_clue and first.shown.diagnosis:
        texts = {item.shown.diagnosis and diagnosis_text(item.shown.diagnosis) for item in group}
        line += f"; {'each' if len(texts) == 1 else 'the first'} looks like: {diagnosis_text(first.shown.diagnosis)}"
    return line
