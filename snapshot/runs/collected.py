"""Record which tests pytest collected in each file, before any were deselected, and the ids of their goldens."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import pytest

from snapshot.errors import OptionError
from snapshot.project.node_ids import with_classes, without_parameters
from snapshot.runs.items import declared_device, declared_dtype, file_of_item, function_of, root_of, test_id_of


class CollectedTest(NamedTuple):
    """One collected test."""

    nodeid: str  # The node id that its reports have.
    function: str  # The function's name with its classes, even if a marker gives the test another id.
    id: str  # The test id that its goldens are filed under.
    device: str  # The kind of device that its marker or parameter names, or empty.
    dtype: str  # The dtype that its parameter names, or empty.


class _Unfinished(Exception):
    """A collector failed or was skipped."""


class CollectedTests:
    """A pytest plugin that sees what each collector found."""

    def __init__(self, config: pytest.Config) -> None:
        self._passes_over_files = config.getoption("lf", False)
        self._children: dict[pytest.Collector, list[pytest.Item | pytest.Collector] | None] = {}
        self._files: dict[str, list[pytest.File]] = defaultdict(list)
        # The tests of a file, or none unless it was collected cleanly. Ask only after collection has ended.
        self.tests_of = cache(lambda file: FileTests(root_of(config) / file, self.cases(file) or []))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.File):
            self._files[file_of_item(collector)].append(collector)
        # Under --lf, pytest reports the files that it passes over as collected and empty.
        is_complete = report.passed and (report.result or not self._passes_over_files)
        self._children[collector] = list(report.result) if is_complete else None
        return report

    def cases(self, file: str) -> list[CollectedTest] | None:
        """Return a file's tests, or None unless the whole file was collected cleanly. Call it after collection ends."""
        if file not in self._files or not all(_is_current(collector, file) for collector in self._files[file]):
            return None
        try:
            return [_case(item) for collector in self._files[file] for item in self._items(collector)]
        except (_Unfinished, OptionError):
            return None

    def may_be_reference(self, function: str) -> bool:
        """Return whether a collected file may give this function's name as `against`. Only its run can tell."""
        return any(self.tests_of(file).may_refer_to(function) for file in self._files)

    def all_cases(self) -> dict[str, list[CollectedTest] | None]:
        return {file: self.cases(file) for file in self._files}

    def _items(self, collector: pytest.Collector) -> Iterator[pytest.Item]:
        if collector not in self._children:  # pytest leaves out the classes that no node id leads into.
            collector.ihook.pytest_make_collect_report(collector=collector)
        if (children := self._children[collector]) is None:
            raise _Unfinished
        for child in children:
            if isinstance(child, pytest.Item):
                yield child
            else:
                yield from self._items(child)


def _is_current(collector: pytest.File, file: str) -> bool:
    """Return whether what was collected is the project's file, or an installed copy that is up to date."""
    source = root_of(collector.config) / file
    return collector.path == source or (source.is_file() and filecmp.cmp(collector.path, source, shallow=False))


def _case(item: pytest.Item) -> CollectedTest:
    device = declared_device(item)
    kind = device.kind if device else ""
    return CollectedTest(item.nodeid, function_of(item), test_id_of(item), kind, declared_dtype(item))


COLLECTED = pytest.StashKey[CollectedTests]()


class FileTests:
    """The tests of one file, by their test id and by that id without its parameters."""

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

    def may_refer_to(self, function: str) -> bool:
        name = re.escape(function.rpartition("::")[2])
        return "against" in self._text and re.search(rf"""["':]{name}\b""", self._text) is not None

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
