import click

from snapshot.cli.shared_options import selection_options
from snapshot.config import find_config
from snapshot.inventory.command import show
from snapshot.selection import Selection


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
    show(config, Selection(keywords, hardware, config.root), test, name)
