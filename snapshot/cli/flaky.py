import click

from snapshot.cli.shared_options import PASS_ON, pytest_arguments
from snapshot.flaky.command import flaky


@click.command("flaky", context_settings=PASS_ON)
@click.option("--shuffles", type=click.IntRange(0), default=3, show_default=True, help="How many shuffled runs.")
@click.option("--alone", is_flag=True, help="Give each test a process of its own, not only each file.")
@pytest_arguments
def command(shuffles: int, alone: bool, pytest_args: tuple[str, ...]) -> None:
    """Rerun the tests alone and in other orders. Name what is nondeterministic, and the tests that pollute.

    It changes no golden and leaves nothing pending. Other arguments go to pytest. Exits with 1 on findings.

    \b
    Example:
      snapshot flaky tests/test_model.py --shuffles 10
    """
    raise SystemExit(flaky(pytest_args, shuffles=shuffles, alone=alone))
