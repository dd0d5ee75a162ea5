"""`snapshot calibrate`: run the tests under each setting, and write the tolerances."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from snapshot.accept.artifacts import opened_artifacts
from snapshot.commands.calibrate.noise import Origin, Samples, recalibrated
from snapshot.commands.calibrate.settings import other_settings, parse_setting
from snapshot.commands.calibrate.summary import Calibration, summary_lines
from snapshot.commands.options import PASS_ON, pytest_arguments
from snapshot.errors import OptionError
from snapshot.output import progress, say
from snapshot.project.config import find_config
from snapshot.project.project import Project
from snapshot.runs.observe import observed
from snapshot.store.files import locked
from snapshot.store.tolerances import read_tolerances, tolerances_origin, tolerances_path, write_tolerances
from snapshot.text import visible

_UNCHANGED = "unchanged settings"
# Two runs are enough to tell a change from random variation. Measuring that variation takes more.
_REPEATS, _REPEATS_IF_THEY_VARY = 2, 5


def calibrate(
    project: Project, environments: Sequence[str], sources: Sequence[Path], pytest_args: Sequence[str]
) -> int:
    """Measure the noise, write the tolerances, and return the exit code."""
    settings = [parse_setting(text) for text in environments] or list(other_settings().items())
    samples, summary = Samples(project), Calibration()
    with ExitStack() as stack:
        stack.callback(project.lookup.close)
        for source in sources:
            if not (values := stack.enter_context(opened_artifacts([source]))):
                raise OptionError(f"no pending values in {source}")
            samples.add(Origin.ARTIFACT, "", values)
        runs, failed = _run(project, settings, pytest_args, samples, stack)
        _write(project, samples, failed, summary)
        say(*summary_lines(summary, [*runs, *map(str, sources)]))
    for run, tail in failed.items():
        say(f"{visible(f'tests failed with {run}')}, and their values are not measured{tail}")
    return 1 if summary.exclusions or failed else 0


def _run(
    project: Project,
    settings: Sequence[tuple[str, dict[str, str]]],
    arguments: Sequence[str],
    samples: Samples,
    stack: ExitStack,
) -> tuple[list[str], dict[str, str]]:
    """Run the tests under each setting. Return the runs' names, and the output to show for each run that failed."""
    failed: dict[str, str] = {}
    first_count: int | None = None  # How many values the first run left.

    def run(origin: Origin, name: str, variables: dict[str, str]) -> None:
        nonlocal first_count
        step(name)
        done = stack.enter_context(observed(arguments, variables))
        samples.add(origin, name, done.values)
        if first_count is None:
            if done.code not in (0, 1) or not samples.by_file:
                raise OptionError(f"pytest left no values to measure; it ended with:\n{done.tail()}")
            for file in samples.by_file:  # Report an unreadable tolerances.toml now, not after all the runs.
                read_tolerances(project.config.goldens, tolerances_path(project.config.goldens, file))
            first_count = len(done.values)
        if done.code and name not in failed:
            show_output = _UNCHANGED not in failed or len(done.values) != first_count
            failed[name] = f":\n{done.tail()}" if show_output else ""

    with progress(_REPEATS + len(settings)) as step:
        for _ in range(_REPEATS):
            run(Origin.REPEAT, _UNCHANGED, {})
        for name, variables in settings:
            run(Origin.VARIED, name, variables)
    repeats = _REPEATS_IF_THEY_VARY if samples.repeats_vary() else _REPEATS
    with progress(repeats - _REPEATS) as step:
        for _ in range(repeats - _REPEATS):
            run(Origin.REPEAT, _UNCHANGED, {})
    return [f"{_UNCHANGED}, {repeats} times", *(name for name, _ in settings)], failed


def _write(project: Project, samples: Samples, failed: dict[str, str], summary: Calibration) -> None:
    goldens = project.config.goldens
    with locked(project.config.pending):
        for file, by_key in sorted(samples.by_file.items()):
            path = tolerances_path(goldens, file)
            old = read_tolerances(goldens, path)
            new = recalibrated(file, by_key, old, failed, summary)
            if set(new) != set(old):
                write_tolerances(goldens, path, new)
                summary.written.append((tolerances_origin(goldens, path), len(new)))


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
