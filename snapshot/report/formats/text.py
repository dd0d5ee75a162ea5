"""Render changes as text for a terminal."""

from collections.abc import Iterator, Mapping

from snapshot.report import phrases
from snapshot.report.change import Change
from snapshot.report.ranking import Diff
from snapshot.report.weight import Kind
from snapshot.text import Styled, counted, visible

SHOWN_IN_FULL = 50  # How many changes are shown in full. The others get one line each.


def text_report(diff: Diff) -> str:
    return "".join(f"{line}\n" for line in report_lines(diff))


def change_lines(change: Change, labels: Mapping[Kind, str] | None = None) -> Iterator[str]:
    yield Styled(_head(change, labels), "heading")
    if change.flags:
        yield Styled(f"  suspicious: {phrases.flags_text(change)}", "alarm")
    lines = change.details.lines if change.details else ()
    weight = change.weight
    # The lines of a trace, and those of a single leaf that changed all over, open with as much as the summary says.
    if not lines or (weight and not weight.position and (len(weight.leaves) > 1 or weight.is_located)):
        lines = phrases.summary_text(change), *lines
    yield from (f"  {line}" for line in (*lines, *phrases.remarks(change)))


def _head(change: Change, labels: Mapping[Kind, str] | None) -> str:
    size = phrases.verdict_text(change)
    where = "" if labels else f" on {change.place.hardware}"
    return f"{phrases.label(change.kind, labels)} {phrases.golden_title(change)}{where}{f': {size}' if size else ''}"


def report_lines(diff: Diff) -> Iterator[str]:
    """Yield the lines of the report. The totals come last, so that they stay in view in a terminal."""
    changes, labels = diff.changes, diff.sides.labels
    old, new = visible(diff.sides.old), visible(diff.sides.new)
    if not changes:
        yield f"no changes between {old} and {new}{diff.sides.scope}"
        return
    yield f"comparing {old} (golden) with {new} (actual){diff.sides.scope}"
    for change in changes[:SHOWN_IN_FULL]:
        yield ""
        yield from change_lines(change, labels)
    if brief := changes[SHOWN_IN_FULL:]:
        yield f"\n{counted(len(brief), 'more change')}; select with -k to see one in full"
        for change in brief:
            flags = [f"suspicious: {phrases.flags_text(change)}"] if change.flags else []
            yield "; ".join([_head(change, labels), *flags, *phrases.remarks(change)])
    yield ""
    totals = [phrases.counts_text(changes, labels), phrases.weights_text(changes)]
    yield Styled(f"{counted(len(changes), 'golden')}: {'; '.join(filter(None, totals))}", "heading")
    if not labels:
        for hardware, own in phrases.by_hardware(changes).items():
            yield f"  {hardware}: {phrases.counts_text(own, labels)}"
    if behind := phrases.not_updated(changes):
        yield f"not updated: {', '.join(f'{hardware} ({count})' for hardware, count in behind.items())}"
        yield "  run the tests there, and accept the goldens-pending that they leave"
