"""List the commits that changed stores, and the goldens that differ in each."""

from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from snapshot.git.repository import Repository
from snapshot.git.revision import store_named
from snapshot.review.sources.stores import differing_keys
from snapshot.store.model import Key, Recorded
from snapshot.store.reader import Store

Edit = tuple[Recorded | None, Recorded | None]  # A golden before and after a commit.


class LoggedCommit(NamedTuple):
    id: str
    date: str
    subject: str
    stores: dict[PurePosixPath, tuple[str, str]]  # The blob before and after. It is all zeros if there is none.


def commits(repository: Repository, goldens: Path) -> list[LoggedCommit]:
    """Return the commits, newest first. A merge stands for its whole branch, so each golden has one line of descent."""
    top = repository.name_of(goldens)
    options = "--first-parent", "-m", "--root", "--raw", "-z", "--no-abbrev", "--no-renames", "--no-show-signature"
    log = "-c", "log.diffMerges=separate", "log", "--no-follow", "--no-color"  # These undo users' settings.
    words = iter(repository.entries(*log, *options, "--format=%H %as %s", "HEAD", "--", top))
    found: list[LoggedCommit] = []
    for word in words:
        if not word.lstrip("\n").startswith(":"):
            commit, date, subject = word.split(" ", 2)
            found.append(LoggedCommit(commit, date, subject, {}))
        elif path := store_named(next(words), top):
            _, _, before, after, _ = word.split()
            found[-1].stores[path] = before, after
    return [one for one in found if one.stores]


class Editions:
    """Opens the stores that commits changed. What one commit replaced, the next older one wrote, so that stays open."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._open: dict[str, Store] = {}

    def edits(self, commit: LoggedCommit, is_wanted: Callable[[PurePosixPath], bool]) -> Iterator[Edit]:
        """Yield the goldens that differ in the wanted stores. The data of each can be read until the next is asked."""
        for path, (before, after) in commit.stores.items():
            if is_wanted(path):
                self.close(keep=after)
                old = self._store(before, f"{path} before commit {commit.id[:10]}")
                new = self._store(after, f"{path} in commit {commit.id[:10]}")
                for key in differing_keys(old, new):
                    yield _recorded(old, key), _recorded(new, key)

    def close(self, keep: str = "") -> None:
        for blob in self._open.keys() - {keep}:
            self._open.pop(blob).close()

    def _store(self, blob: str, origin: str) -> Store | None:
        if blob.strip("0") and blob not in self._open:
            self._open[blob] = self._repository.open_blob(blob, origin)
        return self._open.get(blob)


def _recorded(store: Store | None, key: Key) -> Recorded | None:
    return Recorded(store.place, store.golden(key)) if store and key in store else None
