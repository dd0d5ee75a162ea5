"""Accept or reject pending values. Every command does it here: lock, choose, write the stores, drop the values."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from snapshot.accept.acceptance import Acceptance, put_into_stores
from snapshot.project import Project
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
        result = put_into_stores(project, choices.accepted, force=force) if choices.accepted else Acceptance()
        if choices.waiting:
            drop([*result.settled, *choices.rejected], choices.waiting)
    return result, choices
