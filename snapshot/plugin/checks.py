"""The checks of one test. Each is compared at the call, and what it found waits for the test's end."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import pytest

from snapshot.compare.tolerance import selects
from snapshot.compare.verdict import Verdict, compare
from snapshot.config import Rule
from snapshot.errors import OptionError, StoreError, UnsupportedValueError
from snapshot.hardware.devices import parse_device
from snapshot.plugin.candidates import Candidates
from snapshot.plugin.check import Check, Problem, calling_line
from snapshot.plugin.identity import identity_of, line_text
from snapshot.plugin.outcome import Status, Use
from snapshot.plugin.request import Request, marked_request, with_parameters
from snapshot.plugin.run import Run
from snapshot.report import failure
from snapshot.store.model import Key
from snapshot.values.flatten import flatten
from snapshot.values.tree import Value


class Checks:
    def __init__(self, run: Run, item: pytest.Item) -> None:
        self._run = run
        self._item = item
        self._marked = marked_request(item)
        self._unnamed = 0
        self._uncompared: dict[int, tuple[object, tuple[str, int]]] = {}
        self._problems: list[Problem] = []
        self._closed = False
        self._process = os.getpid()
        self.test = identity_of(item)
        self.candidates = Candidates(run.mode)
        self.uses: list[Use] = []
        self.known: dict[Rule, bool] = {}  # the entries that a check fell under, and whether one diverged
        self.skipped_a_part = False

    def request(self, options: Mapping[str, Any]) -> Request:
        return with_parameters(self._marked.under(options, "the call"), self._item)

    def expect_comparison(self, token: object) -> None:
        self._uncompared[id(token)] = token, calling_line()

    def was_compared(self, token: object) -> None:
        self._uncompared.pop(id(token), None)

    def check(self, obj: object, request: Request, again: Callable[[], object] | None = None) -> None:
        """`again` computes the value once more, to show that it is reproducible before it is recorded."""
        self._refuse_misuse()
        value, holder = flatten(obj)
        run = self._run
        with run.lock:
            device = run.device(request.device or (parse_device(holder) if holder else None))
            self._unnamed += request.name is None
            key = Key(self.test.id, request.name or f"#{self._unnamed}", request.dtype)
            check = Check(run, self.test, value, request, key, run.hardware(device), device is not None)
            try:
                check.store = run.shelf(self.test.file).find(check.hardware.id, key)
                status = self._judge(check)
                if status != "known":
                    self.candidates.consider(check, status == "passed", again)
            except StoreError as error:
                status = "unusable"
                self._problems.append(Problem(failure.unusable(check.subject, error), status))
            except BaseException:
                # The test may catch it and go on, and then a value that was not shown to be fit would be recorded.
                self._problems.append(Problem(failure.unfinished(check.subject), "unusable"))
                raise
            self.uses.append((check.hardware.id, key.name, key.dtype, status, check.owner))
            del check.value  # it views the user's memory, which must be free to go

    def take_problems(self) -> list[Problem]:
        """Those that have not been reported yet."""
        problems, self._problems = self._problems, []
        return problems + self.candidates.take_problems()

    def take_uncompared(self) -> list[Problem]:
        lines, self._uncompared = [line for _, line in self._uncompared.values()], {}
        return [Problem(failure.never_compared(line_text(self.test.config, *line)), "unusable") for line in lines]

    def close(self) -> None:
        self._closed = True
        self.candidates.close()

    def _refuse_misuse(self) -> None:
        if self._closed:
            raise OptionError(f"this snapshot belongs to {self.test.node}, which has ended; use the running test's")
        if os.getpid() != self._process:
            raise OptionError("a check in a child process cannot fail the test; send the value back and check it there")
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
            if entry.selects(self.test.node, check.key.name, check.hardware.id, check.is_same_setup)
            and any(selects(entry.layer, leaf.path, leaf.kind, check.key.dtype) for leaf in check.value.leaves)
        ]
        if check.store is None:
            self._problems.append(self._missing(check, entries))
            return "missing"
        for entry in entries:
            self.known.setdefault(entry, False)
        if check.is_identical():
            return "passed"
        assert check.golden
        verdict = compare(check.golden.value, check.value, check.policy(check.is_same_setup))
        if verdict.passed:
            return "passed"
        if entries and (covering := _covering(entries, verdict, check)):
            self.known |= dict.fromkeys(covering, True)
            return "known"
        self._problems.append(self._differs(check, verdict))
        return "differs"

    def _missing(self, check: Check, known: list[Rule]) -> Problem:
        run = self._run
        lines = failure.missing(check.subject, run.shelf(self.test.file).owners(check.key))
        lines += [failure.known_but_missing(entry.layer.source) for entry in known[-1:]]
        move = None if run.mode.observes else run.orphans.move_for(check.place, check.key, check.value.digest)
        return Problem(lines, "unusable" if known else "missing", move)

    def _differs(self, check: Check, verdict: Verdict) -> Problem:
        assert check.golden and check.owner
        lines = [failure.differs(check.subject, check.owner)]
        if not self._run.mode.excuses:
            lines += failure.details(check.golden, check.value, verdict, check.provenance, _inputs(check.request))
        if self.skipped_a_part and check.request.name is None and check.owner == check.hardware.id:
            return Problem([*lines, failure.RENUMBERED], "unusable")
        return Problem(lines, "differs")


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
