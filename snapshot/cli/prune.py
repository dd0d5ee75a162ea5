import click

from snapshot.cli.shared_options import PASS_ON, pytest_arguments
from snapshot.prune.command import prune


@click.command("prune", context_settings=PASS_ON)
@click.option("--yes", is_flag=True, help="Delete the unused goldens.")
@click.option(
    "--hardware",
    multiple=True,
    metavar="ID",
    help="Only this hardware, and also the goldens that are kept for doubt; * is a wildcard. Can be repeated.",
)
@pytest_arguments
def command(yes: bool, hardware: tuple[str, ...], pytest_args: tuple[str, ...]) -> None:
    """Run the tests, and list the goldens that they show to be unused.

    A golden is unused if its file, test or parameter is gone, or its test passed without it. Another machine may have
    tests that this one lacks, so its goldens are only listed until you name it with --hardware. After a rename, use
    `snapshot move` instead. Other arguments go to pytest. With node ids, only the goldens of those tests are pruned.

    \b
    Example:
      snapshot prune --yes tests/test_model.py
    """
    raise SystemExit(prune(pytest_args, delete=yes, hardware=hardware))
