"""The one way in which pending values are accepted or rejected: lock, choose, write the stores, drop the values."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from snapshot.accept.acceptance import Acceptance, put_into_stores
from snapshot.project import Project
from snapshot.store.files import locked
from snapshot.store.pending import Pending, drop


class Choices(NamedTuple):
    accepted: Sequence[Pending] = ()
    rejected: Sequence[Pending] = ()
    # Everything in the pending files that the chosen values are to be taken out of. It is empty for values from
    # an artifact, which stays as it is.
    waiting: Sequence[Pending] = ()


def settle(project: Project, choose: Callable[[], Choices], *, force: bool = False) -> tuple[Acceptance, Choices]:
    """`choose` is called under the project's lock, so what it reads from the pending folder stays true."""
    with locked(project.config.pending):
        choices = choose()
        result = put_into_stores(project, choices.accepted, force=force) if choices.accepted else Acceptance()
        if choices.waiting:
            drop([*result.settled, *choices.rejected], choices.waiting)
    return result, choices
