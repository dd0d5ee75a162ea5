from pathlib import Path

import click

from snapshot.cli.shared_options import refuse_among_goldens, selection_options
from snapshot.config import find_config
from snapshot.project import Project
from snapshot.review.diff import Against, show_diff
from snapshot.review.formats.write import FORMATS
from snapshot.review.two_files import diff_files
from snapshot.selection import Selection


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
@click.option("--rtol", type=float, help="For two files: the relative tolerance.")
@click.option("--atol", type=float, help="For two files: the absolute tolerance.")
@click.option("--ulps", type=int, help="For two files: the tolerance in units of the last place.")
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
    **tolerance: float | None,
) -> None:
    """Show how the goldens in the working tree differ from those in HEAD, or how the file B differs from A.

    Suspicious changes come first, then the largest against their tolerance.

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
    output = None if output == Path("-") else output
    if paths and not pending:
        if len(paths) != 2 or base is not None or across or keywords or hardware:
            raise click.UsageError(
                "give two files without --base, --across, -k or --hardware; artifacts need --pending"
            )
        has_changes = diff_files(paths[0], paths[1], tolerance, dtype, form, output)
    elif any(given is not None for given in (dtype, *tolerance.values())):
        raise click.UsageError(
            "--rtol, --atol, --ulps and --dtype go with two files; a golden has its test's tolerance"
        )
    else:
        config = find_config()
        refuse_among_goldens(config, output)
        against = Against(base, pending, across, head, paths)
        has_changes = show_diff(Project(config), against, Selection(keywords, hardware, config.root), form, output)
    raise SystemExit(1 if exit_code and has_changes else 0)
