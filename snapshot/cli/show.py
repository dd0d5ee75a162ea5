from pathlib import Path

import click

from snapshot.cli.shared_options import refuse_among_goldens, selection_options
from snapshot.config import find_config
from snapshot.export.show import show
from snapshot.selection import Selection


@click.command("show")
@click.argument("test", required=False)
@click.argument("name", required=False)
@selection_options
@click.option("--rev", metavar="REV", help="Take the golden from this git revision.")
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the golden to this .npy, .npz, .safetensors, .json, .csv, .png or .txt file.",
)
def command(
    test: str | None,
    name: str | None,
    keywords: tuple[str, ...],
    hardware: tuple[str, ...],
    rev: str | None,
    output: Path | None,
) -> None:
    """Print a golden with the setup that it was recorded under, or write it to a file.

    TEST is a node id, or any text that -k takes. Every golden that fits is printed, and a large one is summarised.

    \b
    Examples:
      snapshot show tests/test_model.py::test_layer logits --hardware cuda-sm90-h100
      snapshot show tests/test_model.py::test_layer logits --rev v1.0 --output logits.npy
    """
    if not test and not keywords:
        raise click.UsageError("name a test or a golden; `snapshot list` shows them")
    config = find_config()
    refuse_among_goldens(config, output)
    show(config, Selection(keywords, hardware, config.root), test, name, rev, output)
