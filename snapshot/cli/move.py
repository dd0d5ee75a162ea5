import click

from snapshot.config import find_config
from snapshot.move.command import move


@click.command("move")
@click.argument("old")
@click.argument("new")
def command(old: str, new: str) -> None:
    """Follow a renamed folder, file, class or test, on all hardware.

    OLD and NEW are pytest's node ids. A test moves with all its devices and dtypes. No golden is overwritten.

    \b
    Examples:
      snapshot move tests/test_model.py tests/test_layers.py
      snapshot move tests/test_model.py::test_add tests/test_model.py::TestOps::test_add
    """
    move(find_config(), old, new)
