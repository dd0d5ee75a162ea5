"""Write a report in one of the four formats. Text and JSON are laid out here."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import click

from snapshot.errors import SnapshotError
from snapshot.output import progress, say
from snapshot.report import markdown
from snapshot.report.finding import Finding
from snapshot.report.goldens import json_array
from snapshot.report.overview import Report, Sides, hardware_of, not_updated_texts, states_text
from snapshot.store.files import writing
from snapshot.text import Styled, counted, visible

FORMATS = {".txt": "text", ".md": "markdown", ".html": "html", ".json": "json"}

_UNNAMED = Sides("", "")
_SHOWN_IN_FULL = 50  # How many findings a text shows in full. The others get one line each.


def write_report(sides: Sides, findings: Iterable[Finding], form: str | None, output: Path | None) -> list[Finding]:
    """Write the report to `output`, or else to stdout. Return the findings, detached."""
    form = form or FORMATS.get(output.suffix.lower() if output else "", "text")
    prepare, lay_out = _format(form)
    report = Report(sides, _with_progress(findings), prepare)
    if form == "text" and not output:
        say(*lay_out(report))
        return report.findings
    data = "".join(f"{line}\n" for line in lay_out(report)).encode()
    if output:
        with writing(output):
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_bytes(data)
    else:
        click.echo(data, nl=False)
    return report.findings


def _format(name: str) -> tuple[Callable[[Report, Finding], bool], Callable[[Report], Iterable[str]]]:
    """Return a format's function that says which findings need their details, and the one that yields its lines."""
    if name == "text":
        return lambda report, finding: report.position(finding) < _SHOWN_IN_FULL, _text_lines
    if name == "markdown":
        return Report.join_group, markdown.report_lines
    if name == "json":
        return lambda *_: False, lambda report: [json_array(map(_record, report.findings))]
    try:
        from snapshot.report.page.html import Page  # noqa: PLC0415
    except ModuleNotFoundError as error:
        raise SnapshotError(f"--format html needs {error.name}; run: pip install 'golden-snapshot[html]'") from None
    page = Page()
    return page.prepare, lambda report: [page.render(report)]


def _with_progress(findings: Iterable[Finding]) -> Iterator[Finding]:
    shown = time.monotonic()
    with progress() as step:
        for number, finding in enumerate(findings, 1):
            if time.monotonic() > shown + 0.5:
                shown = time.monotonic()
                step(f"{counted(number, 'change')} so far, now in {finding.place.file}")
            yield finding


def _text_lines(report: Report) -> Iterator[str]:
    """The totals come last, so that they stay in view in a terminal."""
    findings, sides = report.findings, report.sides
    if not findings:
        yield visible(f"no changes between {sides.old} and {sides.new}{sides.scope}")
        return
    yield f"comparing {sides.text()}"
    for finding in findings[:_SHOWN_IN_FULL]:
        yield from ("", *finding_lines(finding, sides))
    if brief := findings[_SHOWN_IN_FULL:]:
        yield f"\n{counted(len(brief), 'more change')}; select with -k to see one in full"
        for finding in brief:
            flags = [f"suspicious: {finding.flags_text()}"] if finding.flags else []
            yield "; ".join([_heading(finding, sides), *flags, *finding.remarks()])
    totals = "; ".join(filter(None, [sides.counts_text(findings), states_text(findings)]))
    yield from ("", Styled(f"{counted(len(findings), 'golden')}: {totals}", "heading"))
    for hardware in () if sides.labels else hardware_of(findings):
        yield f"  {hardware}: {sides.counts_text(one for one in findings if one.place.hardware == hardware)}"
    if behind := not_updated_texts(findings):
        yield f"not updated: {', '.join(behind)}"
        yield "  run the tests there, and accept the goldens-pending that they leave"


def finding_lines(finding: Finding, sides: Sides = _UNNAMED) -> Iterator[str]:
    """Lay out one finding for a terminal."""
    yield Styled(_heading(finding, sides), "heading")
    if finding.flags:
        yield Styled(f"  suspicious: {finding.flags_text()}", "alarm")
    yield from (f"  {line}" for line in (*finding.details, *finding.remarks()))


def _heading(finding: Finding, sides: Sides) -> str:
    where = "" if sides.labels else f" on {finding.place.hardware}"
    return f"{sides.label(finding.kind)} {finding.title}{where}" + (
        f": {size}" if (size := finding.size_text()) else ""
    )


def _record(finding: Finding) -> dict[str, object]:
    """Return the JSON object for one finding. Other programs rely on these keys."""
    return {
        **finding.record,
        "change": finding.kind,
        "suspicious": bool(finding.flags),
        "within_tolerance": finding.passed if finding.is_compared else None,
        "max_error": _finite(finding.max_error),
        "not_updated": finding.not_updated,
        "leaves": [
            {"path": path, "change": kind, "within_tolerance": passed, "max_error": _finite(error)}
            for path, kind, passed, _, error in finding.leaves
        ],
    }


def _finite(error: float | None) -> float | None:
    return error if error is not None and math.isfinite(error) else None
