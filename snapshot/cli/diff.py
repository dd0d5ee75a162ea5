import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import click

from snapshot.cli.ignored import warn_if_ignored
from snapshot.cli.observe import progress
from snapshot.cli.root import find_config
from snapshot.cli.selection import Selection, selection_options
from snapshot.errors import SnapshotError
from snapshot.hardware.ids import parse_id
from snapshot.project import Project
from snapshot.report.diff import markdown, records, text
from snapshot.report.diff.across import across_comparisons, across_sides
from snapshot.report.diff.change import Change, Comparison
from snapshot.report.diff.collect import Diff, Sides, collect
from snapshot.report.diff.details import detailed
from snapshot.report.diff.pending import pending_comparisons
from snapshot.report.diff.revision import revision_comparisons
from snapshot.store.files import writing
from snapshot.store.git import find_repository
from snapshot.store.model import all_stores
from snapshot.store.pending import read_pending
from snapshot.store.revision import Revision
from snapshot.text import counted

_FORMATS = {".txt": "text", ".md": "markdown", ".html": "html", ".json": "json"}


@click.command("diff")
@click.option("--base", metavar="REV", help="Compare with where HEAD branched off from REV, as a pull request does.")
@click.option("--pending", is_flag=True, help="Compare pending values with the goldens that they would replace.")
@click.option("--across", nargs=2, metavar="HW1 HW2", help="Compare the goldens of two kinds of hardware.")
@selection_options
@click.option(
    "--format",
    "form",
    type=click.Choice(list(_FORMATS.values())),
    help="By default text, or what the name of --output ends in.",
)
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the report to this file; - is stdout."
)
@click.option("--exit-code", is_flag=True, help="Exit with 1 if there is any change.")
def command(
    base: str | None,
    pending: bool,
    across: tuple[str, str] | None,
    keywords: tuple[str, ...],
    hardware: tuple[str, ...],
    form: str | None,
    output: Path | None,
    exit_code: bool,
) -> None:
    """Show how the goldens in the working tree differ from those in HEAD.

    Suspicious changes come first, then the largest against their tolerance.

    \b
    Examples:
      snapshot diff --base main --format html --output report.html
      snapshot diff --pending -k logits
      snapshot diff --across cpu-x86_64-avx2 cuda-sm90-h100
    """
    if (base is not None) + pending + bool(across) > 1:
        raise click.UsageError("give only one of --base, --pending and --across")
    if across and hardware:
        raise click.UsageError("--across names the hardware; leave out --hardware")
    project, selection = Project(find_config()), Selection(keywords, hardware)
    output = None if output == Path("-") else output
    if output and output.resolve().is_relative_to(project.config.goldens.resolve()):
        raise click.UsageError(f"--output lies among the goldens; name a file outside {project.config.dir}")
    form = form or _FORMATS.get(output.suffix.lower() if output else "", "text")
    render, detail, room = _format(form)
    sides, comparisons = _compare(project, selection, base, pending, across)
    if selection:
        sides = replace(sides, scope=", for the selected goldens only")
    diff = collect(sides, _with_progress(comparisons), detail, room)
    if hardware and not diff.changes:
        _warn_of_unknown_hardware(project, selection)
    report = render(diff)
    if output:
        with writing(output):
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_bytes(report.encode())
    else:
        click.echo(_painted(report) if form == "text" else report.encode(), nl=False)
    raise SystemExit(1 if exit_code and diff.changes else 0)


def _compare(
    project: Project, selection: Selection, base: str | None, pending: bool, across: tuple[str, str] | None
) -> tuple[Sides, Iterator[Comparison]]:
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
    """Or a misspelt id would read as "nothing has changed there"."""
    known = sorted({path.stem for path in all_stores(project.config.goldens)})
    if known and not any(map(selection.takes_hardware, known)):
        click.echo(f"warning: --hardware fits no store; there are goldens for {', '.join(known)}", err=True)


def _with_progress(comparisons: Iterator[Comparison]) -> Iterator[Comparison]:
    shown = time.monotonic()
    with progress() as step:
        for number, comparison in enumerate(comparisons, 1):
            if time.monotonic() > shown + 0.5:
                shown = time.monotonic()
                step(f"{counted(number, 'change')} so far, now in {comparison.change.place.file}")
            yield comparison


def _painted(report: str) -> str:
    """click drops the colours where the output is no terminal."""
    report = re.sub(r"(?m)^\S.*(?=\n  )", lambda line: click.style(line[0], bold=True), report)
    return re.sub(r"(?m)^  suspicious: .*", lambda line: click.style(line[0], fg="red"), report)


def _format(name: str) -> tuple[Callable[[Diff], str], Callable[[Comparison], Change], int]:
    """How to write the report, how to make a change's details, and for how many changes."""
    if name == "text":
        return text.text_report, detailed, text.ROOM
    if name == "markdown":
        return markdown.markdown_report, detailed, markdown.ROOM
    if name == "json":
        return records.json_report, detailed, 0
    try:
        from snapshot.report.diff import html
    except ModuleNotFoundError as error:
        raise SnapshotError(f"--format html needs {error.name}; run: pip install 'golden-snapshot[html]'") from None
    return html.html_report, html.illustrated, html.ROOM
