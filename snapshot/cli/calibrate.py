import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from snapshot.cli.calibration import recalibrated
from snapshot.cli.observe import observed, progress
from snapshot.cli.root import find_config
from snapshot.cli.running import PASS_ON
from snapshot.cli.samples import Origin, Samples
from snapshot.errors import OptionError
from snapshot.hardware.kernels import other_settings
from snapshot.project import Project
from snapshot.report.calibration import Summary, summary_lines
from snapshot.store.artifacts import opened_artifacts
from snapshot.store.files import locked
from snapshot.store.tolerances import read_tolerances, tolerances_origin, tolerances_path, write_tolerances
from snapshot.text import visible

_UNCHANGED = "unchanged settings"
# It takes two runs to tell a change from chance, and more to measure chance.
_REPEATS, _REPEATS_IF_THEY_VARY = 2, 5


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
@click.argument("pytest_args", nargs=-1, type=click.UNPROCESSED)
def command(environments: tuple[str, ...], sources: tuple[Path, ...], pytest_args: tuple[str, ...]) -> None:
    """Rerun the tests under settings that should not matter, and write tolerances.toml from the noise.

    Each noisy array gets one bound for the setup that recorded it, and one for all others. No golden
    changes. Exits 1 if a difference is more than noise. Other arguments go to pytest.

    \b
    Examples:
      snapshot calibrate tests/test_model.py
      snapshot calibrate --env "NVIDIA_TF32_OVERRIDE=0" --from b200.zip
    """
    settings = [_setting(text) for text in environments] or list(other_settings().items())
    project = Project(find_config())
    samples, summary = Samples(project), Summary()
    with ExitStack() as stack:
        for source in sources:
            if not (values := stack.enter_context(opened_artifacts([source]))):
                raise click.UsageError(visible(f"no pending values in {source}"))
            samples.add(Origin.ARTIFACT, "", values)
        runs, failed = _run(project, settings, pytest_args, samples, stack)
        _write(project, samples, failed, summary)
        for line in summary_lines(summary, [*runs, *map(str, sources)]):
            click.echo(line)
    for run, tail in failed.items():
        click.echo(f"{visible(f'tests failed with {run}')}, and their values are not measured{tail}")
    raise SystemExit(1 if summary.findings or failed else 0)


def _setting(text: str) -> tuple[str, dict[str, str]]:
    """The name of a run, which does not depend on the order of its variables, and those."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", ""  # a backslash belongs to a path
    try:
        pairs = [word.partition("=") for word in words]
    except ValueError:
        pairs = []
    if not pairs or not all(name and equals for name, equals, _ in pairs):
        raise OptionError(f'--env takes variables like "A=1 B=2", not {text!r}')
    variables = {name: setting for name, _, setting in pairs}
    return " ".join(f"{name}={shlex.quote(setting)}" for name, setting in sorted(variables.items())), variables


def _run(
    project: Project,
    settings: Sequence[tuple[str, dict[str, str]]],
    arguments: Sequence[str],
    samples: Samples,
    stack: ExitStack,
) -> tuple[list[str], dict[str, str]]:
    """The names of the runs, and what to show of those in which tests failed."""
    failed: dict[str, str] = {}
    left_by_first: list[int] = []

    def run(origin: Origin, name: str, variables: dict[str, str]) -> None:
        step(name)
        done = stack.enter_context(observed(arguments, variables))
        samples.add(origin, name, done.values)
        if not left_by_first:
            if done.code not in (0, 1) or not samples.by_file:
                raise OptionError(f"pytest left no values to measure; it ended with:\n{done.tail()}")
            for file in samples.by_file:  # rather now than after all the runs
                read_tolerances(project.config.goldens, tolerances_path(project.config.goldens, file))
            left_by_first.append(len(done.values))
        if done.code and name not in failed:
            is_news = _UNCHANGED not in failed or len(done.values) != left_by_first[0]
            failed[name] = f":\n{done.tail()}" if is_news else ""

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


def _write(project: Project, samples: Samples, failed: dict[str, str], summary: Summary) -> None:
    goldens = project.config.goldens
    with locked(project.config.pending):
        for file, by_key in sorted(samples.by_file.items()):
            path = tolerances_path(goldens, file)
            old = read_tolerances(goldens, path)
            new = recalibrated(file, by_key, old, failed, summary)
            if set(new) != set(old):
                write_tolerances(goldens, path, new)
                summary.written.append((tolerances_origin(goldens, path), len(new)))
