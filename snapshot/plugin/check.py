"""Check a value or a trace: find its golden, compare the two, and give the result to the test's recorder."""

from collections.abc import Callable
from dataclasses import replace

from snapshot.compare.differences import ArrayDifference
from snapshot.compare.paths import selects
from snapshot.compare.reference import ReferenceComparison, compare_with_reference
from snapshot.compare.verdict import TraceComparison, Verdict, compare
from snapshot.plugin import problems
from snapshot.plugin.candidates import not_reproduced, trace_candidate, value_candidate
from snapshot.plugin.model import Check, Found, Result
from snapshot.plugin.options import Settings
from snapshot.plugin.recorder import Recorder
from snapshot.plugin.run import Run
from snapshot.project.config import Rule
from snapshot.trace.run import TraceRun
from snapshot.trace.tracer import Tracer
from snapshot.values.flatten import flatten
from snapshot.values.steps import is_trace
from snapshot.values.tree import Value, container, value_of

_NO_DIFFERENCE = Verdict()
_UNFINISHED_TRACE = value_of([container("", "trace", (0,))])


def check_value(recorder: Recorder, obj: object, settings: Settings, again: Callable[[], object] | None) -> None:
    """`again` computes the object once more, to show that it is reproducible before it is recorded."""
    run = recorder.run
    try:
        value, device = flatten(obj, settings.ignoring())
    except Exception as error:  # The value's own library may be the one that refuses.
        recorder.refusals.note(error)
        raise
    settings.require_paths_in(value)
    check = recorder.new_check(recorder.refusals.calling_line(), settings, value, device)
    value = run.to_store(check, value, lambda: run.find(check))
    with recorder.checking(check, value):
        if not run.judges(check):
            recorder.add(check, value, Result("unjudged"))
            return
        found = run.find(check)
        verdict = _compare(run, found, value)
        result = _judge(run, check, found, value, verdict)
        recorder.add(check, value, result)
        if result.status == "known" or settings.against:
            return
        first = recorder.first_of(check)
        recorder.keep(candidate := value_candidate(run, recorder.spool, first, check, value, result))
        # The copy is compared, since `again` may write into the memory that it returned before.
        kept = value if first else candidate.copy or value
        if again and (problem := not_reproduced(run, check, kept, result, again)):
            recorder.add_problem(problem)


def check_trace(recorder: Recorder, tracer: Tracer, settings: Settings) -> None:
    """A trace is compared while it runs. So it finds its golden at its first step, which shows the device."""
    run, line = recorder.run, recorder.refusals.calling_line()
    check: Check | None = None
    found: Found | None = None

    def start_comparing(device: str | None) -> TraceComparison | None:
        nonlocal check, found
        held_on = (tracer.modules and tracer.modules.device) or device
        check = recorder.new_check(line, settings, _UNFINISHED_TRACE, held_on)
        with run.lock:
            found = run.find(check, for_trace=True) if run.judges(check) else None
            if not found or not is_trace(found.golden.value):  # The name may have been an ordinary check's.
                return None
            golden, policy = found.golden.value, run.policy_for(found)
        if found.reference:
            comparison: TraceComparison = ReferenceComparison(golden, policy, settings.rename)
        else:
            comparison = TraceComparison(golden, policy)
        comparison.measures_ratios = check.verbosity > 0
        return comparison

    def to_store(step: Value) -> Value:
        assert check
        return run.to_store(check, step, lambda: found)

    # `calibrate` and `flaky` study the noise of single steps, so they get the replay and not a free run.
    steps = TraceRun(recorder.spool, start_comparing, settings.ignoring(), to_store, copies_all=run.mode.observes)
    try:
        value = tracer.run(steps)
    except BaseException:
        # The steps that had failed by then often explain the error.
        if found and steps.comparison and (failures := Verdict(tuple(steps.comparison.differences_so_far())).failures):
            with run.lock:
                recorder.add_problem(problems.broken_off(found.check, steps.comparison.golden, failures))
        raise
    assert check
    settings.require_paths_in(value)
    with recorder.checking(check, value):
        if steps.store_error:
            raise steps.store_error
        if not run.judges(check):
            recorder.add(check, value, Result("unjudged"))
            return
        verdict = steps.comparison.verdict() if steps.comparison else _compare(run, found, value)
        result = _judge(run, check, found, value, verdict)
        recorder.add(check, value, result._replace(step_notes=problems.step_notes(found, verdict) if found else ()))
        if result.status != "known" and not settings.against:
            first, is_free = recorder.first_of(check), not steps.comparison
            recorder.keep(trace_candidate(run, recorder.spool, first, check, value, result, tracer, is_free=is_free))


def _compare(run: Run, found: Found | None, value: Value) -> Verdict:
    if found is None or found.digest == value.digest:
        return _NO_DIFFERENCE
    return (compare_with_reference if found.reference else compare)(found.golden.value, value, run.policy_for(found))


def _judge(run: Run, check: Check, found: Found | None, value: Value, verdict: Verdict) -> Result:
    """Say how a check ends, given its verdict and the known divergences."""
    kinds = _kinds_by_path(value, verdict) if run.config.known else {}
    known = {entry: False for entry in run.config.known if _covers(entry, check, found, kinds)}
    if found is None:
        return Result("missing", problem=problems.missing(run, check, value, list(known)))
    if verdict.passed:
        return Result("passed", found, None, known, problems.other_setup(found) if verdict.needs_other_setup else None)
    explaining, unexplained = _split_known(list(known), check, kinds, verdict)
    if unexplained.passed:
        return Result("known", found, known=known | dict.fromkeys(explaining, True))
    # In a trace, a step that is known to diverge must not be named as the place where the change began.
    shown = unexplained if is_trace(value) else verdict
    return Result("differs", found, problems.differs(run, found, value, shown), known)


def _kinds_by_path(value: Value, verdict: Verdict) -> dict[str, str]:
    """A list that the value holds by key may have been compared item by item."""
    compared = (one.actual for one in verdict.failures if isinstance(one, ArrayDifference))
    return {leaf.path: leaf.kind for leaf in (*compared, *value.leaves)}


def _covers(entry: Rule, check: Check, found: Found | None, kinds: dict[str, str]) -> bool:
    is_same_setup = found.is_same_setup if found else lambda: False
    return entry.selects(check.node, check.key.name, check.hardware.id, is_same_setup) and any(
        selects(entry.option_set, path, kind, check.key.dtype) for path, kind in kinds.items()
    )


def _split_known(
    entries: list[Rule], check: Check, kinds: dict[str, str], verdict: Verdict
) -> tuple[list[Rule], Verdict]:
    """Return the known divergences that explain some failure, and the failures that none explains."""
    explaining, unexplained = [], []
    for difference in verdict.failures:
        kind = kinds.get(difference.path, "")
        fitting = [entry for entry in entries if selects(entry.option_set, difference.path, kind, check.key.dtype)]
        explaining += fitting
        unexplained += [] if fitting else [difference]
    return explaining, replace(verdict, differences=tuple(unexplained))
