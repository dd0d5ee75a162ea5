import click

from snapshot.cli.shared_options import PASS_ON, pytest_arguments
from snapshot.prune.command import prune


@click.command("prune", context_settings=PASS_ON)
@click.option("--yes", is_flag=True, help="Delete the unused goldens.")
@pytest_arguments
def command(yes: bool, pytest_args: tuple[str, ...]) -> None:
    """Run the tests, and list the goldens that they show to be unused.

    On all hardware: the test file or the test is gone. On this hardware only: a parameter is gone, or the test
    passed without using the name. After a rename, use `snapshot move` instead. Other arguments go to pytest.

    \b
    Example:
      snapshot prune --yes tests/test_model.py
    """
    raise SystemExit(prune(pytest_args, delete=yes))
