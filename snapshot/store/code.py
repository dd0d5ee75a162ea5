"""What a pending file remembers of the code that made its values."""

import re
from typing import Any, NamedTuple

from snapshot.store.schema import is_digest

_GIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class Commit(NamedTuple):
    id: str | None  # None before the first commit.
    digest: str | None  # That of its code with the changes applied. None if the clone lacked the commit.


class Code(NamedTuple):
    commits: tuple[Commit, ...]  # HEAD comes last. If that was a pull request's merge, its head comes first.
    changes: tuple[tuple[str, str | None], ...]  # Each uncommitted file, with git's id of its content, or None if gone.
    untracked: tuple[str, ...]  # The files and folders that git neither tracked nor ignored.


def parse_code(stored: Any) -> Code:
    """Return the code that a pending file describes. Raise ValueError, TypeError or KeyError if it is malformed."""
    code = Code(
        tuple(map(Commit._make, stored["commits"])),
        tuple((name, content) for name, content in stored["changes"]),
        tuple(stored["untracked"]),
    )
    git_ids = [*(commit.id for commit in code.commits), *(content for _, content in code.changes)]
    well_formed = (
        0 < len(code.commits) <= 2
        and all(commit.digest is None or is_digest(commit.digest) for commit in code.commits)
        and all(git_id is None or _GIT_ID.fullmatch(git_id) for git_id in git_ids)
        and all(type(name) is str for name in (*dict(code.changes), *code.untracked))
    )
    if not well_formed:
        raise ValueError("the code is malformed")
    return code
