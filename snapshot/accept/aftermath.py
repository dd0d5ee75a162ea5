"""Find what a golden's change leaves behind: other hardware's goldens, and its own calibration."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from snapshot.compare.arrays import deviation
from snapshot.compare.differences import ArrayDifference
from snapshot.compare.verdict import Verdict, compare
from snapshot.errors import StoreError
from snapshot.project.project import Project
from snapshot.store.model import Golden, Key, Place, Recorded
from snapshot.store.pending import Pending
from snapshot.store.tolerances import read_tolerances, tolerances_path
from snapshot.values.dtypes import FLOATS


class Aftermath(NamedTuple):
    stale: set[tuple[Place, Key]]
    uncalibrated: list[Pending]


def aftermath(project: Project, place: Place, values: Sequence[Pending]) -> Aftermath:
    """Return what accepting these values leaves behind. Their store must still be the old one."""
    found, lookup = Aftermath(set(), []), project.lookup
    measured = _measured_leaves(project, place.file) if values else {}
    for value in values:
        key = value.golden.key
        with suppress(StoreError):  # A damaged golden must not keep its replacement out.
            others = [Place(place.file, one) for one in lookup.owners(place.file, key) if one != place.hardware]
            if not (others or key in measured) or not (old := lookup.recorded(place, key)):
                continue
            if _calibrated_paths(old.golden, measured) - _calibrated_paths(value.golden, measured):
                found.uncalibrated.append(value)
            goldens = (golden for other in others if (golden := lookup.recorded(other, key)))
            found.stale.update(
                (one.place, key) for one in left_behind(project, old, value.recorded, goldens, value.node)
            )
    return found


def left_behind(
    project: Project, old: Recorded, new: Recorded, others: Iterable[Recorded], node: str | None = None
) -> list[Recorded]:
    """Return those of other hardware's goldens that have not followed the change from `old`, own or borrowed, to `new`.

    One has followed if `new` passes against it. Hardware often differs by more than its tolerance, so one that is less
    than half as far from `new` as from `old` has followed too.
    """

    def verdict(golden: Recorded, value: Recorded) -> Verdict:
        return compare(golden.golden.value, value.golden.value, project.recorded_policy(new, golden, node))

    def has_followed(other: Recorded) -> bool:
        if other.golden.value.digest == old.golden.value.digest:
            return False
        with suppress(StoreError):
            to_new = verdict(other, new)
            return to_new.passed or _distance(to_new) < _distance(verdict(other, old)) / 2
        return False

    behind = [other for other in others if not has_followed(other)]
    with suppress(StoreError):
        if behind and verdict(old, new).passed:
            return []
    return behind


def _distance(verdict: Verdict) -> float:
    """Return the largest error as a share of its element's size. Any failure other than of floats is infinite."""
    found = [
        deviation(one.golden, one.actual) if isinstance(one, ArrayDifference) and one.golden.kind in FLOATS else None
        for one in verdict.failures
    ]
    return max((one.largest if one else math.inf for one in found), default=0.0)


def _measured_leaves(project: Project, file: str) -> dict[Key, set[tuple[str, str]]]:
    """Return the path and the digest of each array that has calibrated bounds."""
    goldens, measured = project.config.goldens, defaultdict(set)
    with suppress(StoreError):
        for entry in read_tolerances(goldens, tolerances_path(goldens, file)):
            measured[entry.key].add((entry.path, entry.digest))
    return measured


def _calibrated_paths(golden: Golden, measured: dict[Key, set[tuple[str, str]]]) -> set[str]:
    return {leaf.path for leaf in golden.value.leaves if (leaf.path, leaf.digest) in measured.get(golden.key, ())}
