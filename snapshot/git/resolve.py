"""Carry out `snapshot resolve`."""

from snapshot.config import Config
from snapshot.git.conflicts import Resolution, resolve_stores, unmerged
from snapshot.git.merge_stores import Side
from snapshot.git.repository import find_repository
from snapshot.git.wording import resolution_lines
from snapshot.output import say, warn
from snapshot.store.files import locked
from snapshot.text import visible


def resolve(config: Config, side: Side | None) -> int:
    """Resolve the stores that are in conflict, and return the exit code."""
    repository = find_repository(config.goldens)
    result = Resolution()
    if files := unmerged(repository, config.goldens):
        with locked(config.pending):
            result = resolve_stores(repository, config.goldens, files, side)
    say(*resolution_lines(result, side))
    warn(*(visible(str(error)) for error in result.errors))
    return 2 if result.errors else 1 if result.clashes and not side else 0
