"""A Change is one entry of a report or a log. It holds no array, so its stores may be closed."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from snapshot.compare.explain import OF_A_CHECK, Terms
from snapshot.compare.suspicious import Suspicion, suspicions
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.report.alike import Likeness
from snapshot.report.finding import ChangedLeaf, Finding, Kind, Markup, Summary, kind_of
from snapshot.report.goldens import golden_record, setup_lines
from snapshot.report.leaves import suspicion_text
from snapshot.report.tolerances import ratio_text
from snapshot.store.model import Golden, Key, Place, Recorded
from snapshot.text import cut, some, visible
from snapshot.values.describe import form_of

KINDS: tuple[Kind, ...] = ("changed", "removed", "added")
Rank = tuple[bool, float, float, int, str, Key, str, str]

_WIDTH = 500
_UNEXAMINED = Likeness(None)


@dataclass(frozen=True)
class Change:
    """Which golden changed, what ranks it, and what that means for other goldens."""

    place: Place
    key: Key
    record: Mapping[str, str]  # The golden's fields in JSON.
    shape: str  # An array's shape, or the form of any other value.
    is_compared: bool
    leaves: Sequence[ChangedLeaf]
    flags: Sequence[Suspicion]
    summary: Summary
    kind: Kind = "changed"
    setup: Sequence[str] = ()  # What differs in how the two were made.
    notes: Sequence[str] = ()  # What the change means for other hardware and other goldens.
    not_updated: Sequence[str] = ()  # Other hardware whose own golden for this key did not change.
    peer: str = ""  # The other hardware, if two are compared and both have the golden.
    node: str = ""  # Only a pending value knows the node id of its test.
    # The others cost far more, so a change has them only if its format shows them.
    likeness: Likeness = _UNEXAMINED
    details: Sequence[str] = ()
    diagnosis: tuple[str, str] | None = None
    layer_runs: str = ""

    def with_details(self, finding: Finding) -> Self:
        details = [cut(visible(line), _WIDTH) for line in (*finding.details(), *self.setup)]
        return replace(self, details=details, diagnosis=finding.diagnosis, layer_runs=finding.layer_runs())

    @property
    def dtype(self) -> str:
        return self.record["dtype"]

    @property
    def digest(self) -> str:
        return self.record["digest"]

    @property
    def hardware(self) -> list[str]:
        """Whose goldens it is about. Files that are compared on their own have no hardware."""
        return list(filter(None, [self.peer, self.place.hardware]))

    @property
    def title(self) -> str:
        """A file that is compared on its own has no test and no name."""
        within = f"::{self.key.test} {self.key.name}" if self.key.test else ""
        return visible(f"{self.place.file}{within} [{self.dtype}]")

    @cached_property
    def passed(self) -> bool:
        return all(leaf.passed for leaf in self.leaves)

    @cached_property
    def ratio(self) -> float:
        """The largest error as a multiple of its tolerance."""
        return max((leaf.ratio for leaf in self.leaves if leaf.passed == self.passed), default=0.0)

    @cached_property
    def max_error(self) -> float | None:
        errors = (leaf.max_error for leaf in self.leaves if leaf.max_error is not None)
        return max(errors, default=0.0 if self.is_compared and not self.leaves else None)

    @cached_property
    def rank(self) -> Rank:
        """A sort key that puts suspicious changes first, and then the largest against their tolerance."""
        error = math.inf if self.max_error is None else self.max_error
        size = (-self.ratio, -error) if self.is_compared else (1.0, 0.0)
        file, hardware = self.place
        return not self.flags, *size, KINDS.index(self.kind), file, self.key, hardware, self.digest

    def size_text(self) -> str:
        """Return text like "50x tolerance". It is empty if there is nothing to compare with."""
        if self.passed:
            return "within tolerance" if self.is_compared else ""
        return ratio_text(self.ratio)

    def flags_text(self) -> str:
        return some([suspicion_text(flag) for flag in self.flags], "; ")

    def remarks(self) -> list[str]:
        """Return the hardware that the change leaves behind, and then the notes."""
        return [*[f"not updated on {some(self.not_updated)}"] * bool(self.not_updated), *map(visible, self.notes)]

    def diagnosis_text(self, code: Markup = visible, text: Markup = visible) -> str:
        looks_like, place = self.diagnosis or ("", "")
        return looks_like and f"looks like: {text(looks_like)}" + (f", at {code(place)}" if place else "")


Compared = tuple[Change, Finding]  # The finding can be read only while its stores are open.


def change_of(place: Place, key: Key, finding: Finding) -> Change:
    golden, actual, root = finding.golden, finding.actual, finding.value.leaves[0]
    record = golden_record(place, Golden(key, finding.value))
    shape = str(root.shape or "scalar") if root.is_numeric else form_of(root)
    flags = suspicions(golden, actual) if actual else []
    if (terms := finding.terms).are_peers:  # Either of them may be the one that is wrong.
        of_old = [flag._replace(side=terms.old) for flag in suspicions(actual, golden)] if golden else []
        flags = [*of_old, *(flag._replace(side=terms.new) for flag in flags)]
    return Change(place, key, record, shape, bool(golden and actual), finding.leaves, flags, finding.summary)


def compared(
    policy_of: Callable[[Recorded, Recorded], Policy],
    place: Place,
    old: Golden | None,
    new: Golden | None,
    *,
    owner: str | None = None,
    terms: Terms = OF_A_CHECK,
) -> Compared:
    """Compare two goldens under `policy_of(new, old)`. Pass `owner` if `old` belongs to other hardware."""
    golden = new or old
    assert golden
    finding = Finding(old.value if old else None, new.value if new else None, terms=terms)
    setup: list[str] = []
    if old and new:
        policy = policy_of(Recorded(place, new), Recorded(place._replace(hardware=owner or place.hardware), old))
        finding = Finding(old.value, new.value, compare(old.value, new.value, policy).differences, terms)
        setup += setup_lines(old, new, terms)
    peer = terms.old if terms.are_peers and old and new else ""
    return replace(change_of(place, golden.key, finding), kind=kind_of(old, new), setup=setup, peer=peer), finding
