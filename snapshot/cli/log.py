import click

from snapshot.cli.shared_options import selection_options
from snapshot.config import find_config
from snapshot.history.command import log
from snapshot.project import Project
from snapshot.selection import Selection


@click.command("log")
@click.argument("test", required=False)
@click.argument("name", required=False)
@selection_options
@click.option("--json", "as_json", is_flag=True, help="Print an array with one object for each golden and commit.")
def command(
    test: str | None, name: str | None, keywords: tuple[str, ...], hardware: tuple[str, ...], as_json: bool
) -> None:
    """Show each commit that moved a golden, how far, and how far it has moved in all.

    TEST is a node id, or any text that -k takes. Renames are followed.

    \b
    Example:
      snapshot log tests/test_model.py::test_layer logits
    """
    config = find_config()
    log(Project(config), Selection(keywords, hardware, config.root), test, name, as_json=as_json)
