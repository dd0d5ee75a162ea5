"""Carry out `snapshot diff`."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click

from snapshot.errors import OptionError, SnapshotError
from snapshot.git.repository import find_repository
from snapshot.git.revision import Revision
from snapshot.git.setup import warn_if_ignored
from snapshot.hardware.ids import parse_id
from snapshot.output import progress, say, warn
from snapshot.project import Project
from snapshot.review.change import Change, Comparison
from snapshot.review.details import detailed
from snapshot.review.formats import markdown, text
from snapshot.review.formats.json import json_report
from snapshot.review.ranking import Diff, Sides, collect
from snapshot.review.sources.across import across_comparisons, across_sides
from snapshot.review.sources.pending import pending_comparisons
from snapshot.review.sources.revision import revision_comparisons
from snapshot.selection import Selection
from snapshot.store.files import writing
from snapshot.store.model import all_stores
from snapshot.store.pending import read_pending
from snapshot.text import counted

FORMATS = {".txt": "text", ".md": "markdown", ".html": "html", ".json": "json"}


class Against(NamedTuple):
    """What to compare. With nothing set, it is the working tree against HEAD."""

    base: str | None = None
    pending: bool = False
    across: tuple[str, str] | None = None


def show_diff(project: Project, against: Against, selection: Selection, form: str | None, output: Path | None) -> bool:
    """Write the report to `output`, or else to stdout, and return whether there is any change."""
    if output and output.resolve().is_relative_to(project.config.goldens.resolve()):
        raise OptionError(f"--output lies among the goldens; name a file outside {project.config.dir}")
    form = form or FORMATS.get(output.suffix.lower() if output else "", "text")
    render, detail, room = _format(form)
    sides, comparisons = _compare(project, selection, against)
    if selection:
        sides = replace(sides, scope=", for the selected goldens only")
    diff = collect(sides, _with_progress(comparisons), detail, room)
    if selection.hardware and not diff.changes:
        _warn_of_unknown_hardware(project, selection)
    if output:
        report = render(diff)
        with writing(output):
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_bytes(report.encode())
    elif form == "text":
        say(*text.report_lines(diff))
    else:
        click.echo(render(diff).encode(), nl=False)
    return bool(diff.changes)


def _compare(project: Project, selection: Selection, against: Against) -> tuple[Sides, Iterator[Comparison]]:
    base, pending, across = against
    if pending:
        values = read_pending(project.config.pending)
        sides = Sides("the goldens", "the pending values", scope="" if values else ": nothing is pending")
        return sides, pending_comparisons(project, values, selection)
    if across:
        first, second = map(parse_id, across)
        return across_sides(first, second), across_comparisons(project, first, second, selection)
    repository = find_repository(project.config.goldens, "--pending and --across work without one")
    if base is None:
        commit = repository.head()
        old = "HEAD" if commit else "an empty repository"
    else:
        commit = repository.merge_base(base)
        old = f"{base} at {commit[:10]}"
    revision = Revision(repository, project.config.goldens, commit)
    if revision.changed:
        warn_if_ignored(repository, project.config.goldens)
    return Sides(old, "the working tree"), revision_comparisons(project, revision, selection)


def _warn_of_unknown_hardware(project: Project, selection: Selection) -> None:
    """Warn if --hardware matches no store, since a misspelt id would look like hardware without changes."""
    known = sorted({path.stem for path in all_stores(project.config.goldens)})
    if known and not any(map(selection.takes_hardware, known)):
        warn(f"warning: --hardware fits no store; there are goldens for {', '.join(known)}")


def _with_progress(comparisons: Iterator[Comparison]) -> Iterator[Comparison]:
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
        from snapshot.review.formats import html  # It needs the html extra.
    except ModuleNotFoundError as error:
        raise SnapshotError(f"--format html needs {error.name}; run: pip install 'golden-snapshot[html]'") from None
    return html.html_report, html.with_figures, html.SHOWN_IN_FULL
