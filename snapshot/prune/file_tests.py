"""The tests of one file, by the ids that goldens are filed under."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from snapshot.node_ids import with_classes, without_parameters
from snapshot.prune.collected import CollectedTest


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
    def _collected(self) -> set[str]:
        return {name for case in self.cases for name in with_classes(case.function)}

    @cached_property
    def _text(self) -> str:
        with suppress(OSError):
            return self._path.read_text("utf-8", errors="replace")
        return ""

    def may_hold(self, name: str) -> bool:
        """Return whether a class or a function was collected, or the file still mentions it."""
        return name in self.by_function or name in self._collected or self.mentions(name)

    def mentions(self, name: str) -> bool:
        """Return whether the file's text has a name that was not collected, as one under a false `if` would be.

        Generated tests are mostly named after a template with an ending, so test_add also stands for test_add_1_cuda.
        """
        hidden = next((part for part in with_classes(name) if part not in self._collected), "")
        classes, separator, last = hidden.rpartition("::")
        stems = [last[: cut.start()] for cut in re.finditer("_|$", last)]
        return any(
            re.search(rf"\b{re.escape(stem)}_?\b", self._text)
            for stem in stems
            if stem not in ("", "test") and classes + separator + stem not in self._collected
        )


def is_absent(path: Path) -> bool:
    """Return whether a file is certainly gone. A broken link or an unreadable folder does not prove that."""
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return not any(folder.is_symlink() and not folder.exists() for folder in path.parents)
    except OSError:
        return False
    return False
