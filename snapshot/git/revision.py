"""Read the stores of a commit, and find those that differ from the working tree's or from another commit's."""

from collections import defaultdict
from pathlib import Path, PurePosixPath

from snapshot.config import Config
from snapshot.git.repository import Repository, find_repository, is_pointer
from snapshot.lookup import Lookup
from snapshot.store.model import Place, all_stores, folder_of, is_store
from snapshot.store.reader import Store, open_store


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


class CommitLookup(Lookup):
    """Finds goldens as they were in a revision. Each can be read only while its store is open."""

    def __init__(self, config: Config, revision: str) -> None:
        super().__init__(config)
        repository = find_repository(config.goldens, "older goldens come from git")
        self.commit = CommitStores(repository, config.goldens, repository.commit(revision))

    def recorded_hardware(self, file: str) -> list[str]:
        folder = folder_of(file)
        return sorted(path.stem for path in self.commit.blobs if path.parent == folder)

    def open(self, place: Place) -> Store:
        return self.commit.open(folder_of(place.file) / f"{place.hardware}.h5")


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
