"""`snapshot calibrate`: run the tests under each setting, write the tolerances, and say what was measured."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import click

from snapshot.accept.artifacts import opened_artifacts
from snapshot.commands.calibrate.samples import Calibration, Exclusion, GoldenId, Measured, Origin, Samples, calibrated
from snapshot.commands.calibrate.settings import other_settings, parse_setting
from snapshot.commands.options import PASS_ON, find_config, pytest_arguments
from snapshot.compare.differences import ArrayDifference, Difference, Divergence, StructureDifference
from snapshot.errors import OptionError
from snapshot.output import progress, say
from snapshot.project.config import Config
from snapshot.project.project import Project
from snapshot.report.leaves import structure_text
from snapshot.report.tolerances import deviation_text, motion_text
from snapshot.runs.observe import observed
from snapshot.store.files import locked
from snapshot.store.tolerances import Entry, read_tolerances, tolerances_origin, tolerances_path, write_tolerances
from snapshot.text import counted, listed, visible
from snapshot.values.dtypes import FLOATS, INTEGERS

_UNCHANGED = "unchanged settings"
# Two runs are enough to tell a change from random variation. Measuring that variation takes more.
_REPEATS, _REPEATS_IF_THEY_VARY = 2, 5
# A bound above _WIDE can hide real bugs. It is reported unless the golden's own setup is about as noisy.
_WIDE, _WIDER_THAN_SAME = 1e-3, 2.0
_LISTED = 50


class _Run(NamedTuple):
    origin: Origin
    name: str
    variables: Mapping[str, str]


_REPEAT = _Run(Origin.REPEAT, _UNCHANGED, {})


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
    config = find_config()
    settings = [parse_setting(text) for text in environments] or list(other_settings().items())
    with Project(config) as project, ExitStack() as stack:
        samples = Samples(project)
        for source in sources:
            if not (values := stack.enter_context(opened_artifacts([source]))):
                raise OptionError(f"no pending values in {source}")
            samples.add(Origin.ARTIFACT, "", values)
        runs = _Runs(config, pytest_args, samples, stack)
        runs.run([_REPEAT] * _REPEATS + [_Run(Origin.VARIED, *setting) for setting in settings])
        repeats = _REPEATS_IF_THEY_VARY if samples.repeats_vary() else _REPEATS
        runs.run([_REPEAT] * (repeats - _REPEATS))
        results, written = _write(config, samples, runs.failed)
        names = [f"{_UNCHANGED}, {repeats} times", *(name for name, _ in settings), *map(str, sources)]
        say(visible(f"runs: {'; '.join(names)}"), *summary_lines(results, written))
    for name, output in runs.failed.items():
        say(visible(f"tests failed with {name}, and their values are not measured") + (output and f":\n{output}"))
    raise SystemExit(1 if runs.failed or any(result.exclusions for result in results) else 0)


class _Runs:
    """Runs the tests, and adds their values to the samples. The values can be read until `stack` closes."""

    def __init__(self, config: Config, arguments: Sequence[str], samples: Samples, stack: ExitStack) -> None:
        self._goldens = config.goldens
        self._arguments = arguments
        self._samples = samples
        self._stack = stack
        self._first_count: int | None = None  # How many values the first run left.
        self.failed: dict[str, str] = {}  # The output to show for each run in which tests failed, by its name.

    def run(self, runs: Sequence[_Run]) -> None:
        with progress(len(runs)) as step:
            for origin, name, variables in runs:
                step(name)
                done = self._stack.enter_context(observed(self._arguments, variables))
                self._samples.add(origin, name, done.values)
                if self._first_count is None:
                    self._first_count = len(done.values)
                    if done.code not in (0, 1) or not self._samples.by_file:
                        raise done.error("left no values to measure")
                    for file in self._samples.by_file:  # Report an unreadable file now, not after all the runs.
                        read_tolerances(self._goldens, tolerances_path(self._goldens, file))
                if done.code and name not in self.failed:
                    fails_alike = _UNCHANGED in self.failed and len(done.values) == self._first_count
                    self.failed[name] = "" if fails_alike else done.tail()


def _write(config: Config, samples: Samples, failed: Mapping[str, str]) -> tuple[list[Calibration], dict[str, int]]:
    """Calibrate each test file. Also return the number of entries of each tolerances.toml that has changed."""
    results, written = [], {}
    with locked(config.pending):
        for file, by_key in sorted(samples.by_file.items()):
            path = tolerances_path(config.goldens, file)
            old = read_tolerances(config.goldens, path)
            results.append(result := calibrated(file, by_key, old, failed))
            if set(result.entries) != set(old):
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
        _widest_first(measured, _wide_elsewhere),
    )
    yield from _section(
        "warning: these vary on their own setup, as they would with a race or an unseeded draw; "
        "rule those out before you commit the bounds:",
        _widest_first(measured, _wide_on_own_setup),
    )
    yield from _section(
        "warning: no run had the setup of these goldens, so a change of the code since then has counted as noise:",
        (str(one.golden) for one in measured if one.entries and not one.has_baseline),
    )
    yield from _section(
        "a tolerance in the test or in pyproject.toml wins over calibration, and fails these in some run:",
        (str(one.golden) for one in measured if one.is_overruled),
    )
    sources: dict[tuple[GoldenId, str], dict[str, None]] = {}
    for exclusion in exclusions:
        sources.setdefault((exclusion.golden, _exclusion_text(exclusion)), {})[exclusion.source] = None
    yield from _section(
        "not calibrated:",
        (visible(f"{golden}, in {'; '.join(found)}: {text}") for (golden, text), found in sources.items()),
    )
    if any(exclusion.cause == "refused" for exclusion in exclusions):
        yield "no bound may cover that: mend the code, or record it with `snapshot update` where it differs"


class _WideBound(NamedTuple):
    bound: float
    path: str
    where: str  # The words that follow the bound.


def _wide_elsewhere(entry: Entry) -> _WideBound | None:
    if entry.other.largest <= max(_WIDE, _WIDER_THAN_SAME * entry.same.largest):
        return None
    return _WideBound(entry.other.largest, entry.path, f"on other setups and {entry.same.largest:.3g} on its own")


def _wide_on_own_setup(entry: Entry) -> _WideBound | None:
    is_wide = any(noise.same_setup and noise.measured.largest > _WIDE for noise in entry.noise)
    return _WideBound(entry.same.largest, entry.path, "even there") if is_wide else None


def _widest_first(measured: Iterable[Measured], wide_bound: Callable[[Entry], _WideBound | None]) -> list[str]:
    """Return a line for each golden that has such a bound, about its widest."""
    found = [
        (max(bounds, key=lambda wide: wide.bound), one.golden)
        for one in measured
        if (bounds := list(filter(None, map(wide_bound, one.entries))))
    ]
    found.sort(key=lambda pair: -pair[0].bound)
    return [f"{golden}{_at(wide.path)}: the bound is {wide.bound:.3g} {wide.where}" for wide, golden in found]


def _section(head: str, lines: Iterable[str]) -> Iterator[str]:
    if found := list(lines):
        yield head
        yield from listed([f"  {line}" for line in found], _LISTED)


def _at(path: str) -> str:
    return f" at {visible(path)}" if path else ""


def _exclusion_text(exclusion: Exclusion) -> str:
    amount = f" by {deviation_text(exclusion.deviation)}" if exclusion.deviation else ""
    if exclusion.cause == "missing":
        return "it has no golden to be compared with; record one with `snapshot update` or `snapshot accept`"
    if exclusion.cause == "outdated":
        return "its golden has changed since that run; give the artifact of a newer one"
    if exclusion.cause == "free run":
        return "a pending trace comes from a free run, where noise adds up; run `snapshot calibrate` on that hardware"
    if exclusion.cause == "changed":
        return (
            f"it has moved{amount}, more than runs differ from each other, so this is a change and not noise; "
            "mend the code, or record it with `snapshot update --all`"
        )
    assert exclusion.difference
    return _refusal_text(exclusion.difference, amount) + _at(exclusion.difference.path)


def _refusal_text(difference: Difference, amount: str) -> str:
    if isinstance(difference, StructureDifference):
        return structure_text(difference)
    if isinstance(difference, Divergence):
        return f"the text diverges at token {difference.step}" + (
            ", a near tie that `near_tie` can allow" if difference.is_near_tie else ""
        )
    if not isinstance(difference, ArrayDifference):
        return "the text differs"
    if difference.golden.kind not in FLOATS:
        is_integer = difference.golden.kind in INTEGERS or difference.golden.kind == "bigint"
        return "an integer differs" if is_integer else f"a value of dtype {difference.golden.kind} differs"
    if difference.motion:
        return motion_text(difference.motion, difference.tolerance)
    if not amount:
        return "a NaN or an infinity came or went"
    if difference.tolerance.is_for_ids:
        return "a whole number differs"
    return f"it differs{amount}, an error as large as the values, as some of them, or as their variation"
