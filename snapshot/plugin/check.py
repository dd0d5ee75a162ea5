"""Take each checked value, find its golden, and pass it at once if the two are identical.

Most values are, so the code that compares and words is imported only for the first value that is not.
"""

import os
import sys
import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from snapshot.config import Rule
from snapshot.errors import OptionError, SnapshotError, StoreError
from snapshot.hardware.devices import Hardware, parse_device
from snapshot.hardware.provenance import Provenance, provenance
from snapshot.node_ids import AXES
from snapshot.plugin.idle_rules import idle_rules_of
from snapshot.plugin.options import Settings, marker_settings, refuse_unmatched_paths, with_parameters
from snapshot.plugin.run import Run
from snapshot.runs.items import identity_of, parameters_of
from snapshot.runs.outcome import Status, Use
from snapshot.store.model import Golden, Key, Place, Recorded
from snapshot.store.reader import Store
from snapshot.text import matches, visible
from snapshot.values.flatten import flatten
from snapshot.values.tree import Value

if TYPE_CHECKING:
    from snapshot.plugin.judge import Judge
    from snapshot.plugin.traces import Traced
    from snapshot.trace.tracer import Tracer

_PLUGIN_FOLDER = str(Path(__file__).parent)

# Computes a value once more, to show that it is reproducible before it is recorded.
Recompute = Callable[[], object]


class Problem(NamedTuple):
    """A reason to fail the test. An update excuses a missing or differing golden, but never an unusable value."""

    lines: list[str]
    status: Status
    move: tuple[str, str] | None = None  # The old and the new node id, if a rename seems to be the cause.


class Check:
    """A value, and the golden that its key finds. Whatever costs time is worked out on first use."""

    store: Store | None = None  # The store that holds the golden.
    traced: "Traced | None" = None  # Set if the value is a trace.

    def __init__(
        self, file: str, key: Key, value: Value, settings: Settings, hardware: Hardware, names_device: bool
    ) -> None:
        self.place = Place(file, hardware.id)
        self.key = key
        self.value = value  # It is deleted when the check returns, and the digest stays.
        self.digest = value.digest
        self.settings = settings
        self.hardware = hardware
        self.names_device = names_device
        self.line = calling_line()

    @cached_property
    def golden(self) -> Golden | None:
        return self.store.golden(self.key) if self.store else None

    @cached_property
    def provenance(self) -> Provenance:
        return provenance(self.hardware)

    @property
    def owner(self) -> str | None:
        """The hardware whose golden it has."""
        return self.store.place.hardware if self.store else None

    def is_identical(self) -> bool:
        return self.store is not None and self.store.digest(self.key) == self.digest

    def is_same_setup(self) -> bool:
        if not (self.store and self.golden):
            return False
        return Recorded(self.store.place, self.golden).has_setup(self.hardware.id, self.provenance)


