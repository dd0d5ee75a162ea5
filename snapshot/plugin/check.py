"""One value that a test checks."""

import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from snapshot.hardware.devices import Hardware
from snapshot.hardware.provenance import Provenance, provenance
from snapshot.plugin.identity import Identity, line_text
from snapshot.plugin.outcome import Status
from snapshot.plugin.request import Request
from snapshot.plugin.run import Run
from snapshot.store.model import Golden, Key, Place
from snapshot.store.reader import Store
from snapshot.values.tree import Value

if TYPE_CHECKING:
    from snapshot.compare.tolerance import Policy
    from snapshot.report.failure import Subject

_PACKAGE = str(Path(__file__).parent)


class Problem(NamedTuple):
    lines: list[str]
    # missing and differs: recording mends it. Any other problem keeps the whole test from being recorded.
    status: Status
    move: tuple[str, str] | None = None  # the old and the new node id, if a rename seems to be the cause


class Check:
    """A value, and the golden that its key finds. What costs time is worked out when it is needed."""

    def __init__(
        self, run: Run, test: Identity, value: Value, request: Request, key: Key, hardware: Hardware, has_device: bool
    ) -> None:
        self._run = run
        self.test = test
        self.value = value
        self.digest = value.digest  # outlives the value
        self.request = request
        self.key = key
        self.hardware = hardware
        self.has_device = has_device
        self.store: Store | None = None
        self._line = calling_line()

    @cached_property
    def golden(self) -> Golden | None:
        return self.store.golden(self.key) if self.store else None

    @cached_property
    def provenance(self) -> Provenance:
        return provenance(self.hardware)

    @property
    def owner(self) -> str | None:
        return self.store.place.hardware if self.store else None

    @property
    def place(self) -> Place:
        return Place(self.test.file, self.hardware.id)

    @property
    def line(self) -> str:
        return line_text(self.test.config, *self._line)

    @property
    def subject(self) -> "Subject":
        from snapshot.report.failure import Subject

        return Subject(self.line, self.key, self.hardware.id, self.value.label)

    def is_identical(self) -> bool:
        return self.store is not None and self.store.digest(self.key) == self.digest

    def is_same_setup(self) -> bool:
        return self.owner == self.hardware.id and self.golden is not None and self.golden.provenance == self.provenance

    def policy(self, same_setup: Callable[[], bool]) -> "Policy":
        return self._run.project.policy(self.place, self.key, self.test.node, self.request.layers, same_setup)


def calling_line() -> tuple[str, int]:
    """The nearest line outside the plugin."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
