"""The checks of one test. Each is compared at the call, and what it found waits for the test's end.

Most values are identical to their goldens. Comparing and wording are imported for the first that is not.
"""

import os
import sys
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import pytest

from snapshot.config import Rule
from snapshot.errors import OptionError, SnapshotError, StoreError
from snapshot.hardware.devices import parse_device
from snapshot.plugin.check import Check, Problem, calling_line
from snapshot.plugin.identity import identity_of, line_text, parameters_of
from snapshot.plugin.outcome import Status, Use
from snapshot.plugin.request import Request, marked_request, with_parameters
from snapshot.plugin.run import Run
from snapshot.store.model import Key
from snapshot.store.pending import Pending
from snapshot.text import matches, visible
from snapshot.values.flatten import flatten
from snapshot.values.tree import Value

if TYPE_CHECKING:
    from snapshot.plugin.judge import Judge


class Checks:
    def __init__(self, run: Run, item: pytest.Item) -> None:
        self._run = run
        self._item = item
        self._marked = marked_request(item)
        self._has_parameters = not parameters_of(item).keys().isdisjoint(("device", "dtype"))
        self._unnamed = 0
        self._uncompared: dict[int, tuple[object, tuple[str, int]]] = {}
        self._problems: list[Problem] = []
        self._closed = False
        self._process = os.getpid()
        self._thread = threading.get_ident()
        self.test = identity_of(item)
        self._judge: Judge | None = None
        self._identical: dict[tuple[str, Key], Check] = {}  # first uses of names, which the judge has not seen
        # It must see every value that may be recorded, and every one that a known divergence may cover.
        self._judges_all = run.mode.everything or any(matches(rule.test, self.test.node) for rule in run.config.known)
        self.uses: list[Use] = []
        self.known: dict[Rule, bool] = {}  # the entries that a check fell under, and whether one diverged
        self.skipped_a_part = False

    def request(self, options: Mapping[str, Any]) -> Request:
        try:
            request = self._marked.under(options, "the call")
            return with_parameters(request, self._item) if self._has_parameters else request
        except SnapshotError as error:
            self._note_refusal(error)
            raise

    def expect_comparison(self, token: object) -> None:
        self._uncompared[id(token)] = token, calling_line()

    def was_compared(self, token: object) -> None:
        self._uncompared.pop(id(token), None)

    def check(self, obj: object, request: Request, again: Callable[[], object] | None = None) -> None:
        """`again` computes the value once more, to show that it is reproducible before it is recorded."""
        try:
            self._refuse_misuse()
            value, holder = flatten(obj)
            with self._run.lock:
                self._check(value, holder, request, again)
        except SnapshotError as error:
            self._note_refusal(error)
            raise

    def _check(self, value: Value, holder: str | None, request: Request, again: Callable[[], object] | None) -> None:
        run = self._run
        device = run.device(request.device or (parse_device(holder) if holder else None))
        self._unnamed += request.name is None
        key = Key(self.test.id, request.name or f"#{self._unnamed}", request.dtype)
        check = Check(run, self.test, value, request, key, run.hardware(device), device is not None)
        try:
            check.store = run.shelf(self.test.file).find(check.hardware.id, key)
            status = self._status(check, again)
        except StoreError as error:
            status = "unusable"
            from snapshot.report.failure import unusable

            self._problems.append(Problem(unusable(check.subject, error), status))
        except BaseException:
            from snapshot.report.failure import unfinished

            # The test may catch it and go on, and then a value that was not shown to be fit would be recorded.
            self._problems.append(Problem(unfinished(check.subject), "unusable"))
            raise
        self.uses.append((check.hardware.id, key.name, key.dtype, status, check.owner))
        del check.value  # it views the user's memory, which must be free to go

    def _note_refusal(self, error: SnapshotError) -> None:
        """The test may catch the error, and one in another thread never reaches pytest."""
        self.skipped_a_part = True
        if threading.get_ident() != self._thread:
            self._problems.append(Problem([visible(f"a check in another thread was refused: {error}")], "unusable"))

    def _status(self, check: Check, again: Callable[[], object] | None) -> Status:
        slot = check.hardware.id, check.key
        if self._judge is None:
            if not self._judges_all and check.is_identical():
                self._identical.setdefault(slot, check)
                return "passed"
            from snapshot.plugin.judge import Judge

            self._judge = Judge(self._run, self._problems, self.known)
        if first := self._identical.pop(slot, None):
            self._judge.candidates.consider(first, True, None)
        return self._judge.judge(check, again, renumbered=self.skipped_a_part)

    @property
    def unkept(self) -> list[str]:
        """Why values could not be copied."""
        return self._judge.candidates.unkept if self._judge else []

    def to_leave(self) -> list[Pending]:
        return self._judge.candidates.to_leave() if self._judge else []

    def take_problems(self) -> list[Problem]:
        """Those that have not been reported yet."""
        problems = self._problems + (self._judge.candidates.take_problems() if self._judge else [])
        self._problems.clear()
        return problems

    def take_uncompared(self) -> list[Problem]:
        if not self._uncompared:
            return []
        from snapshot.report import failure

        lines, self._uncompared = [line for _, line in self._uncompared.values()], {}
        return [Problem(failure.never_compared(line_text(self.test.config, *line)), "unusable") for line in lines]

    def close(self) -> None:
        self._closed = True
        self._identical.clear()
        if self._judge:
            self._judge.candidates.close()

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
