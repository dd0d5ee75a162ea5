"""The values of one test that may have to be recorded, and what speaks against recording them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from snapshot.compare.verdict import compare
from snapshot.errors import StoreError
from snapshot.hardware.devices import named_hardware, started_accelerator
from snapshot.plugin.check import Check, Problem
from snapshot.plugin.mode import Mode
from snapshot.report import failure
from snapshot.store.model import Golden, Key
from snapshot.store.pending import Pending
from snapshot.store.spool import IN_MEMORY, Spool
from snapshot.values.flatten import flatten
from snapshot.values.tree import Value


@dataclass
class _Candidate:
    """The first value of a name, which is the one that gets recorded."""

    check: Check
    kept: Value | None  # None if it is identical to the golden, or was not worth a copy
    wanted: bool = False
    disagreements: list[list[str]] = field(default_factory=list)


class Candidates:
    def __init__(self, mode: Mode) -> None:
        self._mode = mode
        self._spool = Spool()
        self._by_key: dict[tuple[str, Key], _Candidate] = {}
        self._problems: list[Problem] = []
        self.unkept: list[str] = []  # why a value could not be copied

    def consider(self, check: Check, passed: bool, again: Callable[[], object] | None) -> None:
        """`again` computes the value once more, to show that it is reproducible before it is recorded."""
        wanted = not passed or self._mode.everything
        candidate = self._by_key.get((check.hardware.id, check.key))
        if candidate is None:
            kept = self._keep(check.value) if wanted or self._may_be_wanted(check) else None
            candidate = self._by_key[check.hardware.id, check.key] = _Candidate(check, kept)
        elif not self._mode.observes:
            self._compare_with_first(check, candidate, wanted)
        if wanted:
            candidate.wanted = True
            _ = candidate.check.provenance  # as it is at the call
            if not self._mode.observes and (lines := _objection(check, candidate, again)):
                self._problems.append(Problem(lines, "unusable"))

    def take_problems(self) -> list[Problem]:
        """Those that have not been reported yet."""
        problems, self._problems = self._problems, []
        for candidate in self._by_key.values():
            if candidate.wanted and candidate.disagreements:
                problems += [Problem(lines, "unusable") for lines in candidate.disagreements]
                candidate.disagreements = []
        return problems

    def to_leave(self) -> list[Pending]:
        found = []
        for (hardware, key), candidate in self._by_key.items():
            check = candidate.check
            if candidate.wanted and candidate.kept:
                options = tuple(layer.options.given() for layer in check.request.layers)
                replaces = check.store.digest(key) if check.store and check.owner == hardware else None
                golden = Golden(key, candidate.kept, check.provenance, options)
                found.append(Pending(check.place, golden, check.test.node, replaces))
        return found

    def close(self) -> None:
        self._by_key.clear()
        self._spool.close()

    def _may_be_wanted(self, check: Check) -> bool:
        # A value that passes matters only if a later one of its name fails. That is rare, so a large one
        # is copied only under update.
        return not check.is_identical() and (self._mode.excuses or check.value.nbytes <= IN_MEMORY)

    def _keep(self, value: Value) -> Value | None:
        try:
            return self._spool.keep(value)
        except StoreError as error:
            self.unkept.append(str(error))
            return None

    def _compare_with_first(self, check: Check, candidate: _Candidate, wanted: bool) -> None:
        if check.digest == candidate.check.digest:
            if wanted and not candidate.kept:
                candidate.kept = self._keep(check.value)
            return
        first = candidate.kept
        if first is None and check.golden and check.golden.value.digest == candidate.check.digest:
            first = check.golden.value
        if first is None:
            if wanted:
                self.unkept.append(f"{check.key.name} is large and used twice, so only `snapshot update` records it")
        elif not (verdict := compare(first, check.value, check.policy(lambda: True))).passed:
            # If the first value passed and this one did not, its failure shows the same numbers already.
            shown = None if wanted and not candidate.wanted and not self._mode.excuses else verdict
            candidate.disagreements.append(failure.disagreement(check.subject, candidate.check.line, shown))
        elif wanted and not candidate.kept:  # it fails only because its golden is of another setup
            candidate.kept = self._keep(first)


def _objection(check: Check, candidate: _Candidate, again: Callable[[], object] | None) -> list[str] | None:
    if not check.has_device and not named_hardware() and (accelerator := started_accelerator()):
        return failure.no_device(check.subject, accelerator.kind)
    if not again:
        return None
    policy = check.policy(lambda: True)
    strict = [layer._replace(options=layer.options._replace(near_tie=None)) for layer in policy.layers]
    # The copy, since `again` may write into the memory that it returned before.
    first = candidate.kept if candidate.check is check and candidate.kept else check.value
    verdict = compare(first, flatten(again())[0], replace(policy, layers=tuple(strict)))
    return None if verdict.passed else failure.not_reproduced(check.subject, verdict)
