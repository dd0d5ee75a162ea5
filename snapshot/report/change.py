"""Describe how one golden changed and by how much, so that changes can be ranked for review."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass

from snapshot.compare.explain import Explained, explain
from snapshot.compare.suspicious import Suspicion, suspicions
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.report.records import golden_record
from snapshot.report.weight import Kind, Weight, weight_of
from snapshot.store.model import Golden, Key, Place, Recorded
from snapshot.values.describe import form_of

KINDS: tuple[Kind, ...] = ("changed", "removed", "added")


@dataclass(frozen=True)
class Details:
    lines: tuple[str, ...]
    looks_like: str
    hinted_place: str = ""  # The leaf that `looks_like` is about, if it is not the one where the change began.
    in_order: str = ""  # The one of `lines` that gives the runs of changed and unchanged layers.
    drawn: str | None = ""  # The figures, as HTML. None if they were dropped to keep the page small.


@dataclass(frozen=True)
class Change:
    """One golden's change. It is plain data, so it stays valid after its stores are closed."""

    kind: Kind
    place: Place
    key: Key
    dtype: str
    record: Mapping[str, object]  # The golden's fields in the JSON report.
    digest: str
    form: str
    weight: Weight | None  # None if there is nothing to compare with.
    flags: tuple[Suspicion, ...]
    not_updated: tuple[str, ...] = ()  # Other hardware whose own golden for this key did not change.
    notes: tuple[str, ...] = ()
    details: Details | None = None
    shape: str = ""  # An array's shape, or the form of any other value.
    likeness: Hashable = None  # It is equal for changes that are alike. `collect` sets it.


@dataclass(frozen=True)
class Comparison:
    """A change with its old and new goldens, which can be read only until the next comparison is produced."""

    change: Change
    old: Golden | None
    new: Golden | None
    differences: tuple[Explained, ...]  # In the value's own order.


def compared(
    policy_of: Callable[[Recorded, Recorded], Policy],
    kind: Kind,
    place: Place,
    old: Golden | None,
    new: Golden | None,
    *,
    owner: str | None = None,
    not_updated: tuple[str, ...] = (),
    notes: tuple[str, ...] = (),
) -> Comparison:
    """Compare two goldens under `policy_of(new, old)`. Pass `owner` if `old` belongs to other hardware."""
    golden = new or old
    assert golden
    differences: list[Explained] = []
    weight, root = None, golden.value.leaves[0]
    if old and new:
        old_place = place._replace(hardware=owner or place.hardware)
        policy = policy_of(Recorded(place, new), Recorded(old_place, old))
        differences = explain(compare(old.value, new.value, policy).differences)
        weight = weight_of(old.value, new.value, differences)
    flags = tuple(suspicions(old.value if old else None, new.value)) if new else ()
    change = Change(
        kind,
        place,
        golden.key,
        golden.dtype,
        golden_record(place, golden),
        golden.value.digest,
        form_of(root),
        weight,
        flags,
        not_updated,
        notes,
        shape=str(root.shape or "scalar") if root.is_numeric else form_of(root),
    )
    return Comparison(change, old, new, tuple(differences))


Rank = tuple[bool, float, float, int, str, Key, str, str]


def rank(change: Change) -> Rank:
    """Return a sort key that puts suspicious changes first, then the largest relative to their tolerance."""
    ratio, error = (change.weight.ratio, change.weight.max_error) if change.weight else (-1.0, 0.0)
    size = -ratio, -math.inf if error is None else -error
    file, hardware = change.place
    return not change.flags, *size, KINDS.index(change.kind), file, change.key, hardware, change.digest
