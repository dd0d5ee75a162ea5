"""Find the stores that differ between a commit and the working tree."""

from collections import defaultdict
from pathlib import Path, PurePosixPath

from snapshot.git.repository import Repository, is_pointer
from snapshot.store.model import all_stores, is_store
from snapshot.store.reader import Store, open_store


class Revision:
    """The stores of one commit, compared with the working tree. `commit` is None before the first commit.

    No store is opened to find the changed ones, since git knows them from its index.
    """

    def __init__(self, repository: Repository, goldens: Path, commit: str | None) -> None:
        self._repository = repository
        self._goldens = goldens
        self._commit = commit
        self._top = repository.name_of(goldens)
        self._blobs: dict[PurePosixPath, str] = {}
        touched = []
        if commit:
            for entry in repository.entries("ls-tree", "-r", "-z", commit, "--", self._top):
                about, _, name = entry.partition("\t")
                _, kind, blob = about.split()
                if kind == "blob" and (path := self._store_at(name)):
                    self._blobs[path] = blob
            options = "--name-only", "-z", "--no-renames", "--no-ext-diff", "--no-textconv"
            touched = [self._store_at(name) for name in repository.entries("diff", *options, commit, "--", self._top)]
        # List the stores on disk, since git would leave out those that are untracked or ignored.
        self._present = {PurePosixPath(path.relative_to(goldens).as_posix()) for path in all_stores(goldens)}
        self.hardware = {path.stem for path in self._present | self._blobs.keys()}
        self.changed: dict[str, list[str]] = defaultdict(list)  # The hardware, by the folder of a test file.
        for path in sorted((self._present - self._blobs.keys()).union(filter(None, touched))):
            self.changed[str(path.parent)].append(path.stem)

    def open_old(self, folder: str, hardware: str) -> Store | None:
        path = PurePosixPath(folder, f"{hardware}.h5")
        if not self._commit or path not in self._blobs:
            return None
        return self._repository.open_blob(self._blobs[path], f"{self._top}/{path} in commit {self._commit[:10]}")

    def open_new(self, folder: str, hardware: str) -> Store | None:
        path = PurePosixPath(folder, f"{hardware}.h5")
        if path not in self._present:
            return None
        if is_pointer(self._goldens / path):  # The checkout was made without Git LFS, as in CI.
            return self._repository.open_file(self._goldens / path, f"{self._top}/{path}")
        return open_store(self._goldens, self._goldens / path)

    def _store_at(self, name: str) -> PurePosixPath | None:
        path = PurePosixPath(name).relative_to(self._top)
        return path if is_store(path) and len(path.parts) > 1 else None
