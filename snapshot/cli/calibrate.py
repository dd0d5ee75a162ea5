from pathlib import Path

import click

from snapshot.calibrate.command import calibrate
from snapshot.cli.shared_options import PASS_ON, pytest_arguments
from snapshot.config import find_config
from snapshot.project import Project


@click.command("calibrate", context_settings=PASS_ON)
@click.option(
    "--env",
    "environments",
    multiple=True,
    metavar='"A=1 B=2"',
    help="One more run, with these variables. Without any: this CPU's other kernel sets and thread counts.",
)
@click.option(
    "--from",
    "sources",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    metavar="DIR or ZIP",
    help="Also measure the pending values of other hardware.",
)
@pytest_arguments
def command(environments: tuple[str, ...], sources: tuple[Path, ...], pytest_args: tuple[str, ...]) -> None:
    """Rerun the tests under settings that should not matter, and write tolerances.toml from the noise.

    Each noisy array gets one bound for the setup that recorded it, and one for all others. No golden
    changes. Exits 1 if a difference is more than noise. Other arguments go to pytest.

    \b
    Examples:
      snapshot calibrate tests/test_model.py
      snapshot calibrate --env "NVIDIA_TF32_OVERRIDE=0" --from b200.zip
    """
    raise SystemExit(calibrate(Project(find_config()), environments, sources, pytest_args))
