import sys

import click

from snapshot.cli.recorded import recorded
from snapshot.cli.root import find_config
from snapshot.cli.selection import Selection, selection_options
from snapshot.errors import OptionError
from snapshot.report.inventory import golden_lines


@click.command("show")
@click.argument("test", required=False)
@click.argument("name", required=False)
@selection_options
def command(test: str | None, name: str | None, keywords: tuple[str, ...], hardware: tuple[str, ...]) -> None:
    """Print a golden in full, with the setup that it was recorded under.

    TEST is a node id, or any text that -k takes. Every golden that fits is printed.

    \b
    Example:
      snapshot show tests/test_model.py::test_layer logits --hardware cuda-sm90-h100
    """
    if not test and not keywords:
        raise click.UsageError("name a test or a golden; `snapshot list` shows them")
    shown = False
    for place, golden in recorded(find_config(), Selection(keywords, hardware)):
        if name in (None, golden.key.name) and (not test or Selection((test,)).takes(place, golden)):
            sys.stdout.writelines(f"{line}\n" for line in golden_lines(place, golden))
            shown = True
    if not shown:
        raise OptionError("no golden fits; `snapshot list` shows what is recorded")
