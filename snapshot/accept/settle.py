"""Accept or reject pending values. Every command does it here: lock, choose, write the stores, drop the values."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from snapshot.accept.acceptance import Acceptance, Refusal, put_into_stores
from snapshot.accept.lenders import current_lenders
from snapshot.project import Project
from snapshot.runs.code import Checkout
from snapshot.runs.git import GitError, OutsideGitError
from snapshot.store.code import Code
from snapshot.store.files import locked
from snapshot.store.pending import Pending, drop


class Choices(NamedTuple):
    accepted: Sequence[Pending] = ()
    rejected: Sequence[Pending] = ()
    # All the values in the pending files that the chosen ones will be removed from. It is empty for values from
    # an artifact, since artifacts are never changed.
    waiting: Sequence[Pending] = ()


def settle(project: Project, choose: Callable[[], Choices], *, force: bool = False) -> tuple[Acceptance, Choices]:
    """Apply the choices that `choose` returns. It runs under the project's lock, so what it reads stays current."""
    with locked(project.config.pending):
        choices = choose()
        other_code = {} if force else other_codes(project, choices.accepted)
        accepted = [value for value in choices.accepted if value.code not in other_code]
        result = put_into_stores(project, accepted, force=force) if accepted else Acceptance()
        result.stale -= current_lenders(project.config, result)
        result.refused += [
            Refusal(value, "code", other_code[value.code]) for value in choices.accepted if value.code in other_code
        ]
        if choices.waiting:
            drop([*result.settled, *choices.rejected], choices.waiting)
    return result, choices


def other_codes(project: Project, values: Sequence[Pending]) -> dict[Code | None, list[str] | None]:
    """Return each code of these values that is not the one checked out, with the files that differ if git has them."""
    if not (codes := {value.code for value in values if value.code}):
        return {}
    try:
        checkout = Checkout(project.config)
        return {code: files for code in codes if (files := checkout.differing_from(code)) != []}
    except OutsideGitError:
        return {}
    except GitError as error:
        raise GitError(f"{error}; to accept without checking which code made the values, use --force") from None
