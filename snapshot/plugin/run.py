"""What all tests of one process share: open stores, the machine, and the folders of pending values."""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from snapshot.errors import SnapshotError
from snapshot.hardware.devices import started_accelerator
from snapshot.hardware.ids import ANY
from snapshot.plugin.mode import CONFIG, MODE, Mode
from snapshot.project.config import Config
from snapshot.project.lookup import Lookup
from snapshot.runs.collected import COLLECTED, CollectedTests
from snapshot.runs.items import declared_device, file_of_item, node_of
from snapshot.store.pending import Leftovers

if TYPE_CHECKING:
    from snapshot.plugin.held import HeldValues
    from snapshot.project.project import Project
    from snapshot.runs.moves import MoveFinder
    from snapshot.store.code import Code
    from snapshot.store.pending import Pending


class Run:
    def __init__(self, config: Config, mode: Mode, collected: CollectedTests) -> None:
        self.config = config
        self.mode = mode
        self.lookup = Lookup(config)
        self.machine = config.machine()
        self.lock = threading.RLock()  # A test may check from several threads, and an open store has one position.
        self._collected = collected
        self._leftovers: dict[str, list[Leftovers]] = {}

    # A run whose values are all identical needs none of these four, nor what they import.
    @cached_property
    def project(self) -> "Project":
        from snapshot.project.project import Project

        return Project(self.config, self.lookup)

    @cached_property
    def move_finder(self) -> "MoveFinder":
        from snapshot.runs.moves import MoveFinder

        return MoveFinder(self.lookup, self._collected)

    @cached_property
    def held(self) -> "HeldValues":
        from snapshot.plugin.held import HeldValues

        return HeldValues(self.mode.destination)

    @cached_property
    def _code(self) -> "Code | None":
        from snapshot.runs.code import running_code

        return running_code(self.config)

    def write_pending(self, values: Sequence["Pending"]) -> Path:
        """Write one test's values for one hardware."""
        from snapshot.store.pending import write_pending

        # A test may run in a forked process, whose memory is gone before the update ends.
        if self.mode.accepting_process == os.getpid() and (path := self.held.hold(values)):
            return path
        if self.mode.destination == self.config.pending:  # Values in any other folder never outlast this code.
            values = [replace(value, code=self._code) for value in values]
        path = write_pending(self.mode.destination, values)
        self._leftovers_of(values[0].place.file)[0].add(path)
        return path

    def clear_leftovers(self, item: pytest.Item, used: set[str]) -> None:
        """Drop what a test left earlier on any hardware that it uses here. Values from other machines stay."""
        node = node_of(item)
        folders = [leftovers for leftovers in self._leftovers_of(file_of_item(item)) if leftovers.has(node)]
        if not folders or item.config.getoption("setuponly", False):
            return
        hardware = {*used, ANY}
        with suppress(SnapshotError):  # The test may have been skipped because its device is absent.
            declared = self.machine.device(declared_device(item))
            hardware.add(self.machine.hardware(declared).id)
            hardware.add(self.machine.hardware(declared or started_accelerator()).id)
        for leftovers in folders:
            leftovers.clear(node, hardware)

    def _leftovers_of(self, file: str) -> list[Leftovers]:
        """Return a test file's pending files in the run's destination, and then in the project's pending folder."""
        if file not in self._leftovers:
            folders = [self.mode.destination, *([] if self.mode.observes else [self.config.pending])]
            self._leftovers[file] = [Leftovers(folder, file) for folder in dict.fromkeys(folders)]
        return self._leftovers[file]


_RUN = pytest.StashKey[Run]()


def run_of(config: pytest.Config) -> Run:
    if _RUN not in config.stash:
        config.stash[_RUN] = Run(config.stash[CONFIG], config.stash[MODE], config.stash[COLLECTED])
        config.add_cleanup(config.stash[_RUN].lookup.close)
    return config.stash[_RUN]
