"""Work out which value a name would record, and what speaks against that.

Values that share a name share a golden. The first is the one to record, so the later ones must match it. A result of
`generate` or `trace` must also come out the same in another run.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from snapshot.compare.options import recorded_options
from snapshot.compare.verdict import TraceComparison, Verdict, compare
from snapshot.errors import SnapshotError, StoreError
from snapshot.hardware.devices import named_hardware, started_accelerator
from snapshot.hardware.provenance import Provenance, provenance
from snapshot.plugin import problems
from snapshot.plugin.model import Check, Problem, Result
from snapshot.plugin.run import Run
from snapshot.store.model import Golden
from snapshot.store.pending import Pending
from snapshot.store.spool import IN_MEMORY, Spool
from snapshot.trace.run import TraceRun
from snapshot.trace.tracer import Tracer, size_advice
from snapshot.values.flatten import flatten
from snapshot.values.steps import is_trace
from snapshot.values.tree import Value


class Candidate(NamedTuple):
    """The first value that a test checks under one name. If that name needs a golden, this value becomes it."""

    check: Check
    digest: str
    replaces: str | None  # The digest of this hardware's own golden.
    copy: Value | None = None  # None if the value is identical to its golden, or was not worth copying.
    copy_error: str | None = None
    is_wanted: bool = False  # Whether some check asks for the name to be recorded.
    provenance: Provenance | None = None  # It is taken at that check.
    objections: tuple[Problem, ...] = ()  # They fail the test only if the name is to be recorded.
    size_advice: str | None = None  # What would make a large trace smaller.

    def pending(self) -> Pending | None:
        if self.provenance is None or self.copy is None:
            return None
        golden = Golden(self.check.key, self.copy, self.provenance, recorded_options(self.check.settings.option_sets))
        return Pending(self.check.home, golden, self.check.node, self.replaces)


def value_candidate(
    run: Run, spool: Spool, first: Candidate | None, check: Check, value: Value, result: Result
) -> Candidate:
    """Return the candidate of a name after one more of its values. `first` is the one that it had before."""
    is_wanted = _is_wanted(run, result)
    if first is None:
        # A value that passes matters only if a later one of its name fails. That is rare, so a large one is copied
        # only under update.
        is_identical = result.found and result.found.digest == value.digest
        may_matter = not is_identical and (run.mode.mismatch_passes or value.nbytes <= IN_MEMORY)
        copy, error = _copy(spool, value) if is_wanted or may_matter else (None, None)
        candidate = Candidate(check, value.digest, _replaced_digest(result), copy, error)
    elif run.mode.observes:
        return first
    else:
        candidate = _after_later_value(run, spool, first, check, value, result)
    if not is_wanted:
        return candidate
    return _wanted(candidate, None if run.mode.observes else _without_device(check, value))


def trace_candidate(
    run: Run,
    spool: Spool,
    first: Candidate | None,
    check: Check,
    value: Value,
    result: Result,
    tracer: Tracer,
    *,
    is_free: bool,
) -> Candidate:
    """What a trace records is a free run, in which no golden was handed on. `is_free` says whether `value` is one."""
    if run.mode.observes:
        return value_candidate(run, spool, first, check, value, result)
    is_wanted = _is_wanted(run, result)

    def replay(trace: Value) -> Verdict:
        comparison = TraceComparison(trace, run.policy(check))
        _run_again(run, tracer, spool, check, comparison)
        return Verdict(comparison.differences())

    if first:
        if first.copy and is_trace(first.copy):
            if failures := replay(first.copy).failures:
                first = _objected(first, problems.disagreement(check, value, first.check, first.copy, failures[:1]))
        elif is_wanted or first.is_wanted:
            first = _objected(first, problems.disagreement(check, value, first.check))
        return _wanted(first, _without_device(check, value)) if is_wanted else first
    if not is_wanted:
        return Candidate(check, value.digest, _replaced_digest(result))
    free_run = value if is_free else _run_again(run, tracer, spool, check, None)
    candidate = _wanted(Candidate(check, value.digest, _replaced_digest(result), free_run), None)
    if objection := _without_device(check, value):
        return _objected(candidate, objection)
    if result.status == "differs" and result.found and result.found.digest == free_run.digest:
        return _objected(candidate, problems.not_repeatable(check, free_run))
    if failures := replay(free_run).failures:
        return _objected(candidate, problems.not_repeatable(check, free_run, failures))
    return candidate._replace(size_advice=size_advice(free_run, tracer.modules))


def _is_wanted(run: Run, result: Result) -> bool:
    return result.status != "passed" or run.mode.records_all


def _replaced_digest(result: Result) -> str | None:
    return result.found.digest if result.found and not result.found.is_borrowed else None


def _wanted(candidate: Candidate, objection: Problem | None) -> Candidate:
    """The provenance is read at once, since the test may change a math flag later."""
    setup = candidate.provenance or provenance(candidate.check.hardware)
    candidate = candidate._replace(is_wanted=True, provenance=setup)
    return _objected(candidate, objection) if objection else candidate


def _objected(candidate: Candidate, objection: Problem) -> Candidate:
    return candidate._replace(objections=(*candidate.objections, objection))


def _copy(spool: Spool, value: Value) -> tuple[Value | None, str | None]:
    """Return a copy, or else why there is none. A full disk must not change the verdict."""
    try:
        return spool.keep(value), None
    except StoreError as error:
        return None, str(error)


def _after_later_value(
    run: Run, spool: Spool, first: Candidate, check: Check, value: Value, result: Result
) -> Candidate:
    """Compare a value with the first of its name, and copy that one after all if this one asks for it."""
    is_wanted = _is_wanted(run, result)
    if value.digest == first.digest:
        original = value
    elif first.copy:
        original = first.copy
    elif result.found and result.found.digest == first.digest:
        original = result.found.golden.value
    elif is_wanted:
        return first._replace(copy_error=first.copy_error or problems.large_and_used_twice(check))
    else:
        return first
    if failures := compare(original, value, run.policy(check)).failures:
        # If the first value passed and this one did not, its own failure shows the same numbers already.
        is_shown = is_wanted and not first.is_wanted and not run.mode.mismatch_passes
        shown = () if is_shown else failures
        return _objected(first, problems.disagreement(check, value, first.check, original, shown))
    if is_wanted and not first.copy:
        copy, error = _copy(spool, original)
        return first._replace(copy=copy, copy_error=first.copy_error or error)
    return first


def _without_device(check: Check, value: Value) -> Problem | None:
    """A value that may come from an accelerator would make a misleading golden for the CPU."""
    if check.names_device or named_hardware() or not (accelerator := started_accelerator()):
        return None
    return problems.no_device(check, value, accelerator.kind)


def not_reproduced(run: Run, check: Check, value: Value, result: Result, again: Callable[[], object]) -> Problem | None:
    """Compute a value again if it is to be recorded, and return the problem if it comes out differently."""
    if run.mode.observes or not _is_wanted(run, result):
        return None
    policy = run.policy(check)
    without_ties = tuple(
        option_set._replace(options=option_set.options._replace(near_tie=None)) for option_set in policy.option_sets
    )
    second = run.to_store(check, flatten(again(), check.settings.ignoring())[0])
    failures = compare(value, second, replace(policy, option_sets=without_ties)).failures
    return problems.not_reproduced(check, value, second, failures) if failures else None


def _run_again(run: Run, tracer: Tracer, spool: Spool, check: Check, comparison: TraceComparison | None) -> Value:
    steps = TraceRun(spool, lambda _: comparison, check.settings.ignoring(), partial(run.to_store, check))
    try:
        value = tracer.run(steps)
    except SnapshotError:
        raise
    except Exception as error:
        error.add_note("A trace runs fn again before it is recorded, so fn must start from the same state each time.")
        raise
    if steps.store_error:
        raise steps.store_error
    return value
