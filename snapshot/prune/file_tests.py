"""The tests of one file, by the ids that goldens are filed under."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from snapshot.node_ids import with_classes, without_parameters
from snapshot.prune.collected import CollectedTest
from snapshot.prune.definitions import Definitions, definitions_in


class FileTests:
    def __init__(self, path: Path, cases: Sequence[CollectedTest]) -> None:
        self._path = path
        self.cases = cases
        self.by_id: dict[str, list[CollectedTest]] = defaultdict(list)
        self.by_function: dict[str, list[CollectedTest]] = defaultdict(list)
        for case in cases:
            self.by_id[case.id].append(case)
            self.by_function[without_parameters(case.id)].append(case)

    @cached_property
    def definitions(self) -> Definitions:
        return definitions_in(self._path)

    @cached_property
    def _collected(self) -> set[str]:
        return {name for case in self.cases for name in with_classes(case.function)}

    @cached_property
    def _defined(self) -> set[str]:
        return {name for function in self.definitions.names for name in with_classes(function)}

    def may_hold(self, name: str) -> bool:
        """Return whether the file may still have a class or a function of this name."""
        return not self.lacks(name) or name in self._collected or name in self._defined

    def lacks(self, function: str) -> bool:
        """Return whether the function is gone: it was not collected, and the source cannot define it conditionally."""
        if function in self.by_function:
            return False
        if function in self._collected:  # Its goldens are now filed under a marker's id.
            return True
        hidden = [name for name in with_classes(function) if name not in self._collected]
        return function not in self.definitions.names and self.definitions.opaque.isdisjoint(hidden)


def is_absent(path: Path) -> bool:
    """Return whether a file is certainly gone. A broken link or an unreadable folder does not prove that."""
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return not any(folder.is_symlink() and not folder.exists() for folder in path.parents)
    except OSError:
        return False
    return False
