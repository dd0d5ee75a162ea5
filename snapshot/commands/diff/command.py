"""`snapshot diff`: show how goldens have changed, or how two files differ."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import click

from snapshot.accept.artifacts import values_in
from snapshot.commands.diff.files import comparison_options, file_findings
from snapshot.commands.diff.sides import of_branch, of_files, of_hardware, of_pending, of_working_tree
from snapshot.commands.diff.sources import across_findings, pending_findings, revision_findings
from snapshot.commands.options import find_config, selection_options
from snapshot.commands.overwriting import refuse_among_goldens, refuse_other_than_report
from snapshot.errors import OptionError
from snapshot.git.repository import ProjectAtCommit, Revision, find_repository, warn_if_ignored
from snapshot.hardware.ids import parse_id
from snapshot.output import warn
from snapshot.project.project import Project
from snapshot.project.selection import Selection
from snapshot.report.change import Change, Compared
from snapshot.report.finding import Finding
from snapshot.report.formats import FORMATS, write_report
from snapshot.report.overview import Sides
from snapshot.store.pending import Pending, read_pending


@click.command("diff")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="[A B]")
@click.option("--base", metavar="REV", help="Compare with where HEAD branched off from REV, as a pull request does.")
@click.option("--head", metavar="REV", help="With --base, take this revision in place of HEAD and the working tree.")
@click.option(
    "--pending",
    is_flag=True,
    help="Compare pending values with the goldens that they would replace. Folders and zip files may follow.",
)
@click.option("--across", nargs=2, metavar="HW1 HW2", help="Compare the goldens of two kinds of hardware.")
@selection_options
@comparison_options
@click.option("--dtype", help="For two files: the dtype that they were computed in, which sets the default tolerance.")
@click.option(
    "--format",
    "form",
    type=click.Choice(list(FORMATS.values())),
    help="By default text, or what the name of --output ends in.",
)
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the report to this file; - is stdout."
)
@click.option("--exit-code", is_flag=True, help="Exit with 1 if a golden changed, or two files are outside tolerance.")
def command(
    paths: tuple[Path, ...],
    base: str | None,
    head: str | None,
    pending: bool,
    across: tuple[str, str] | None,
    keywords: tuple[str, ...],
    hardware: tuple[str, ...],
    dtype: str | None,
    form: str | None,
    output: Path | None,
    exit_code: bool,
    **options: object,
) -> None:
    """Show how the goldens in the working tree differ from those in HEAD, or how the file B differs from A.

    Suspicious changes come first, then the largest against their tolerance.

    The tolerance comes from today's rules and the recorded options. A rule's `test` is matched without the device and
    dtype parameters, except under --pending. Git LFS objects are fetched as needed. If the folder of goldens is a
    submodule, the revisions are the submodule's.

    \b
    Examples:
      snapshot diff --base main --format html --output report.html
      snapshot diff --pending h100.zip -k logits
      snapshot diff --across cpu-x86_64-avx2 cuda-sm90-h100
      snapshot diff old.safetensors new.safetensors --rtol 1e-3
    """
    if (base is not None) + pending + bool(across) > 1:
        raise click.UsageError("give only one of --base, --pending and --across")
    if head is not None and base is None:
        raise click.UsageError("--head goes with --base")
    if across and hardware:
        raise click.UsageError("--across names the hardware; leave out --hardware")
    given = {name: option for name, option in options.items() if option not in (None, ())}
    output = None if output == Path("-") else output
    if paths and not pending:
        if len(paths) != 2 or base is not None or across or keywords or hardware:
            raise click.UsageError(
                "give two files without --base, --across, -k or --hardware; artifacts need --pending"
            )
        if output and output.exists() and any(map(output.samefile, paths)):
            raise OptionError("--output is one of the files to compare; name another")
        refuse_other_than_report(output, FORMATS)
        compared = file_findings(paths[0], paths[1], given, dtype)
        sides = of_files(paths[0], paths[1], compared, dtype, given.keys())
        found = write_report(sides, compared, form, output)
        raise SystemExit(1 if exit_code and not all(change.passed for change in found) else 0)
    if name := next(iter(given), dtype and "dtype"):
        raise click.UsageError(f"--{name.replace('_', '-')} goes with two files; a golden has its test's tolerance")
    config = find_config()
    refuse_among_goldens(config, output)
    refuse_other_than_report(output, FORMATS)
    selection = Selection(keywords, hardware, config.root)
    with ExitStack() as stack:
        project = stack.enter_context(Project(config))
        if pending:
            values = values_in(paths, stack) if paths else read_pending(config.pending)
            sides = of_pending(paths, selection)._replace(scope="" if values else ": nothing is pending")
            findings = _pending(project, values, selection)
        elif across:
            sides = of_hardware(*map(parse_id, across))
            findings = across_findings(project, sides.terms, selection)
        else:
            sides, findings = _revisions(project, base, head, selection)
        if selection:
            sides = sides._replace(scope=", for the selected goldens only")
        found = write_report(sides, findings, form, output)
    # A misspelt id would look like hardware without changes.
    known = sorted({path.stem for path in project.store_paths()}) if hardware and not found else []
    if known and not any(map(selection.takes_hardware, known)):
        warn(f"warning: --hardware fits no store; there are goldens for {', '.join(known)}")
    raise SystemExit(1 if exit_code and found else 0)


def _pending(project: Project, values: list[Pending], selection: Selection) -> Iterator[Compared]:
    """Values that are there twice count once, and those that equal their own golden are no change."""
    chosen = {
        (value.place, value.golden.key, value.golden.value.digest): value
        for value in values
        if selection.takes(value.place, value.golden, value.node)
    }
    return (one for one in pending_findings(project, chosen.values(), values) if _is_new(*one))


def _is_new(change: Change, finding: Finding) -> bool:
    return change.kind == "added" or bool(finding.golden and finding.golden.digest != change.digest)


def _revisions(
    project: Project, base: str | None, head: str | None, selection: Selection
) -> tuple[Sides, Iterator[Compared]]:
    """Without `base`, the old side is HEAD. Without `head`, the new side is the working tree."""
    goldens = project.config.goldens
    repository = find_repository(goldens, "--pending and --across work without one")
    if base is not None and head is not None:
        at_head = ProjectAtCommit(project.config, head)
        start = repository.merge_base(base, head)
        if start == at_head.commit.id:  # `head` is an older state of `base`.
            start = repository.commit(base)
        sides = of_branch(f"{base} at {start[:10]}", f"{head} at {at_head.commit.id!s:.10}")
        revision = Revision(repository, goldens, start, at_head.commit)
        return sides, revision_findings(at_head, revision, selection, sides.terms)
    if base is None:
        commit = repository.head()
        sides = of_working_tree("HEAD" if commit else "an empty repository", goldens)
    else:
        commit = repository.merge_base(base)
        sides = of_branch(f"{base} at {commit[:10]}", "the working tree")
    revision = Revision(repository, goldens, commit)
    if revision.changed:
        warn_if_ignored(repository, goldens)
    return sides, revision_findings(project, revision, selection, sides.terms)
