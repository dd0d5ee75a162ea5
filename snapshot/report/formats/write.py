"""Collect the changes that a format has room for, and write its report."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import click

from snapshot.errors import SnapshotError
from snapshot.output import progress, say
from snapshot.report.change import Change, Comparison
from snapshot.report.formats import markdown, text
from snapshot.report.formats.json import json_report
from snapshot.report.old_details import detailed
from snapshot.report.ranking import Diff, Sides, collect
from snapshot.store.files import writing
from snapshot.text import counted

FORMATS = {".txt": "text", ".md": "markdown", ".html": "html", ".json": "json"}


def write_report(sides: Sides, comparisons: Iterable[Comparison], form: str | None, output: Path | None) -> Diff:
    form = form or FORMATS.get(output.suffix.lower() if output else "", "text")
    render, detail, room = _format(form)
    diff = collect(sides, _with_progress(comparisons), detail, room, groups=form != "text")
    if output:
        report = render(diff)
        with writing(output):
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_bytes(report.encode())
    elif form == "text":
        say(*text.report_lines(diff))
    else:
        click.echo(render(diff).encode(), nl=False)
    return diff


def _with_progress(comparisons: Iterable[Comparison]) -> Iterator[Comparison]:
    shown = time.monotonic()
    with progress() as step:
        for number, comparison in enumerate(comparisons, 1):
            if time.monotonic() > shown + 0.5:
                shown = time.monotonic()
                step(f"{counted(number, 'change')} so far, now in {comparison.change.place.file}")
            yield comparison


def _format(name: str) -> tuple[Callable[[Diff], str], Callable[[Comparison], Change], int]:
    """Return a format's renderer, its function that adds details to a change, and how many changes get details."""
    if name == "text":
        return text.text_report, detailed, text.SHOWN_IN_FULL
    if name == "markdown":
        return markdown.markdown_report, detailed, markdown.SHOWN_IN_FULL
    if name == "json":
        return json_report, detailed, 0
    try:
        from snapshot.report.formats import html
    except ModuleNotFoundError as error:
        raise SnapshotError(f"--format html needs {error.name}; run: pip install 'golden-snapshot[html]'") from None
    return html.html_report, html.with_figures, html.SHOWN_IN_FULL
