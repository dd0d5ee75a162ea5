"""`snapshot update`: run the tests, and accept what is new or fails."""

import click
import pytest

from snapshot.commands.options import PASS_ON, exit_code, pytest_arguments


@click.command("update", context_settings=PASS_ON)
@click.option("--all", "everything", is_flag=True, help="Also record values that pass, own or borrowed.")
@click.option("--pending", is_flag=True, help="Leave the values pending instead of accepting them.")
@pytest_arguments
def command(everything: bool, pending: bool, pytest_args: tuple[str, ...]) -> None:
    """Run the tests, and accept what is new or fails in this run, for this hardware.

    The same as pytest --goldens-update. Other arguments go to pytest.

    \b
    Example:
      snapshot update tests/test_model.py -k logits -n 4
    """
    flags = {"--goldens-update": True, "--goldens-all": everything, "--goldens-pending": pending}
    raise SystemExit(exit_code(pytest.main([*(flag for flag, given in flags.items() if given), *pytest_args])))
