"""Write a report in one of the four formats. Text and JSON are laid out here."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import click

from snapshot.errors import SnapshotError
from snapshot.output import progress, say
from snapshot.report import markdown
from snapshot.report.change import Change, Compared
from snapshot.report.finding import Finding
from snapshot.report.goldens import json_array
from snapshot.report.overview import Prepare, Report, Sides, hardware_of, not_updated_texts, states_text
from snapshot.store.files import writing
from snapshot.text import Styled, counted, visible

FORMATS = {".txt": "text", ".md": "markdown", ".html": "html", ".json": "json"}

_UNNAMED = Sides("", "")
_SHOWN_IN_FULL = 50  # How many changes a text shows in full. The others get one line each.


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
        return _prepare_for_text, _text_lines
    if name == "markdown":
        return markdown.prepare, markdown.report_lines
    if name == "json":
        return lambda _report, change, _finding: change, lambda report: [json_array(map(_record, report.changes))]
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


def _prepare_for_text(report: Report, change: Change, finding: Finding) -> Change:
    return change.with_details(finding) if report.position(change) < _SHOWN_IN_FULL else change


def _text_lines(report: Report) -> Iterator[str]:
    """The totals come last, so that they stay in view in a terminal."""
    changes, sides = report.changes, report.sides
    if not changes:
        yield visible(f"no changes between {sides.old} and {sides.new}{sides.scope}")
        return
    yield f"comparing {sides.text()}"
    for change in changes[:_SHOWN_IN_FULL]:
        yield from ("", *change_lines(change, sides))
    if brief := changes[_SHOWN_IN_FULL:]:
        yield f"\n{counted(len(brief), 'more change')}; select with -k to see one in full"
        for change in brief:
            flags = [f"suspicious: {change.flags_text()}"] if change.flags else []
            yield "; ".join([_heading(change, sides), *flags, *change.remarks()])
    totals = "; ".join(filter(None, [sides.counts_text(changes), states_text(changes)]))
    yield from ("", Styled(f"{counted(len(changes), 'golden')}: {totals}", "heading"))
    for hardware in () if sides.labels else hardware_of(changes):
        yield f"  {hardware}: {sides.counts_text(one for one in changes if one.place.hardware == hardware)}"
    if behind := not_updated_texts(changes):
        yield f"not updated: {', '.join(behind)}"
        yield "  run the tests there, and accept the goldens-pending that they leave"


def change_lines(change: Change, sides: Sides = _UNNAMED) -> Iterator[str]:
    """Lay out one change for a terminal."""
    yield Styled(_heading(change, sides), "heading")
    if change.flags:
        yield Styled(f"  suspicious: {change.flags_text()}", "alarm")
    yield from (f"  {line}" for line in (*change.details, *change.remarks()))


def _heading(change: Change, sides: Sides) -> str:
    where = "" if sides.labels else f" on {change.place.hardware}"
    return f"{sides.label(change.kind)} {change.title}{where}" + (f": {size}" if (size := change.size_text()) else "")


def _record(change: Change) -> dict[str, object]:
    """Return the JSON object for one change. Other programs rely on these keys."""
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
    }


def _finite(error: float | None) -> float | None:
    return error if error is not None and math.isfinite(error) else None
