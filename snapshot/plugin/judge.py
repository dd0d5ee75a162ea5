"""The checks of one test that the index alone does not pass: their verdicts, and what may be recorded."""

from collections.abc import Callable
from contextlib import suppress

from snapshot.compare.tolerance import selects
from snapshot.compare.verdict import Verdict, compare
from snapshot.config import Rule
from snapshot.errors import UnsupportedValueError
from snapshot.plugin.candidates import Candidates
from snapshot.plugin.check import Check, Problem
from snapshot.plugin.outcome import Status
from snapshot.plugin.request import Request
from snapshot.plugin.run import Run
from snapshot.report import failure
from snapshot.values.flatten import flatten
from snapshot.values.tree import Value


class Judge:
    def __init__(self, run: Run, problems: list[Problem], known: dict[Rule, bool]) -> None:
        """It adds what it finds to `problems` and `known`."""
        self._run = run
        self._problems = problems
        self._known = known
        self.candidates = Candidates(run.mode)

    def judge(self, check: Check, again: Callable[[], object] | None, *, renumbered: bool) -> Status:
        """`renumbered`: a part of the test was skipped, so an unnamed check may have another's number."""
        status = self._status(check, renumbered)
        if status != "known":
            self.candidates.consider(check, status == "passed", again)
        return status

    def _status(self, check: Check, renumbered: bool) -> Status:
        entries = [
            entry
            for entry in self._run.config.known
            if entry.selects(check.test.node, check.key.name, check.hardware.id, check.is_same_setup)
            and any(selects(entry.layer, leaf.path, leaf.kind, check.key.dtype) for leaf in check.value.leaves)
        ]
        if check.store is None:
            self._problems.append(self._missing(check, entries))
            return "missing"
        for entry in entries:
            self._known.setdefault(entry, False)
        if check.is_identical():
            return "passed"
        assert check.golden
        verdict = compare(check.golden.value, check.value, check.policy(check.is_same_setup))
        if verdict.passed:
            return "passed"
        if entries and (covering := _covering(entries, verdict, check)):
            self._known |= dict.fromkeys(covering, True)
            return "known"
        self._problems.append(self._differs(check, verdict, renumbered))
        return "differs"

    def _missing(self, check: Check, known: list[Rule]) -> Problem:
        run = self._run
        lines = failure.missing(check.subject, run.shelf(check.test.file).owners(check.key))
        lines += [failure.known_but_missing(entry.layer.source) for entry in known[-1:]]
        move = None if run.mode.observes else run.orphans.move_for(check.place, check.key, check.digest)
        return Problem(lines, "unusable" if known else "missing", move)

    def _differs(self, check: Check, verdict: Verdict, renumbered: bool) -> Problem:
        assert check.golden and check.owner
        lines = [failure.differs(check.subject, check.owner)]
        if not self._run.mode.excuses:
            lines += failure.details(check.golden, check.value, verdict, check.provenance, _inputs(check.request))
        if renumbered and check.request.name is None and check.owner == check.hardware.id:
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
