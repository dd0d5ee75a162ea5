"""The former name of `Project`, until its last user has switched."""

from pathlib import PurePosixPath

from snapshot.project.project import Project
from snapshot.store.reader import Store


class Lookup(Project):
    def _list_hardware(self, file: str) -> list[str]:
        own = type(self).recorded_hardware is not Project.recorded_hardware
        return self.recorded_hardware(file) if own else super()._list_hardware(file)

    def store_paths(self) -> list[PurePosixPath]:
        return list(commit.blobs) if (commit := getattr(self, "commit", None)) else super().store_paths()

    def open_path(self, path: PurePosixPath) -> Store:
        commit = getattr(self, "commit", None)
        return commit.open(path) if commit else super().open_path(path)
