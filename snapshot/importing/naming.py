"""Match files to tests by the names that pytest-regressions and pytest-arraydiff give them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from snapshot.importing.targets import Target
from snapshot.node_ids import without_parameters


class References:
    """The files below a folder that may be references."""

    def __init__(self, folder: Path, targets: Sequence[Target], skipped: Sequence[Path]) -> None:
        """`skipped` are folders to leave out, such as that of the goldens."""
        top = folder.resolve()
        self.files = [
            path
            for path in sorted(top.rglob("*"))
            if path.is_file() and path.suffix not in (".py", ".pyc")
            if not any(part.startswith(".") for part in path.relative_to(top).parts)
            if not any(path.is_relative_to(one.resolve()) for one in skipped)
        ]
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in self.files:
            self._by_stem[path.stem].append(path)
        self._homes = {module: homes_of(module) for module in {target.path for target in targets}}
        self._any_home = {home for homes in self._homes.values() for home in homes}
        self._modules: dict[str, set[Path]] = defaultdict(set)  # The test files that have a test for each stem.
        for target in targets:
            for stem in _stems(target):
                self._modules[stem].add(target.path)

    def of_test(self, target: Target) -> list[Path]:
        """Return the files that are named after a test. Several differ in their suffix, or lie in unusual folders."""
        for stem in _stems(target):
            if found := self.of_name(target, stem):
                return found
            elsewhere = [path for path in self._by_stem.get(stem, ()) if path.parent not in self._any_home]
            if elsewhere and len(self._modules[stem]) == 1:  # There, a name must not fit the tests of two files.
                return elsewhere
        return []

    def of_name(self, target: Target, name: str) -> list[Path]:
        """Return the files that a `basename` or a `filename` option would lead to."""
        for home in self._homes[target.path]:
            if found := [path for path in self._by_stem.get(name, ()) if path.parent == home]:
                return found
        return []


def homes_of(module: Path) -> tuple[Path, Path]:
    """Return where pytest-regressions and pytest-arraydiff keep the references of a test file."""
    module = module.resolve()
    return module.with_suffix(""), module.with_name("reference")


def _stems(target: Target) -> list[str]:
    """Return pytest-regressions' names with and without the class, then pytest-arraydiff's for one case and for all."""
    regressions = re.sub(r"\W", "_", target.name)
    arraydiff = re.sub(r"[\[\]]", "_", target.name).removesuffix("_")
    with_class = [f"{target.cls}_{regressions}"] if target.cls else []
    return [*with_class, regressions, arraydiff, without_parameters(target.name)]
