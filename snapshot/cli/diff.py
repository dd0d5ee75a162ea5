from pathlib import Path

import click

from snapshot.cli.shared_options import selection_options
from snapshot.config import find_config
from snapshot.project import Project
from snapshot.review.diff import FORMATS, Against, show_diff
from snapshot.selection import Selection


@click.command("diff")
@click.option("--base", metavar="REV", help="Compare with where HEAD branched off from REV, as a pull request does.")
@click.option("--pending", is_flag=True, help="Compare pending values with the goldens that they would replace.")
@click.option("--across", nargs=2, metavar="HW1 HW2", help="Compare the goldens of two kinds of hardware.")
@selection_options
@click.option(
    "--format",
    "form",
    type=click.Choice(list(FORMATS.values())),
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
    config = find_config()
    selection = Selection(keywords, hardware, config.root)
    output = None if output == Path("-") else output
    has_changes = show_diff(Project(config), Against(base, pending, across), selection, form, output)
    raise SystemExit(1 if exit_code and has_changes else 0)
