"""Keep a copy of each value that a test may record, until it ends."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from snapshot.errors import StoreError
from snapshot.plugin.check import Check, Problem
from snapshot.plugin.mode import Mode
from snapshot.store.model import Key, Place
from snapshot.store.spool import IN_MEMORY, Spool
from snapshot.values.tree import Value


@dataclass(slots=True, eq=False)
class Candidate:
    """The first value that a test checks under one name. If that name needs a golden, this value becomes it."""

    check: Check
    copy: Value | None = None  # None if the value is identical to its golden, or was not worth copying.
    is_wanted: bool = False
    disagreements: list[list[str]] = field(default_factory=list)  # How later values of the name differ from it.

    def mark_wanted(self) -> None:
        self.is_wanted = True
        _ = self.check.provenance  # The test may change a math flag later, so the provenance is read now.


class Candidates:
    def __init__(self, mode: Mode) -> None:
        self._mode = mode
        self.spool = Spool()
        self._by_key: dict[tuple[Place, Key], Candidate] = {}
        self.copy_errors: list[str] = []

    def __iter__(self) -> Iterator[Candidate]:
        return iter(self._by_key.values())

    def wants(self, *, passed: bool) -> bool:
        """Whether a check asks for its name to be recorded."""
        return not passed or self._mode.records_all

    def of(self, check: Check) -> Candidate | None:
        return self._by_key.get((check.home, check.key))

    def add(self, check: Check, *, passed: bool) -> Candidate:
        candidate = self._by_key[check.home, check.key] = Candidate(check)
        # A value that passes matters only if a later one of its name fails. That is rare, so a large one is copied
        # only under update.
        if self.wants(passed=passed) or (
            not check.is_identical() and (self._mode.mismatch_passes or check.value.nbytes <= IN_MEMORY)
        ):
            self.ensure_copy(candidate, check.value)
        return candidate

    def add_trace(self, check: Check, free_run: Value | None) -> Candidate:
        """A free run lies in the spool already. A trace that passes has none, and cannot be recorded."""
        candidate = self._by_key[check.home, check.key] = Candidate(check, free_run)
        return candidate

    def ensure_copy(self, candidate: Candidate, value: Value) -> None:
        try:
            candidate.copy = candidate.copy or self.spool.keep(value)
        except StoreError as error:
            self.copy_errors.append(str(error))

    def take_disagreements(self) -> list[Problem]:
        """Return those that are not reported yet. They matter only for a name that is to be recorded."""
        problems = []
        for candidate in self:
            if candidate.is_wanted:
                problems += [Problem(lines, "unusable") for lines in candidate.disagreements]
                candidate.disagreements = []
        return problems

    def close(self) -> None:
        self._by_key.clear()
        self.spool.close()
