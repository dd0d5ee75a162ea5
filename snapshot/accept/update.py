"""Accept the values of an update run when the run ends, and say what was accepted."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from snapshot.accept.settle import Acceptance, Choices, Refusal, settle
from snapshot.errors import SnapshotError
from snapshot.project.project import Project
from snapshot.report.differences import suspicion_text
from snapshot.runs.code import running_code
from snapshot.runs.outcome import Outcome
from snapshot.store.listing import full_title
from snapshot.store.model import Key, Place
from snapshot.store.pending import Pending, copy_pending
from snapshot.text import Styled, counted, listed, size_text, visible
from snapshot.values.describe import form_of
from snapshot.values.steps import distinct_bytes, is_trace

_FILES_NAMED = 8
_REASONS = {
    "changed": "its golden has changed since it was recorded; run its test again, or accept with --force",
    "conflict": "another value for the same golden is not within tolerance of it; "
    "accept only one of them, from its own artifact or in `snapshot review`",
}


def pending_title(value: Pending) -> str:
    return full_title(value.place, value.golden.key)


def acceptance_lines(result: Acceptance) -> Iterator[str]:
    """Yield the lines about what was accepted. `problem_lines` covers what was not."""
    written = result.added + result.changed
    if written:
        hardware = {value.place.hardware for value in written}
        yield (
            f"accepted {counted(len(written), 'golden')} on {', '.join(sorted(hardware))}: "
            f"{len(result.added):,} added, {len(result.changed):,} changed"
        )
        yield from listed([f"  changed {pending_title(value)}" for value in result.changed])
        yield from listed([_trace_size(value) for value in written if is_trace(value.golden.value)])
    elif result.redundant:
        yield f"no golden changed: {counted(len(result.redundant), 'value')} had been accepted before"
    elif result.complete:
        yield "no golden changed"
    flags = [f"suspicious: {pending_title(value)}: {suspicion_text(flag)}" for value, flag in result.flags]
    yield from listed([Styled(line, "caution") for line in flags])
    if result.stale:
        counts = Counter(place.hardware for place, _ in result.stale)
        behind = ", ".join(f"{hardware} ({count:,})" for hardware, count in sorted(counts.items()))
        yield f"may now be stale: {behind}; run the tests there, and accept the goldens-pending that they leave"
        yield from listed([f"  {full_title(place, key)}" for place, key in sorted(result.stale)])
    if result.uncalibrated:
        yield (
            f"{counted(len(result.uncalibrated), 'golden')} had calibrated bounds, which held only for the old "
            "numbers; calibrate again with `snapshot calibrate`"
        )
        yield from listed([f"  {pending_title(value)}" for value in result.uncalibrated])
    for path in result.large:
        yield f"{visible(str(path))} is over 50 MiB; consider Git LFS: git lfs track '*.h5' && snapshot init"


def _trace_size(pending: Pending) -> str:
    leaves = pending.golden.value.leaves
    return f"  {pending_title(pending)} is {form_of(leaves[0])}, {size_text(distinct_bytes(leaves))}"


def problem_lines(result: Acceptance) -> Iterator[str]:
    refusals = [f"refused {pending_title(refusal.value)}: {_reason(refusal)}" for refusal in result.refused]
    yield from listed(list(dict.fromkeys(refusals)))
    yield from (visible(str(error)) for error in result.errors)


def _reason(refusal: Refusal) -> str:
    if refusal.reason != "code":
        return _REASONS[refusal.reason]
    assert refusal.value.code
    commit = (refusal.value.code.commits[0].id or "")[:10]
    advice = "run its test again, or accept with --force"
    if refusal.files is None:
        return (
            f"it was made at commit {commit}, which this clone lacks, from code that is not known to be this; "
            f"`git fetch` that commit to compare the files, {advice}"
        )
    shown, more = refusal.files[:_FILES_NAMED], len(refusal.files) - _FILES_NAMED
    files = visible(", ".join(shown)) + (f" and {more:,} more" if more > 0 else "")
    return f"it was made from other code, which differs in {files}; {advice}"


# An update leaves its values in a folder of its own. So it accepts nothing that earlier runs left, and another
# run at the same time cannot clear them.


def finish_update(
    project: Project, outcomes: Sequence[Outcome], read: Callable[[Path], Iterable[Pending]], *, stopped: bool
) -> tuple[list[str], list[str]]:
    """Accept the run's values and leave the rest pending. Return the lines to print, and the problems."""
    lines: list[str] = []
    problems: list[str] = []
    try:
        values = [value for outcome in outcomes for file in outcome.files for value in read(Path(file))]
        if stopped:
            _leave_pending(project, values)
            return [], [f"interrupted, so nothing is accepted: {counted(len(values), 'value')} pending"]
        values, problems = _without_shared_keys(values, outcomes)
        if not values:
            return ["no golden changed"], problems
        result, _ = settle(project, lambda: Choices(accepted=values))
        lines += acceptance_lines(result)
        problems += problem_lines(result)
        settled = set(map(id, result.settled))
        _leave_pending(project, [value for value in values if id(value) not in settled])
    except SnapshotError as error:
        problems.append(str(error))
    return lines, problems


def _leave_pending(project: Project, values: list[Pending]) -> None:
    code = running_code(project.config) if values else None
    copy_pending(project.config.pending, [replace(value, code=code) for value in values])


def _without_shared_keys(values: list[Pending], outcomes: Sequence[Outcome]) -> tuple[list[Pending], list[str]]:
    """Return the values that can be accepted, and a message for each of the others.

    If two tests share a key and one passes, recording the other's value would only make the first fail.
    """
    left = {(str(value.path), value.golden.key) for value in values}
    passing_nodes: dict[tuple[Place, Key], str] = {}
    for outcome in outcomes if values else ():
        for use in outcome.uses:
            golden = Place(outcome.file, use.hardware), Key(outcome.test, use.name, use.dtype)
            if use.status == "passed" and not any((file, golden[1]) in left for file in outcome.files):
                passing_nodes[golden] = outcome.node
    problems = [
        f"refused {pending_title(value)}: {other} passes against the same golden, and {value.node} does not; "
        "give them different names, or different ids with the golden marker"
        for value in values
        if (other := passing_nodes.get((value.place, value.golden.key)))
    ]
    return [value for value in values if (value.place, value.golden.key) not in passing_nodes], problems
