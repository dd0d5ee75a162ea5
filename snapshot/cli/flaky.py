from contextlib import ExitStack

import click

from snapshot.cli.observe import progress
from snapshot.cli.running import PASS_ON
from snapshot.cli.trials import Trials
from snapshot.compare.pollution import study
from snapshot.errors import SnapshotError
from snapshot.report.flakiness import study_lines


@click.command("flaky", context_settings=PASS_ON)
@click.option("--shuffles", type=click.IntRange(0), default=3, show_default=True, help="How many shuffled runs.")
@click.option("--alone", is_flag=True, help="Give each test a process of its own, not only each file.")
@click.argument("pytest_args", nargs=-1, type=click.UNPROCESSED)
def command(shuffles: int, alone: bool, pytest_args: tuple[str, ...]) -> None:
    """Rerun the tests alone and in other orders. Name what is nondeterministic, and the tests that pollute.

    It changes no golden and leaves nothing pending. Other arguments go to pytest. Exits with 1 on findings.

    \b
    Example:
      snapshot flaky tests/test_model.py --shuffles 10
    """
    with ExitStack() as stack:
        with progress() as step:
            trials = Trials(pytest_args, stack, step)
            found = study(trials.tests, trials.run, shuffles=shuffles, alone=alone)
        if not found.findings and all(sample.outcome == "skipped" for sample in found.samples.values()):
            raise SnapshotError("every test was skipped; `pytest -rs` says why")
        for line in study_lines(found, trials.project.config.root):
            click.echo(line)
    raise SystemExit(1 if found.findings or found.broken else 0)
