"""Find revisions, open the stores that git holds, Git LFS included, and find those that differ between two."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from snapshot.errors import StoreError
from snapshot.git.run import Clone, GitError, find_top, reason_of, run_git
from snapshot.project.config import Config
from snapshot.project.project import Project
from snapshot.store.model import Key, all_stores, folder_of, is_store
from snapshot.store.reader import LFS_POINTER, Store, open_store

_ADVICE = "use a revision in which it is whole"
_SHALLOW_ADVICE = "fetch it with `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`"
_POINTER_BYTES = 1024  # The largest pointer that the Git LFS specification allows.
# If the user has set any of these options, `git lfs smudge` may just print the pointer again.
_LFS_FETCH_ALL = ("-c", "lfs.fetchinclude=", "-c", "lfs.fetchexclude=", "-c", "lfs.skipdownloaderrors=false")


class Repository(Clone):
    """A clone, with its revisions and the stores in them."""

    def name_of(self, path: Path) -> str:
        """Return git's name for a file or folder in the working tree."""
        return path.resolve().relative_to(self.top).as_posix()

    def is_shallow(self) -> bool:
        return self.ask("rev-parse", "--is-shallow-repository") == "true"

    def commit(self, revision: str) -> str:
        """Return the id of the commit that the user named."""
        if not revision or revision.startswith("-"):
            raise GitError(f"{revision!r} is not a revision; name a branch, a tag or a commit")
        if found := self._find_commit(revision):
            return found
        if self._find_commit(f"origin/{revision}"):
            raise GitError(f"unknown revision {revision!r}; did you mean {f'origin/{revision}'!r}?")
        if self.is_shallow():
            raise GitError(f"unknown revision {revision!r} in this shallow clone; {_SHALLOW_ADVICE}")
        raise GitError(f"unknown revision {revision!r}; name a branch, a tag or a commit, or `git fetch` it first")

    def merge_base(self, revision: str) -> str:
        """Return the commit where HEAD branched off from `revision`."""
        commit, head = self.commit(revision), self.head()
        if head and (base := self.ask("merge-base", commit, head)):
            return base
        if self.is_shallow():
            raise GitError(
                f"this shallow clone lacks the commit where HEAD branched off from {revision!r}; {_SHALLOW_ADVICE}"
            )
        raise GitError(f"HEAD and {revision!r} have no commit in common; name the branch that this one started from")

    def open_blob(self, blob: str, origin: str, advice: str = _ADVICE) -> Store:
        """Open a store in git. `blob` is an object id, COMMIT:PATH or :STAGE:PATH. `origin` names it in messages."""
        with _temporary() as out:
            done = run_git(self.top, "cat-file", "blob", "--", blob, out=out)
            if done.returncode:
                raise GitError(f"git cannot read {origin}: {reason_of(done)}")
            return self._store(out, origin, advice)

    def open_file(self, path: Path, origin: str, advice: str = _ADVICE) -> Store:
        """Open a file that holds a store or a Git LFS pointer to one. git may give a driver either."""
        if is_pointer(path):
            return self._store(path.open("rb"), origin, advice)
        return Store.open(path, origin, advice)

    def _store(self, stream: IO[bytes], origin: str, advice: str) -> Store:
        stream.seek(0)
        head = stream.read(_POINTER_BYTES)
        if not head.startswith(LFS_POINTER):
            stream.seek(0)
            return Store(stream, origin, advice)
        stream.close()
        with _temporary() as out:
            done = run_git(self.top, *_LFS_FETCH_ALL, "lfs", "smudge", given=head, out=out)
            if done.returncode and self.ask("lfs", "version") is None:
                raise StoreError(f"{origin} is kept in Git LFS, which is not installed; install git-lfs")
            if done.returncode:
                raise StoreError(
                    f"{origin} is kept in Git LFS, which cannot fetch it ({reason_of(done)}); run `git lfs fetch --all`"
                )
            out.seek(0)
            return Store(out, origin, advice)


def find_repository(path: Path, advice: str = "run this in a clone") -> Repository:
    """Return the repository that holds `path`. The path need not exist."""
    return Repository(find_top(path, advice))


