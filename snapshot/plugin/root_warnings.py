"""Warn at the end of a run if other runs file the same tests' goldens elsewhere."""

from pathlib import Path
from typing import Any

import pytest

from snapshot.project.roots import second_roots
from snapshot.runs.outcome import outcome_of
from snapshot.text import visible


class RootWarnings:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._files: dict[str, str] = {}  # Our name for each file that uses goldens, by pytest's name for it.

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "teardown" and report.fspath not in self._files and (outcome := outcome_of(report)):
            self._files[report.fspath] = outcome.file

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for line in second_roots(self._root, self._files.values()) if self._files else ():
            terminalreporter.write_line(visible(line), yellow=True)
