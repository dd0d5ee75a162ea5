"""Write a report in one of the four formats. Text and JSON are laid out here."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import click

from snapshot.errors import SnapshotError
from snapshot.output import progress, say
from snapshot.report import markdown
from snapshot.report.change import Change, Compared
from snapshot.report.goldens import json_array
from snapshot.report.leaves import range_text
from snapshot.report.overview import (
    Group,
    Prepare,
    Report,
    Sides,
    groups_of,
    hardware_of,
    leaders_in_full,
    not_updated_texts,
    states_text,
)
from snapshot.store.files import writing
from snapshot.text import Styled, counted, cut, first_few, visible

FORMATS = {".txt": "text", ".md": "markdown", ".html": "html", ".json": "json"}

_UNNAMED = Sides("", "")
_ROOM = 72  # The lines that the findings of a text share, which with its totals make two screens.
_NAME_WIDTH, _NAMED = 60, 3


def write_report(sides: Sides, found: Iterable[Compared], form: str | None, output: Path | None) -> list[Change]:
    """Write the report to `output`, or else to stdout. Return its changes."""
    form = form or FORMATS.get(output.suffix.lower() if output else "", "text")
    prepare, lay_out = _format(form)
    report = Report(sides, _with_progress(found), prepare)
    if form == "text" and not output:
        say(*lay_out(report))
        return report.changes
    data = "".join(f"{line}\n" for line in lay_out(report)).encode()
    if output:
        with writing(output):
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_bytes(data)
    else:
        click.echo(data, nl=False)
    return report.changes


def _format(name: str) -> tuple[Prepare, Callable[[Report], Iterable[str]]]:
    """Return a format's function that prepares each change, and the one that yields its lines."""
    if name == "text":
        return leaders_in_full, _text_lines
    if name == "markdown":
        return leaders_in_full, markdown.report_lines
    if name == "json":
        return lambda _report, change, _finding: change, _json_lines
    try:
        from snapshot.report.page.html import Page  # noqa: PLC0415
    except ModuleNotFoundError as error:
        raise SnapshotError(f"--format html needs {error.name}; run: pip install 'golden-snapshot[html]'") from None
    page = Page()
    return page.prepare, lambda report: [page.render(report)]


def _with_progress(found: Iterable[Compared]) -> Iterator[Compared]:
    shown = time.monotonic()
    with progress() as step:
        for number, (change, finding) in enumerate(found, 1):
            if time.monotonic() > shown + 0.5:
                shown = time.monotonic()
                step(f"{counted(number, 'change')} so far, now in {change.place.file}")
            yield change, finding


def _text_lines(report: Report) -> Iterator[str]:
    """The totals come last, so that they stay in view in a terminal."""
    changes, sides = report.changes, report.sides
    if not changes:
        yield visible(f"no changes between {sides.old} and {sides.new}{sides.scope}")
        return
    yield f"comparing {sides.text()}"
    yield from _findings_lines(groups_of(changes), sides)
    totals = "; ".join(filter(None, [sides.counts_text(changes), states_text(changes)]))
    yield from ("", Styled(f"{counted(len(changes), 'golden')}: {totals}", "heading"))
    for hardware in () if sides.labels else hardware_of(changes):
        yield f"  {hardware}: {sides.counts_text(one for one in changes if one.place.hardware == hardware)}"
    if behind := not_updated_texts(changes):
        yield f"not updated: {', '.join(behind)}"
    yield from (f"{step.purpose}: {step.command}" for step in sides.next_steps(changes))


def _findings_lines(groups: Sequence[Group], sides: Sides) -> Iterator[str]:
    """Every finding is listed. The first is in full, and so are those after it for as long as there is room."""
    full = [["", *_group_lines(group, sides, group[0].details)] for group in groups]
    brief = [list(_group_lines(group, sides, [_brief_text(group[0])])) for group in groups]
    room, count = _ROOM - sum(map(len, brief)), 0
    while count < len(groups) and ((room := room - len(full[count]) + len(brief[count])) >= 0 or not count):
        yield from full[count]
        count += 1
    if brief[count:]:
        yield f"\n{counted(len(groups) - count, 'more finding')}; select with -k to see one in full"
        yield from chain.from_iterable(brief[count:])


def _brief_text(change: Change) -> str:
    return "; ".join(filter(None, [change.summary.text(), change.diagnosis_text()]))


def _group_lines(group: Group, sides: Sides, details: Sequence[str]) -> Iterator[str]:
    first, *others = group
    yield from change_lines(replace(first, details=details, notes=group.remarks(), not_updated=()), sides)
    if others:
        names = [cut(_what_differs(one, first), _NAME_WIDTH) for one in others]
        yield f"  and {len(others):,} alike: {first_few(names, _NAMED)}"
        span = range_text(one.likeness.diagnosis for one in group)
        if together := "; ".join(filter(None, [span, group.least_text()])):
            yield f"  among them: {together}"


def _what_differs(change: Change, first: Change) -> str:
    """Name a change by what tells it from the first of its group."""
    own, others = ((one.key.test, one.key.name, f"[{one.dtype}]", one.place.hardware) for one in (change, first))
    return visible(" ".join(part for part, other in zip(own, others, strict=True) if part != other)) or "another value"


def change_lines(change: Change, sides: Sides = _UNNAMED) -> Iterator[str]:
    """Lay out one change for a terminal."""
    yield Styled(_heading(change, sides), "heading")
    if change.flags:
        yield Styled(f"  suspicious: {change.flags_text()}", "alarm")
    yield from (f"  {line}" for line in (*change.details, *change.remarks()))


def _heading(change: Change, sides: Sides) -> str:
    where = "" if sides.labels else f" on {change.place.hardware}"
    return f"{sides.label(change.kind)} {change.title}{where}" + (f": {size}" if (size := change.size_text()) else "")


def _json_lines(report: Report) -> Iterator[str]:
    yield json_array(_record(change, report.sides) for change in report.changes)


def _record(change: Change, sides: Sides) -> dict[str, object]:
    """Return the JSON object for one change. Other programs rely on these keys."""
    step = sides.step_for(change) or next(iter(sides.for_all), None)
    return {
        **change.record,
        "change": change.kind,
        "suspicious": bool(change.flags),
        "within_tolerance": change.passed if change.is_compared else None,
        "max_error": _finite(change.max_error),
        "not_updated": change.not_updated,
        "leaves": [
            {"path": path, "change": kind, "within_tolerance": passed, "max_error": _finite(error)}
            for path, kind, passed, _, error in change.leaves
        ],
        "sides": [sides.old, sides.new],
        "next": step.command if step else None,
    }


def _finite(error: float | None) -> float | None:
    return error if error is not None and math.isfinite(error) else None
