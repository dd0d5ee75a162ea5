"""Decide which of a test's values to record."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from snapshot.compare.options import recorded_options
from snapshot.plugin.candidates import Candidates
from snapshot.plugin.check import Check, Problem
from snapshot.store.model import Golden
from snapshot.store.pending import Pending
from snapshot.values.tree import Value


class Decision(NamedTuple):
    values: list[Pending]
    refusal: str | None = None  # Why the test may record nothing.
    copy_errors: Sequence[str] = ()  # Why it cannot, through no fault of its own.


def decide(node: str, other_failure: str | None, problems: Iterable[Problem], candidates: Candidates) -> Decision:
    """Decide what a test records. It is all of the values that it wants, or none.

    `other_failure` says how the test ended if that was not by passing or by mismatches alone, like "it was skipped".
    """
    if other_failure:
        return Decision([], other_failure)
    if any(problem.status == "unusable" for problem in problems):
        return Decision([], "a value cannot be recorded")
    if candidates.copy_errors:
        return Decision([], copy_errors=candidates.copy_errors)
    return Decision([_pending(node, one.check, one.copy) for one in candidates if one.is_wanted and one.copy])


def _pending(node: str, check: Check, copy: Value) -> Pending:
    options = recorded_options(check.settings.layers)
    replaces = check.store.digest(check.key) if check.store and check.owner == check.home.hardware else None
    return Pending(check.home, Golden(check.key, copy, check.provenance, options), node, replaces)
