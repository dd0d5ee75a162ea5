import click

from snapshot.cli.shared_options import selection_options
from snapshot.config import find_config
from snapshot.inventory.command import list_goldens
from snapshot.selection import Selection


@click.command("list")
@selection_options
@click.option("--json", "as_json", is_flag=True, help="Print an array with one object for each golden.")
def command(keywords: tuple[str, ...], hardware: tuple[str, ...], as_json: bool) -> None:
    """List the goldens: how many each test has on each hardware.

    \b
    Example:
      snapshot list -k test_model --json
    """
    config = find_config()
    list_goldens(config, Selection(keywords, hardware, config.root), as_json=as_json)
