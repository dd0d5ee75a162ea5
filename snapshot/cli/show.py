import os
import sys
from pathlib import Path

import click

from snapshot.cli.recorded import recorded
from snapshot.cli.root import find_config
from snapshot.cli.selection import Selection, selection_options
from snapshot.errors import OptionError
from snapshot.hardware.ids import BACKENDS
from snapshot.report.inventory import golden_lines
from snapshot.store.model import Golden, Place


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
    config = find_config()
    test = test and _from_root(test, config.root)
    shown = False
    for place, golden in recorded(config, Selection(keywords, hardware)):
        if name in (None, golden.key.name) and (not test or _is_of(test, place, golden)):
            sys.stdout.writelines(f"{line}\n" for line in golden_lines(place, golden))
            shown = True
    if not shown:
        raise OptionError("no golden fits; `snapshot list` shows what is recorded")


def _from_root(test: str, root: Path) -> str:
    """pytest prints node ids from the folder where it was started."""
    file, separator, rest = test.partition("::")
    if not file.endswith(".py") or not os.path.isfile(file):  # noqa: PTH113 - Path's raises on a long name
        return test
    return Path(os.path.relpath(file, root)).as_posix() + separator + rest


def _is_of(test: str, place: Place, golden: Golden) -> bool:
    """pytest's node id holds the device and the dtype, which a golden's test id leaves out."""
    function, bracket, ids = test.removesuffix("]").partition("[")
    kept = [word for word in ids.split("-") if word != golden.key.dtype and word.partition(":")[0] not in BACKENDS]
    bare = f"{function}[{'-'.join(kept)}]" if kept else function
    return bool(bracket and bare == f"{place.file}::{golden.key.test}") or Selection((test,)).takes(place, golden)
