"""`snapshot calibrate`: run the tests under each setting, write the tolerances, and say what was measured."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from snapshot.accept.artifacts import values_in
from snapshot.commands.calibrate.samples import (
    Calibration,
    Measured,
    Origin,
    Sample,
    calibrated,
    repeats_vary,
    samples_of,
)
from snapshot.commands.calibrate.settings import other_settings, parse_setting
from snapshot.commands.options import PASS_ON, find_config, pytest_arguments
from snapshot.git.unseen import WorkingTree
from snapshot.output import progress, say
from snapshot.project.config import Config
from snapshot.project.portable import portable
from snapshot.project.project import Project
from snapshot.report.alike import grouped
from snapshot.runs.observe import observed
from snapshot.store.files import locked
from snapshot.store.tolerances import Entry, read_tolerances, tolerances_origin, tolerances_path, write_tolerances
from snapshot.text import counted, listed, visible

_UNCHANGED = "unchanged settings"
# Two runs are enough to tell a change from random variation. Measuring that variation takes more.
_REPEATS, _REPEATS_IF_THEY_VARY = 2, 5
# A bound above _WIDE can hide real bugs. It is reported unless the golden's own setup is about as noisy.
_WIDE, _WIDER_THAN_SAME = 1e-3, 2.0
_LISTED = 50
_CAUSES = {
    "missing": "it has no golden to be compared with; record one with `snapshot update` or `snapshot accept`",
    "outdated": "its golden has changed since that run; give the artifact of a newer one",
    "free run": "a pending trace comes from a free run, where noise adds up; run `snapshot calibrate` on that hardware",
    "changed": "it has moved more than runs differ from each other, so this is a change and not noise; "
    "mend the code, or record it with `snapshot update --all`",
    "refused": "this cannot be noise, so mend the code, or record it with `snapshot update` where it differs: ",
}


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

    It replaces the noise that this hardware measured before for the goldens that ran, and keeps the rest. Delete
    tolerances.toml to start afresh.

    The bound is twice the largest measured error and 1.5 times the RMS error. An array of fewer than 100 elements gets
    four times its largest error, and no RMS bound. Errors count as a share of |golden| + scale, but are absolute for
    log-probabilities. A bound is never below the default, and never so wide that zeros would pass. An array without
    noise keeps the default.

    Another shape, a new NaN, or a change that the other elements or a trace's motion speak against is reported and left
    out. The unchanged run is always repeated. If a test uses a name twice, only the first value is measured.

    \b
    Examples:
      snapshot calibrate tests/test_model.py
      snapshot calibrate --env "NVIDIA_TF32_OVERRIDE=0" --from b200.zip
    """
    config = find_config()
    given = [(portable(name, config.root), variables) for name, variables in map(parse_setting, environments)]
    settings = given or list(other_settings().items())
    samples: list[Sample] = []
    repeats = 0
    failed: dict[str, str] = {}  # The end of the output of each run in which tests failed, by its name.
    with Project(config) as project, ExitStack() as stack:
        for source in sources:
            samples += samples_of(project, Origin.ARTIFACT, "", values_in([source], stack))

        def run(origin: Origin, name: str, variables: Mapping[str, str]) -> None:
            step(name)
            done = stack.enter_context(observed(pytest_args, variables))
            samples.extend(samples_of(project, origin, name, done.values))
            if not repeats and (done.code not in (0, 1) or not samples):
                raise done.error("left no values to measure")
            if done.code:
                failed.setdefault(name, done.tail())

        with progress() as step:
            while repeats < (_REPEATS_IF_THEY_VARY if repeats_vary(samples) else _REPEATS):
                run(Origin.REPEAT, _UNCHANGED, {})
                repeats += 1
            for setting in settings:
                run(Origin.VARIED, *setting)
        results, written = _write(config, samples, failed)
    names = [f"{_UNCHANGED}, {repeats} times", *(name for name, _ in settings), *map(str, sources)]
    say(visible(f"runs: {'; '.join(names)}"), *summary_lines(results, written))
    for name, output in failed.items():
        say(visible(f"tests failed with {name}, and their values are not measured:"), output)
    raise SystemExit(1 if failed or any(result.exclusions for result in results) else 0)


def _write(
    config: Config, samples: list[Sample], failed: Mapping[str, str]
) -> tuple[list[Calibration], dict[str, int]]:
    """Calibrate each test file. Also return the number of entries of each tolerances.toml that has changed."""
    results, written, tree = [], {}, WorkingTree(config.goldens)
    with locked(config.pending):
        for of_file in grouped(samples, lambda one: one.file):
            file = of_file[0].file
            path = tolerances_path(config.goldens, file)
            old = read_tolerances(config.goldens, path)
            results.append(result := calibrated(file, of_file, old, failed))
            if set(result.entries) != set(old):
                tree.require_checked_out(path)
                write_tolerances(config.goldens, path, result.entries)
                written[tolerances_origin(config.goldens, path)] = len(result.entries)
    return results, written


def summary_lines(results: Sequence[Calibration], written: Mapping[str, int]) -> Iterator[str]:
    measured = [one for result in results for one in result.measured]
    exclusions = [one for result in results for one in result.exclusions]
    yield f"measured {counted(len(measured), 'golden')}: {sum(bool(one.entries) for one in measured):,} with noise"
    for origin, count in written.items():
        yield visible(f"wrote {origin} ({counted(count, 'array')})" if count else f"removed {origin}: no noise is left")
    if not written:
        yield "no tolerances.toml has changed"
    yield from _section(
        "better recorded per hardware (`snapshot update --all` there), since a bound this wide can hide a bug:",
        _bound_lines(measured, _is_wide_elsewhere),
    )
    yield from _section(
        "warning: these vary on their own setup, as they would with a race or an unseeded draw; "
        "rule those out before you commit the bounds:",
        _bound_lines(measured, _is_wide_on_own_setup),
    )
    yield from _section(
        "warning: no run had the setup of these goldens, so a change of the code since then has counted as noise:",
        (str(one.golden) for one in measured if one.entries and not one.has_baseline),
    )
    yield from _section(
        "not calibrated:",
        (
            visible(f"{one.golden}, in {one.source}: {_CAUSES[one.cause]}{one.detail}")
            for one in dict.fromkeys(exclusions)
        ),
    )


def _is_wide_elsewhere(entry: Entry) -> bool:
    return entry.other.largest > max(_WIDE, _WIDER_THAN_SAME * entry.same.largest)


def _is_wide_on_own_setup(entry: Entry) -> bool:
    return any(noise.same_setup and noise.measured.largest > _WIDE for noise in entry.noise)


def _bound_lines(measured: Iterable[Measured], is_wide: Callable[[Entry], bool]) -> Iterator[str]:
    """Yield a line for each golden that has a wide bound, about its widest."""
    for one in measured:
        if entry := max(filter(is_wide, one.entries), key=lambda entry: entry.other.largest, default=None):
            where = visible(f"{one.golden} at {entry.path}" if entry.path else str(one.golden))
            same, other = entry.same.largest, entry.other.largest
            yield f"{where}: the bound is {same:.3g} on its own setup and {other:.3g} on others"


def _section(head: str, lines: Iterable[str]) -> Iterator[str]:
    if found := list(lines):
        yield head
        yield from listed([f"  {line}" for line in found], _LISTED)
