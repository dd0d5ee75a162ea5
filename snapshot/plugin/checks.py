"""The checks of one test: each is compared at the call, and what is new or differs is kept for the end."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from snapshot.compare.tolerance import Policy, selects
from snapshot.compare.verdict import Verdict, compare
from snapshot.config import Rule
from snapshot.errors import OptionError, StoreError, UnsupportedValueError
from snapshot.hardware.devices import Hardware, named_hardware, parse_device, started_accelerator
from snapshot.hardware.provenance import Provenance, provenance
from snapshot.plugin.identity import file_of, line_text, node_of, test_id_of
from snapshot.plugin.outcome import Status, Use
from snapshot.plugin.request import Request, marked_request, with_parameters
from snapshot.plugin.run import Run
from snapshot.report import failure
from snapshot.store.model import Golden, Key, Place
from snapshot.store.pending import Pending
from snapshot.store.reader import Store
from snapshot.store.spool import IN_MEMORY, Spool
from snapshot.values.flatten import flatten
from snapshot.values.tree import Value

_PACKAGE = str(Path(__file__).parent)


class Check:
    """One value, and the golden that its key finds. What costs time is worked out when it is needed."""

    def __init__(self, value: Value, request: Request, key: Key, hardware: Hardware, has_device: bool) -> None:
        self.value = value
        self.request = request
        self.key = key
        self.hardware = hardware
        self.has_device = has_device
        self.store: Store | None = None
        frame = sys._getframe(2)
        while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
            frame = frame.f_back
        self.line = frame.f_code.co_filename, frame.f_lineno

    @cached_property
    def golden(self) -> Golden | None:
        return self.store.golden(self.key) if self.store else None

    @cached_property
    def provenance(self) -> Provenance:
        return provenance(self.hardware)

    @property
    def owner(self) -> str | None:
        return self.store.place.hardware if self.store else None

    def is_same_setup(self) -> bool:
        return self.owner == self.hardware.id and self.golden is not None and self.golden.provenance == self.provenance


@dataclass
class Candidate:
    """The first value of a name, which is the one that gets recorded."""

    check: Check
    digest: str
    kept: Value | None  # None if it is identical to the golden, or was not worth a copy
    wanted: bool = False
    disagreements: list[list[str]] = field(default_factory=list)


@dataclass(frozen=True)
class Problem:
    lines: list[str]
    # missing and differs: recording mends it. Any other problem keeps the whole test from being recorded.
    status: Status


class Checks:
    def __init__(self, run: Run, item: pytest.Item) -> None:
        self._run = run
        self._item = item
        self.file, self.node, self.test = file_of(item), node_of(item), test_id_of(item)
        self._marked = marked_request(item)
        self._unnamed = 0
        self._spool = Spool()
        self._candidates: dict[tuple[str, Key], Candidate] = {}
        self._uncompared: dict[int, tuple[object, str]] = {}
        self._problems: list[Problem] = []
        self._closed = False
        self.uses: list[Use] = []
        self.known: dict[Rule, bool] = {}  # the entries that a check fell under, and whether one diverged
        self.unkept: list[str] = []

    def request(self, options: Mapping[str, Any]) -> Request:
        return with_parameters(self._marked.under(options, "the call"), self._item)

    def expect_comparison(self, token: object) -> None:
        frame = sys._getframe(3)
        self._uncompared[id(token)] = token, self._line_text((frame.f_code.co_filename, frame.f_lineno))

    def was_compared(self, token: object) -> None:
        self._uncompared.pop(id(token), None)

    def check(self, obj: object, request: Request, again: Callable[[], object] | None = None) -> None:
        """`again` computes the value once more, to show that it is reproducible before it is recorded."""
        self._refuse_misuse()
        value, holder = flatten(obj)
        with self._run.lock:
            device = self._run.device(request.device or (parse_device(holder) if holder else None))
            self._unnamed += request.name is None
            key = Key(self.test, request.name or f"#{self._unnamed}", request.dtype)
            check = Check(value, request, key, self._run.hardware(device), device is not None)
            try:
                check.store = self._run.shelf(self.file).find(check.hardware.id, key)
                status = self._judge(check)
                self._consider(check, status, again)
            except StoreError as error:
                status = "unusable"
                self._problems.append(Problem(failure.unusable(self._subject(check), error), status))
            self.uses.append((check.hardware.id, key.name, key.dtype, status, check.owner))
            del check.value  # it views the user's memory, which must be free to go

    def take_problems(self) -> list[Problem]:
        """Those that have not been reported yet."""
        problems, self._problems = self._problems, []
        for candidate in self._candidates.values():
            if candidate.wanted:
                problems += [Problem(lines, "unusable") for lines in candidate.disagreements]
                candidate.disagreements = []
        return problems

    def take_uncompared(self) -> list[Problem]:
        lines, self._uncompared = [line for _, line in self._uncompared.values()], {}
        return [Problem(failure.never_compared(line), "unusable") for line in lines]

    def values_to_leave(self) -> list[Pending]:
        found = []
        for (hardware, key), candidate in self._candidates.items():
            check = candidate.check
            if candidate.wanted and candidate.kept:
                options = tuple(layer.options.given() for layer in check.request.layers)
                replaces = check.store.digest(key) if check.store and check.owner == hardware else None
                golden = Golden(key, candidate.kept, check.provenance, options)
                found.append(Pending(Place(self.file, hardware), golden, self.node, replaces))
        return found

    def close(self) -> None:
        self._closed = True
        self._candidates.clear()
        self._spool.close()

    def _refuse_misuse(self) -> None:
        if self._closed:
            raise OptionError(f"this snapshot belongs to {self.node}, which has ended; use the running test's")
        hypothesis = sys.modules.get("hypothesis")
        if hypothesis and hypothesis.currently_in_test_context():
            raise OptionError(
                "a check under Hypothesis's @given would compare every example with one golden; "
                "use fixed inputs, such as snapshot.rng or pytest.mark.parametrize"
            )

    def _judge(self, check: Check) -> Status:
        entries = [
            entry
            for entry in self._run.project.config.known
            if entry.selects(self.node, check.key.name, check.hardware.id, check.is_same_setup)
            and any(selects(entry.layer, leaf.path, leaf.kind, check.key.dtype) for leaf in check.value.leaves)
        ]
        if check.store is None:
            lines = failure.missing(self._subject(check), self._run.shelf(self.file).owners(check.key))
            lines += [failure.known_but_missing(entry.layer.source) for entry in entries[-1:]]
            self._problems.append(Problem(lines, "unusable" if entries else "missing"))
            return "missing"
        for entry in entries:
            self.known.setdefault(entry, False)
        if _is_identical(check):
            return "passed"
        assert check.golden and check.owner
        verdict = compare(check.golden.value, check.value, self._policy(check, check.is_same_setup))
        if verdict.passed:
            return "passed"
        if entries and (covering := _covering(entries, verdict, check)):
            self.known |= dict.fromkeys(covering, True)
            return "known"
        lines = [failure.differs(self._subject(check), check.owner)]
        if not self._run.mode.excuses:
            lines += failure.details(check.golden, check.value, verdict, check.provenance, _inputs(check.request))
        self._problems.append(Problem(lines, "differs"))
        return "differs"

    def _consider(self, check: Check, status: Status, again: Callable[[], object] | None) -> None:
        """Keep what may have to be recorded, and note what speaks against recording it."""
        mode = self._run.mode
        if status == "known":
            return
        wanted = status != "passed" or mode.everything
        candidate = self._candidates.get((check.hardware.id, check.key))
        if candidate is None:
            candidate = Candidate(check, check.value.digest, self._keep(check, wanted))
            self._candidates[check.hardware.id, check.key] = candidate
        elif not mode.observes:
            self._compare_with_first(check, candidate, wanted)
        if not wanted:
            return
        candidate.wanted = True
        if mode.observes:
            return
        if not check.has_device and not named_hardware() and (accelerator := started_accelerator()):
            self._problems.append(Problem(failure.no_device(self._subject(check), accelerator.kind), "unusable"))
        elif again:
            policy = self._policy(check, lambda: True)
            strict = [replace(layer, options=replace(layer.options, near_tie=None)) for layer in policy.layers]
            first = candidate.kept if candidate.check is check and candidate.kept else check.value
            if not (verdict := compare(first, flatten(again())[0], replace(policy, layers=tuple(strict)))).passed:
                self._problems.append(Problem(failure.not_reproduced(self._subject(check), verdict), "unusable"))

    def _keep(self, check: Check, wanted: bool) -> Value | None:
        # A value that passes matters only if a later one of its name fails. That is rare, so a large one
        # is copied only under update.
        if not wanted and (_is_identical(check) or (check.value.nbytes > IN_MEMORY and not self._run.mode.excuses)):
            return None
        if wanted:
            _ = check.provenance  # as it is at the call
        try:
            return self._spool.keep(check.value)
        except StoreError as error:
            self.unkept.append(str(error))
            return None

    def _compare_with_first(self, check: Check, candidate: Candidate, wanted: bool) -> None:
        first = candidate.kept
        if first is None and check.golden and check.golden.value.digest == candidate.digest:
            first = check.golden.value
        if first is None:
            if wanted:
                self.unkept.append(f"{check.key.name} is large and used twice, so only `snapshot update` records it")
        elif not (verdict := compare(first, check.value, self._policy(check, lambda: True))).passed:
            first_line = self._line_text(candidate.check.line)
            candidate.disagreements.append(failure.disagreement(self._subject(check), first_line, verdict))

    def _policy(self, check: Check, same_setup: Callable[[], bool]) -> Policy:
        place = Place(self.file, check.hardware.id)
        return self._run.project.policy(place, check.key, self.node, check.request.layers, same_setup)

    def _subject(self, check: Check) -> failure.Subject:
        return failure.Subject(self._line_text(check.line), check.key, check.hardware.id, check.value.label)

    def _line_text(self, line: tuple[str, int]) -> str:
        return line_text(self._item.config, *line)


def _is_identical(check: Check) -> bool:
    return check.store is not None and check.store.digest(check.key) == check.value.digest


def _covering(entries: list[Rule], verdict: Verdict, check: Check) -> list[Rule]:
    """The known divergences that explain the failures, or none if one failure is left."""
    kinds = {leaf.path: leaf.kind for leaf in check.value.leaves}
    found = []
    for difference in verdict.failures:
        kind = kinds.get(difference.path, "")
        fitting = [entry for entry in entries if selects(entry.layer, difference.path, kind, check.key.dtype)]
        if not fitting:
            return []
        found += fitting
    return found


def _inputs(request: Request) -> dict[str, Value]:
    found = {}
    for name, obj in (request.inputs or {}).items():
        with suppress(UnsupportedValueError):  # they are only shown, and must not hide the failure
            found[name] = flatten(obj)[0]
    return found
