"""The messages that say what an update or an accept did."""

from collections.abc import Iterator

from snapshot.accept.acceptance import Acceptance
from snapshot.report.differences import suspicion_text
from snapshot.store.listing import full_title
from snapshot.store.pending import Pending
from snapshot.text import Styled, counted, listed, size_text, visible
from snapshot.values.describe import form_of
from snapshot.values.steps import distinct_bytes, is_trace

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
        behind = ", ".join(f"{hardware} ({count:,})" for hardware, count in sorted(result.stale.items()))
        yield f"may now be stale: {behind}; run the tests there, and accept the goldens-pending that they leave"
    for path in result.large:
        yield f"{visible(str(path))} is over 50 MiB; consider Git LFS: git lfs track '*.h5' && snapshot init"


def _trace_size(pending: Pending) -> str:
    leaves = pending.golden.value.leaves
    return f"  {pending_title(pending)} is {form_of(leaves[0])}, {size_text(distinct_bytes(leaves))}"


def problem_lines(result: Acceptance) -> Iterator[str]:
    refusals = [f"refused {pending_title(refusal.value)}: {_REASONS[refusal.reason]}" for refusal in result.refused]
    yield from listed(list(dict.fromkeys(refusals)))
    yield from (visible(str(error)) for error in result.errors)
