"""The data of one check: what it asks for, the golden that it finds, and how it ends."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

from snapshot.hardware.devices import Hardware
from snapshot.hardware.provenance import Provenance, provenance
from snapshot.plugin.options import Settings
from snapshot.project.config import Rule
from snapshot.report.failures import Message
from snapshot.runs.outcome import Status
from snapshot.store.model import Golden, Key, Place, Recorded


class Check(NamedTuple):
    """One call of the fixture. The value is not part of it, since that views memory which must be free to go."""

    line: str  # For example tests/test_model.py:12.
    node: str
    key: Key
    settings: Settings
    hardware: Hardware
    place: Place  # The test file and the hardware that runs it.
    home: Place  # Where its golden is filed. That is `place`, unless one golden serves all hardware.
    names_device: bool  # Whether the value, the test or the project says which device computed it.
    may_be_renumbered: bool  # It has no name and follows a skipped part of its test, so its number may be another's.
    verbosity: int  # That of pytest.
    failed_before: int  # How many checks on its line have differed in this test.
    without_folders: Callable[[str], str]  # It gives fixed names to this machine's folders in a text.


@dataclass(frozen=True)
class Found:
    """The golden that a check's key leads to. Nothing but its digest is read until `golden` is asked for."""

    check: Check
    place: Place | None  # That of its store. A file of dumped steps has none.
    digest: str | None
    read: Callable[[], Golden]
    reference: str = ""  # The test or the file that `against` led to.

    @cached_property
    def golden(self) -> Golden:
        return self.read()

    @cached_property
    def provenance_now(self) -> Provenance:
        return provenance(self.check.hardware)

    @property
    def owner(self) -> str:
        return (self.place or self.check.home).hardware

    @property
    def is_borrowed(self) -> bool:
        return self.owner != self.check.home.hardware

    def is_same_setup(self) -> bool:
        if self.reference or not self.place:
            return False
        return Recorded(self.place, self.golden).has_setup(self.check.home.hardware, self.provenance_now)


class Problem(NamedTuple):
    """A reason to fail the test. An update excuses a missing or differing golden, but never an unusable value."""

    message: Message
    status: Status = "unusable"
    move: tuple[str, str] | None = None  # The old and the new node id, if a rename seems to be the cause.
    is_against_reference: bool = False  # If so, there is nothing to accept.


class Result(NamedTuple):
    status: Status
    found: Found | None = None
    problem: Problem | None = None
    known: Mapping[Rule, bool] = MappingProxyType({})  # The known divergences that cover it, and which showed.
    other_setup: list[str] | None = None  # How the golden's setup differs, if it passed only by the bound for that.
    step_notes: Sequence[str] = ()  # What the summary says about the steps of a trace.