class Checks:
    """The checks of one test. Each is compared at the call, and its problems wait for the end of the test."""

    def __init__(self, run: Run, item: pytest.Item) -> None:
        self.run = run
        self.item = item
        self._marker_settings = marker_settings(item)
        self.test = identity_of(item)
        self.uses: list[Use] = []
        self.problems: list[Problem] = []  # Those that have not been handed to a report yet.
        self.known: dict[Rule, bool] = {}  # Each known divergence that covered a check, and whether one diverged.
        self.identical: dict[tuple[Place, Key], Check] = {}  # The first value of each name, if it needed no judge.
        self.uncompared: dict[int, tuple[object, tuple[str, int]]] = {}  # Each unused snapshot(...), with its line.
        self.skipped_a_part = False  # A subtest was skipped or a check was refused.
        self.matched_rules: list[str] = []  # The rules that it was the first in this process to match.
        self.judge: Judge | None = None
        self.tracer: Tracer | None = None  # The trace that is under way.
        # The judge must see every value that may be recorded, and every one that a known divergence may cover.
        self._judges_all = run.mode.records_all or any(matches(rule.test, self.test.node) for rule in run.config.known)
        self._has_axes = not parameters_of(item).keys().isdisjoint(AXES)
        self._idle_rules = idle_rules_of(item.config)
        self._unnamed = 0
        self._closed = False
        self._process = os.getpid()
        self._thread = threading.get_ident()

    def settings(self, options: Mapping[str, Any]) -> Settings:
        try:
            settings = self._marker_settings.overridden(options, "the call")
            return with_parameters(settings, self.item) if self._has_axes else settings
        except SnapshotError as error:
            self._note_refusal(error)
            raise

    def check(self, obj: object, settings: Settings, again: Recompute | None = None) -> None:
        try:
            self._refuse_misuse()
            value, held_on = flatten(obj, settings.ignoring() if settings.layers else None)
            refuse_unmatched_paths(settings, value)
            with self.run.lock:
                self._look_up_and_judge(self.new_check(value, held_on, settings), again)
        except SnapshotError as error:
            self._note_refusal(error)
            raise

    def trace(self, make_tracer: Callable[[], "Tracer"], settings: Settings) -> object:
        from snapshot.plugin.traces import Traced

        try:
            self._refuse_misuse()
            self.tracer = tracer = make_tracer()
            try:
                Traced(self, tracer, settings).check()
            finally:
                self.tracer = None
        except SnapshotError as error:
            self._note_refusal(error)
            raise
        result, tracer.result = tracer.result, None
        return result

    def tap(self, value: object, name: str) -> object:
        if self.tracer is None:
            self._note_refusal(error := OptionError("tap works only inside the function that snapshot.trace calls"))
            raise error
        return self.tracer.tap(value, name)

    def judge_trace(self, check: Check, error: StoreError | None) -> None:
        """Judge a trace after its first run. `error` says why its golden could not be read, if it could not."""
        refuse_unmatched_paths(check.settings, check.value)
        with self.run.lock:
            self._look_up_and_judge(check, None, error)

    def new_check(self, value: Value, held_on: str | None, settings: Settings) -> Check:
        machine = self.run.machine
        device = machine.device(settings.device or (parse_device(held_on) if held_on else None))
        self._unnamed += settings.name is None
        key = Key(self.test.id, settings.name or f"#{self._unnamed}", settings.dtype)
        return Check(self.test.file, key, value, settings, machine.hardware(device), device is not None)

    def _look_up_and_judge(self, check: Check, again: Recompute | None, earlier: StoreError | None = None) -> None:
        status: Status = "passed"
        try:
            if earlier:
                raise earlier
            check.store = self.run.lookup.find(check.place, check.key)
            if self.judge is None and not self._judges_all and check.is_identical():
                self.identical.setdefault((check.place, check.key), check)
            else:
                status = self.ensure_judge().judge(check, again)
        except StoreError as error:
            status = "unusable"
            self.ensure_judge().note_error(check, error)
        except BaseException:
            # The test may catch this and go on, and must then not record a value that was never fully checked.
            self.ensure_judge().note_error(check, None)
            raise
        self.uses.append(Use(check.hardware.id, check.key.name, check.key.dtype, status, check.owner))
        if self._idle_rules:
            self.matched_rules += self._idle_rules.take_matching(self.test.node, check.key, check.value)
        del check.value  # It views the user's memory, which must be free to go.

    def ensure_judge(self) -> "Judge":
        if self.judge is None:
            from snapshot.plugin.judge import Judge

            self.judge = Judge(self)
        return self.judge

    def expect_comparison(self, token: object) -> None:
        self.uncompared[id(token)] = token, calling_line()

    def was_compared(self, token: object) -> None:
        self.uncompared.pop(id(token), None)

    def close(self) -> None:
        self._closed = True
        self.identical.clear()
        if self.judge:
            self.judge.candidates.close()

    def _note_refusal(self, error: SnapshotError) -> None:
        """Remember a refused check. The test may catch the error, and one in another thread never reaches pytest."""
        self.skipped_a_part = True
        if threading.get_ident() != self._thread:
            self.problems.append(Problem([visible(f"a check in another thread was refused: {error}")], "unusable"))

    def _refuse_misuse(self) -> None:
        if self.tracer:
            reason = "it would see goldens in place of the real values, and run more than once"
            self.tracer.refuse(OptionError(f"a trace cannot hold a check or another trace, since {reason}; use tap"))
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


def calling_line() -> tuple[str, int]:
    """Return the file and the number of the nearest line outside the plugin."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename.startswith(_PLUGIN_FOLDER):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
