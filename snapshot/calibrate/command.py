"""Carry out `snapshot calibrate`: run the tests under each setting, and write the tolerances."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from snapshot.accept.artifacts import opened_artifacts
from snapshot.calibrate.noise import recalibrated
from snapshot.calibrate.samples import Origin, Samples
from snapshot.calibrate.settings import other_settings, parse_setting
from snapshot.calibrate.summary import Calibration
from snapshot.calibrate.wording import summary_lines
from snapshot.errors import OptionError
from snapshot.output import progress, say
from snapshot.project import Project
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
