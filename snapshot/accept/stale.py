"""Find the goldens of other hardware that a golden's change leaves behind.

A golden does not remember its code, so new hardware that merely differs from its lender can name that lender too.
"""

import math
from collections.abc import Iterable
from contextlib import suppress

from snapshot.compare.arrays import deviation
from snapshot.compare.differences import ArrayDifference, Difference
from snapshot.compare.measure import measure
from snapshot.compare.verdict import Verdict, compare
from snapshot.errors import StoreError
from snapshot.project.project import Project
from snapshot.store.model import Key, Place, Recorded
from snapshot.store.pending import Pending
from snapshot.values.dtypes import FLOATS


def stale_goldens(project: Project, values: Iterable[Pending]) -> set[tuple[Place, Key]]:
    """Return the goldens of other hardware that accepting these values leaves behind. Ask before they are written."""
    stale: set[tuple[Place, Key]] = set()
    for value in values:
        (file, hardware), key = value.place, value.golden.key
        with suppress(StoreError):  # A damaged golden must not keep its replacement out.
            places = [Place(file, owner) for owner in project.owners(file, key) if owner != hardware]
            if places and (old := project.recorded(value.place, key)):
                others = (golden for place in places if (golden := project.recorded(place, key)))
                stale.update((one.place, key) for one in left_behind(project, old, value.recorded, others, value.node))
    return stale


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
    """Return how far the worst leaf is off, as a share. A difference of structure or of text is infinite.

    For floats, that is the largest error as a share of its element's size. Integers may be ids, whose size means
    nothing, so for them it is the share of the elements that fail.
    """

    def share(difference: Difference) -> float:
        if not isinstance(difference, ArrayDifference):
            return math.inf
        if sketch := difference.sketch:
            return max(sketch.rms, sketch.share) or math.inf
        if difference.golden.kind not in FLOATS:
            return measure(difference.pair).outside / difference.golden.length
        found = deviation(difference.golden, difference.actual)
        return found.largest if found else math.inf

    return max(map(share, verdict.failures), default=0.0)
