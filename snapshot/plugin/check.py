"""Take each checked value, find its golden, and pass it at once if the two are identical.

Most values are, so the code that compares and words is imported only for the first value that is not.
"""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import pytest

from snapshot.errors import OptionError, StoreError
from snapshot.hardware.devices import Hardware, parse_device
from snapshot.hardware.ids import ANY
from snapshot.hardware.provenance import Provenance, provenance
from snapshot.plugin.idle_rules import idle_rules_of
from snapshot.plugin.options import Settings, marker_settings, refuse_unmatched_paths, with_parameters
from snapshot.plugin.refusals import IN_CHILD, Line, Refusals, calling_line
from snapshot.plugin.run import Run
from snapshot.project.config import Rule
from snapshot.project.node_ids import AXES
from snapshot.runs.items import identity_of, parameters_of
from snapshot.runs.outcome import Status, Use
from snapshot.store.model import Golden, Key, Place, Recorded
from snapshot.store.reader import Store
from snapshot.text import matches
from snapshot.values.flatten import flatten
from snapshot.values.tree import Value

if TYPE_CHECKING:
    from snapshot.plugin.judge import Judge
    from snapshot.plugin.traces import Traced
    from snapshot.trace.tracer import Tracer

# Computes a value once more, to show that it is reproducible before it is recorded.
Recompute = Callable[[], object]

_place = lru_cache(Place)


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
        self,
        place: Place,
        key: Key,
        value: Value,
        settings: Settings,
        hardware: Hardware,
        names_device: bool,
        line: Line,
    ) -> None:
        self.place = place
        self.home = Place(place.file, ANY) if settings.is_for_any else place  # Where its golden is filed.
        self.key = key
        self.value = value  # It is deleted when the check returns, and the digest stays.
        self.digest = value.digest
        self.settings = settings
        self.hardware = hardware
        self.names_device = names_device
        self.line = line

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
        return Recorded(self.store.place, self.golden).has_setup(self.home.hardware, self.provenance)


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
        self.uncompared: dict[int, tuple[object, Line]] = {}  # Each unused snapshot(...), with its line.
        self.left_a_part = False  # A subtest was skipped.
        self.refusals = Refusals(item)
        self.matched_rules: list[str] = []  # The rules that it was the first in this process to match.
        self.judge: Judge | None = None
        self.tracer: Tracer | None = None  # The trace that is under way.
        # The judge must see every value that may be recorded, and every one that a known divergence may cover.
        self._judges_all = run.mode.records_all or any(matches(rule.test, self.test.node) for rule in run.config.known)
        self._has_axes = not parameters_of(item).keys().isdisjoint(AXES)
        self._idle_rules = idle_rules_of(item.config)
        self._unnamed = 0

    def __reduce__(self) -> NoReturn:
        with self.refusals:  # A process pool pickles what it is to run, and keeps the error in a future.
            raise OptionError(IN_CHILD)

    def settings(self, options: Mapping[str, Any]) -> Settings:
        with self.refusals:
            settings = self._marker_settings.overridden(options, "the call")
            return with_parameters(settings, self.item) if self._has_axes else settings

    @property
    def skipped_a_part(self) -> bool:
        return self.left_a_part or self.refusals.has_any

    def check(self, obj: object, settings: Settings, again: Recompute | None = None) -> None:
        with self.refusals:
            self._refuse_misuse()
            try:
                value, held_on = flatten(obj, settings.ignoring() if settings.layers else None)
            except Exception as error:  # The value's own library may be the one that refuses.
                self.refusals.note(error)
                raise
            if settings.layers:
                refuse_unmatched_paths(settings, value)
            with self.run.lock:
                self._look_up_and_judge(self.new_check(value, held_on, settings, calling_line()), again)

    def trace(self, make_tracer: Callable[[], "Tracer"], settings: Settings) -> object:
        from snapshot.plugin.traces import Traced

        with self.refusals:
            self._refuse_misuse()
            self.tracer = tracer = make_tracer()
            try:
                Traced(self, tracer, settings).check()
            finally:
                self.tracer = None
        result, tracer.result = tracer.result, None
        return result

    def tap(self, value: object, name: str) -> object:
        with self.refusals:
            self.refusals.refuse_out_of_reach()
            if self.tracer is None:
                raise OptionError("tap works only inside the function that snapshot.trace calls")
            return self.tracer.tap(value, name)

    def judge_trace(self, check: Check, error: StoreError | None) -> None:
        """Judge a trace after its first run. `error` says why its golden could not be read, if it could not."""
        refuse_unmatched_paths(check.settings, check.value)
        with self.run.lock:
            self._look_up_and_judge(check, None, error)

    def new_check(self, value: Value, held_on: str | None, settings: Settings, line: Line) -> Check:
        machine = self.run.machine
        device = machine.device(settings.device or (parse_device(held_on) if held_on else None))
        self._unnamed += settings.name is None
        key = Key(self.test.id, settings.name or f"#{self._unnamed}", settings.dtype)
        for rule in self.run.config.for_any:
            if rule.files_for_any(self.test.node, key.name, key.dtype or value.label):
                settings = settings._replace(is_for_any=True)
        names_device = device is not None or settings.is_for_any
        hardware = machine.hardware(device)
        return Check(_place(self.test.file, hardware.id), key, value, settings, hardware, names_device, line)

    def _look_up_and_judge(self, check: Check, again: Recompute | None, earlier: StoreError | None = None) -> None:
        if self.refusals.has_ended:  # The test may have ended while another thread read this value.
            self.refusals.refuse_out_of_reach()
        status: Status = "passed"
        try:
            if earlier:
                raise earlier
            check.store = self.run.lookup.find(check.home, check.key)
            if self.judge is None and not self._judges_all and check.is_identical():
                self.identical.setdefault((check.home, check.key), check)
            else:
                status = self.ensure_judge().judge(check, again)
        except StoreError as error:
            status = "unusable"
            self.ensure_judge().problems.note_error(check, error)
        except BaseException:
            # The test may catch this and go on, and must then not record a value that was never fully checked.
            self.ensure_judge().problems.note_error(check, None)
            raise
        self.uses.append(Use(check.home.hardware, check.key.name, check.key.dtype, status, check.owner))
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
        self.refusals.has_ended = True
        self.identical.clear()
        if self.judge:
            self.judge.candidates.close()

    def _refuse_misuse(self) -> None:
        if self.tracer:
            reason = "it would see goldens in place of the real values, and run more than once"
            self.tracer.refuse(OptionError(f"a trace cannot hold a check or another trace, since {reason}; use tap"))
        self.refusals.refuse_out_of_reach()
