"""Speed and memory beside the peers and an earlier commit, in whole processes, for docs/measurements.md.

pip install . --group benchmarks && python benchmarks/speed.py --beside a7c0a3e

It takes about fifteen minutes, of which `growth` takes five. Times are of whole processes, imports included, with a
warm page cache. The small arrays are 200 tests with 25 arrays of 64 floats. syrupy and pytest-regressions get a test's
25 arrays in one call, and syrupy has no tolerance.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from suites import NOTHING, NUMPY, OURS, REGRESSIONS, SYRUPY, Cost, Suite, Tool

# Both drifts move the elements, which lie between 0 and 1, and stay within every tool's tolerance. Noise is the harder
# case, since it is large beside the elements near zero.
CHANGES = {"unchanged": {}, "drifted by a factor": {"FACTOR": 1 + 2e-6}, "drifted by noise": {"NOISE": 1e-6}}

Row = tuple[str, dict[str, float], str]  # The work, the figure of each tool, and the figures' unit.


def best(rounds: int, runs: Mapping[str, Callable[[], Cost]]) -> dict[str, Cost]:
    """The least time and the most memory of each. They take turns, so that a slow spell meets them all."""
    costs = [{name: run() for name, run in runs.items()} for _ in range(rounds)]
    return {name: Cost(min(one[name].seconds for one in costs), max(one[name].mib for one in costs)) for name in runs}


def recorded(folder: Path, tools: list[Tool], *size: int) -> list[Suite]:
    suites = [Suite(folder / str(number), tool, *size) for number, tool in enumerate([NOTHING, *tools])]
    for suite in suites:
        suite.record()
    return suites


def added(rounds: int, suites: list[Suite], **drift: float) -> dict[str, Cost]:
    """What each tool adds to a run that checks nothing."""
    able = [suite for suite in suites if not drift or suite.tool.has_tolerance]
    costs = best(rounds, {suite.tool.title: partial(suite.pytest_without_making, **drift) for suite in able})
    base = costs.pop(NOTHING.title)
    return {title: Cost(cost.seconds - base.seconds, cost.mib - base.mib) for title, cost in costs.items()}


def milliseconds(costs: dict[str, Cost]) -> dict[str, float]:
    return {title: cost.seconds * 1000 for title, cost in costs.items()}


def each(rounds: int, suites: list[Suite], run: Callable[[Suite], Cost]) -> dict[str, float]:
    return milliseconds(best(rounds, {suite.tool.title: partial(run, suite) for suite in suites}))


def first_update(suite: Suite) -> Cost:
    shutil.rmtree(suite.folder / "goldens", ignore_errors=True)
    return suite.snapshot("update", "-q")


def small(folder: Path, rounds: int, ours: list[Tool]) -> Iterator[Row]:
    suites = recorded(folder, [*ours, NUMPY, SYRUPY, REGRESSIONS], 200, 25, 64)
    for work, drift in CHANGES.items():
        yield f"5,000 small arrays, {work}", milliseconds(added(rounds, suites, **drift)), "ms added"


def large(folder: Path, rounds: int, ours: list[Tool]) -> Iterator[Row]:
    suites = recorded(folder, [*ours, NUMPY], 1, 1, 64 << 20)
    for work, drift in CHANGES.items():
        costs = added(rounds, suites, **drift)
        yield f"one 256 MiB array, {work}", milliseconds(costs), "ms added"
        yield f"one 256 MiB array, {work}", {title: cost.mib for title, cost in costs.items()}, "MiB added"


def updates(folder: Path, rounds: int, ours: list[Tool]) -> Iterator[Row]:
    suites = recorded(folder, ours, 200, 25, 64)[1:]
    yield "recording 5,000 small arrays", each(rounds, suites, first_update), "ms in all"
    bumps = iter(range(1, rounds * len(suites) + 1))
    times = each(rounds, suites, lambda suite: suite.snapshot("update", "-q", BUMP=next(bumps)))
    yield "updating one of them", times, "ms in all"


def growth(folder: Path, rounds: int, ours: list[Tool]) -> Iterator[Row]:
    def costs(tests: int) -> dict[str, Cost]:
        suite = Suite(folder / str(tests), OURS, tests, 25, 64)
        suite.record()  # The first run also compiles what it imports, which would flatter the ratio.
        few = max(1, rounds // 5)
        runs = {"update": partial(first_update, suite), "run": suite.pytest, "list": partial(suite.snapshot, "list")}
        found = best(few, runs)
        for arguments in ("init", "add goldens", "-c user.name=Test -c user.email=test@example.com commit -m All"):
            suite.run("git", *arguments.split())
        suite.snapshot("update", "-q", FACTOR=2)
        return found | best(few, {"diff with all changed": partial(suite.snapshot, "diff")})

    some, many = costs(200), costs(2000)
    for work in some:
        yield f"50,000 goldens against 5,000: {work}", {OURS.title: many[work].seconds / some[work].seconds}, "times"


def start_up(folder: Path, rounds: int, ours: list[Tool]) -> Iterator[Row]:
    suites = [Suite(folder / str(number), tool, 200, 1, 1) for number, tool in enumerate([NOTHING, *ours])]
    for suite in suites:
        plain = "import pytest\n@pytest.mark.parametrize('case', range(200))\ndef test_it(case): pass\n"
        (suite.folder / "test_it.py").write_text(plain)
        (suite.folder / "making").write_text("0")
    yield "200 tests that never use the fixture", milliseconds(added(3 * rounds, suites)), "ms added"
    yield "`snapshot --help`", each(3 * rounds, suites[1:], lambda suite: suite.snapshot("--help")), "ms in all"


PARTS = {part.__name__: part for part in (small, large, updates, growth, start_up)}


def earlier(revision: str, folder: Path) -> Tool:
    """Return this package as it was at a commit."""
    command = ["git", "archive", revision, "snapshot"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return replace(OURS, title=revision, source=folder)


def cell(figure: float | None, ours: float, unit: str) -> str:
    """Another tool's time is followed by its ratio to this package's."""
    if figure is None:
        return ""
    if not unit.startswith("ms"):
        return f"{figure:,.{unit == 'times':d}f}"
    if ours <= 0:
        sys.exit("the machine is too noisy: a run with checks was quicker than one without; give more --rounds")
    return f"{figure:,.0f}" if figure is ours else f"{figure:,.0f} ({figure / ours:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", metavar="REV", help="also time the package as it was at this commit")
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--skip", action="append", choices=PARTS, default=[], help="growth has the 50,000 goldens")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as source:
        ours = [OURS, earlier(arguments.beside, Path(source))] if arguments.beside else [OURS]
        titles = [tool.title for tool in (*ours, NUMPY, SYRUPY, REGRESSIONS)]
        print(f"| work | unit | {' | '.join(titles)} |\n|{' --- |' * (len(titles) + 2)}")
        for name in (name for name in arguments.only or PARTS if name not in arguments.skip):
            with tempfile.TemporaryDirectory() as folder:
                for work, figures, unit in PARTS[name](Path(folder), arguments.rounds, ours):
                    cells = [cell(figures.get(title), figures[OURS.title], unit) for title in titles]
                    print(f"| {work} | {unit} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