def is_pointer(path: Path) -> bool:
    """Return whether a file is a Git LFS pointer."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(LFS_POINTER)) == LFS_POINTER


@contextmanager
def _temporary() -> Iterator[IO[bytes]]:
    """Yield a temporary file that has no name. It is closed only if the block raises."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        yield file
    except BaseException:
        file.close()
        raise


def store_named(name: str, top: str) -> PurePosixPath | None:
    """Return a store's path below the goldens folder, given git's names for both. Return None for any other file."""
    path = PurePosixPath(name).relative_to(top)
    return path if is_store(path) and len(path.parts) > 1 else None


class CommitStores:
    """The stores of one commit, by their path below the goldens folder. `id` is None before the first commit."""

    def __init__(self, repository: Repository, goldens: Path, id: str | None) -> None:
        self.id = id
        self.top = repository.name_of(goldens)
        self.blobs: dict[PurePosixPath, str] = {}
        self._repository = repository
        for entry in repository.entries("ls-tree", "-r", "-z", id, "--", self.top) if id else ():
            about, _, name = entry.partition("\t")
            _, kind, blob = about.split()
            if kind == "blob" and (path := store_named(name, self.top)):
                self.blobs[path] = blob

    def open(self, path: PurePosixPath) -> Store:
        return self._repository.open_blob(self.blobs[path], f"{self.top}/{path} in commit {self.id!s:.10}")


class ProjectAtCommit(Project):
    """A project with its goldens as they were in a revision. Each can be read only while its store is open."""

    def __init__(self, config: Config, revision: str) -> None:
        super().__init__(config)
        repository = find_repository(config.goldens, "older goldens come from git")
        self.commit = CommitStores(repository, config.goldens, repository.commit(revision))

    def store_paths(self) -> list[PurePosixPath]:
        return list(self.commit.blobs)

    def open_path(self, path: PurePosixPath) -> Store:
        return self.commit.open(path)

    def _list_hardware(self, file: str) -> list[str]:
        folder = folder_of(file)
        return sorted(path.stem for path in self.commit.blobs if path.parent == folder)


class Revision:
    """The stores of one commit, compared with those of `head`, or else with the working tree.

    No store is opened to find the changed ones, since git knows them from its index.
    """

    def __init__(
        self, repository: Repository, goldens: Path, commit: str | None, head: CommitStores | None = None
    ) -> None:
        self._repository = repository
        self._goldens = goldens
        self._old = old = CommitStores(repository, goldens, commit)
        self._head = head
        if head:
            self._present = set(head.blobs)
            touched = [path for path, blob in old.blobs.items() if head.blobs.get(path) != blob]
        else:
            # List the stores on disk, since git would leave out those that are untracked or ignored.
            self._present = {PurePosixPath(path.relative_to(goldens).as_posix()) for path in all_stores(goldens)}
            options = "--name-only", "-z", "--no-renames", "--no-ext-diff", "--no-textconv"
            names = repository.entries("diff", *options, commit, "--", old.top) if commit else []
            touched = [path for name in names if (path := store_named(name, old.top))]
        self.hardware = {path.stem for path in self._present | old.blobs.keys()}
        self.changed: dict[str, list[str]] = defaultdict(list)  # The hardware, by the folder of a test file.
        for path in sorted((self._present - old.blobs.keys()).union(touched)):
            self.changed[str(path.parent)].append(path.stem)

    def open_old(self, folder: str, hardware: str) -> Store | None:
        path = PurePosixPath(folder, f"{hardware}.h5")
        return self._old.open(path) if path in self._old.blobs else None

    def open_new(self, folder: str, hardware: str) -> Store | None:
        path = PurePosixPath(folder, f"{hardware}.h5")
        if path not in self._present:
            return None
        if self._head:
            return self._head.open(path)
        if is_pointer(self._goldens / path):  # The checkout was made without Git LFS, as in CI.
            return self._repository.open_file(self._goldens / path, f"{self._old.top}/{path}")
        return open_store(self._goldens, self._goldens / path)


def differing_keys(old: Store | None, new: Store | None) -> list[Key]:
    """Return the keys that were changed, added or removed. Only digests are read."""
    if not old or not new:
        return only.keys() if (only := old or new) else []
    before, after = old.keys(), new.keys()
    return [*(key for key in after if old.digest(key) != new.digest(key)), *(key for key in before if key not in new)]
