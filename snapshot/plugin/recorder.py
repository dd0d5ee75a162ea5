"""Gather what the checks of one test find. This is the only object that a check changes."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import NoReturn

import pytest

from snapshot.errors import BadReference, OptionError, StoreError
from snapshot.hardware.devices import parse_device
from snapshot.hardware.ids import ANY
from snapshot.plugin import problems
from snapshot.plugin.candidates import Candidate
from snapshot.plugin.model import Check, Problem, Result
from snapshot.plugin.options import Settings
from snapshot.plugin.references import reference_key
from snapshot.plugin.refusals import IN_CHILD, Refusals
from snapshot.plugin.run import Run
from snapshot.project.config import Rule
from snapshot.runs.items import identity_of, without_folders
from snapshot.runs.outcome import Status, Use
from snapshot.store.model import Key, Place
from snapshot.store.spool import Spool
from snapshot.values.tree import Value


class Recorder:
    """Each check is compared at its call, and its problems wait here for the end of the test."""

    def __init__(self, run: Run, item: pytest.Item) -> None:
        self.run = run
        self.test = identity_of(item)
        self._without_folders = partial(without_folders, item)
        self.refusals = Refusals(item)
        self.spool = Spool()  # It holds the copies of the values that may be recorded.
        self.uses: list[Use] = []
        self.known: dict[Rule, bool] = {}  # Each known divergence that covered a check, and whether one diverged.
        self.other_setups: list[list[str]] = []
        self.step_notes: list[str] = []
        self._verbosity: int = item.config.getoption("verbose", 0)
        self._candidates: dict[tuple[Place, Key], Candidate] = {}
        self._problems: list[Problem] = []
        self._uncompared: dict[object, str] = {}  # Each snapshot(...) that has not met a value, with its line.
        self._differed: Counter[str] = Counter()  # By line.
        self._skipped_a_subtest = False
        self._numbers = count(1)  # For the checks that have no name.

    def __reduce__(self) -> NoReturn:
        with self.refusals:  # A process pool pickles what it is to run, and keeps the error in a future.
            raise OptionError(IN_CHILD)

    @property
    def skipped_a_part(self) -> bool:
        return self._skipped_a_subtest or self.refusals.has_any

    @property
    def candidates(self) -> list[Candidate]:
        return list(self._candidates.values())

    def new_check(self, line: str, settings: Settings, value: Value, held_on: str | None) -> Check:
        """Give a call its key and its hardware. `held_on` is the accelerator that holds the value, if one does."""
        run, test = self.run, self.test
        device = run.machine.device(settings.device or (parse_device(held_on) if held_on else None))
        hardware = run.machine.hardware(device)
        key = Key(test.id, settings.name or f"#{next(self._numbers)}", settings.dtype)
        is_for_any = settings.is_for_any or run.files_for_any(test.node, key, value)
        place = Place(test.file, hardware.id)
        home, names_device = Place(test.file, ANY) if is_for_any else place, is_for_any or device is not None
        is_doubtful = settings.name is None and self.skipped_a_part
        return Check(
            line,
            test.node,
            key,
            settings,
            hardware,
            place,
            home,
            names_device,
            is_doubtful,
            self._verbosity,
            self._differed[line],
            self._without_folders,
        )

    @contextmanager
    def checking(self, check: Check, value: Value) -> Iterator[None]:
        """Keep other threads out, and fail the test if the check does not get to its end."""
        with self.run.lock:
            if self.refusals.has_ended:  # The test may have ended while another thread read this value.
                self.refusals.refuse_out_of_reach()
            earlier = len(self.uses)
            try:
                yield
            except StoreError as error:
                del self.uses[earlier:]
                status: Status = "unjudged" if isinstance(error, BadReference) else "unusable"
                self.add(
                    check, value, Result(status, problem=problems.unusable(check, value, error)._replace(status=status))
                )
            except BaseException:
                # The test may catch this and go on, and must then not record a value that was never fully checked.
                self.add_problem(problems.unfinished(check, value))
                raise
            finally:
                self.run.project.release()

    def add(self, check: Check, value: Value, result: Result) -> None:
        owner = result.found.owner if result.found else None
        reference = reference_key(self.run.project, check, result.found)
        self.uses.append(Use(check.home.hardware, check.key.name, check.key.dtype, result.status, owner, reference))
        self._differed[check.line] += result.status == "differs"
        self.step_notes += result.step_notes
        if result.problem:
            self.add_problem(result.problem._replace(is_against_reference=bool(reference)))
        for entry, has_diverged in result.known.items():
            self.known[entry] = has_diverged or self.known.get(entry, False)
        if result.other_setup is not None:
            self.other_setups.append(result.other_setup)
        self.run.note_matching_rules(check, value)

    def add_problem(self, problem: Problem) -> None:
        self._problems.append(problem)

    def first_of(self, check: Check) -> Candidate | None:
        return self._candidates.get((check.home, check.key))

    def keep(self, candidate: Candidate) -> None:
        if candidate.objections and candidate.is_wanted:
            self._problems += candidate.objections
            candidate = candidate._replace(objections=())
        self._candidates[candidate.check.home, candidate.check.key] = candidate

    def expect_comparison(self, token: object) -> None:
        self._uncompared[token] = self.refusals.calling_line()

    def note_compared(self, token: object) -> None:
        self._uncompared.pop(token, None)

    def note_skipped_subtest(self) -> None:
        self._skipped_a_subtest = True

    def end_call(self) -> None:
        self._problems += map(problems.never_compared, self._uncompared.values())
        self._uncompared.clear()

    def end_test(self) -> None:
        """Refuse later checks. One that another thread is making at this moment still counts."""
        with self.run.lock:
            self.refusals.has_ended = True

    def take_problems(self) -> list[Problem]:
        """Return the problems that were found since the last call."""
        found, self._problems = self._problems, []
        return [*found, *map(problems.refused, self.refusals.take())]

    def close(self) -> None:
        self.refusals.has_ended = True
        self._candidates.clear()
        self.spool.close()
