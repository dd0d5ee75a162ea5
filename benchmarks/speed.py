"""Speed and memory beside the peers, in whole processes. Prints the figures of docs/measurements.md.

pip install . --group benchmarks && python benchmarks/speed.py

With `--rounds 7 --skip growth` it takes five to fifteen minutes.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from suites import NOTHING, NUMPY, OURS, REGRESSIONS, SYRUPY, TIMED, Cost, Suite, Tool

# Both move the elements, which lie between 0 and 1, and stay within every tool's tolerance. Noise is the harder case,
# since it is large beside the elements near zero.
DRIFTS = {"drifted by a factor": {"FACTOR": 1 + 2e-6}, "drifted by noise": {"NOISE": 1e-6}}

Row = tuple[str, str, str, bool]  # work, result, target, and whether it is met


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


def against_peers(costs: dict[str, Cost]) -> tuple[float, str]:
    ours, *peers = (cost.seconds for cost in costs.values())
    if ours <= 0:
        sys.exit("the machine is too noisy: a run with checks was quicker than one without; give more --rounds")
    times = ", ".join(f"{title} {cost.seconds * 1000:,.0f} ms" for title, cost in costs.items())
    return min(peers) / ours, f"{min(peers) / ours:.1f} times faster; added: {times}"


def first_update(suite: Suite) -> Cost:
    shutil.rmtree(suite.folder / "goldens", ignore_errors=True)
    return suite.snapshot("update", "-q")


def small(folder: Path, rounds: int) -> Iterator[Row]:
    suites = recorded(folder, [OURS, NUMPY, SYRUPY, REGRESSIONS], 200, 25, 64)
    ratio, text = against_peers(added(rounds, suites))
    yield "200 tests with 25 arrays of 64 floats, unchanged", text, "5 times the best peer", ratio >= 5
    for work, drift in DRIFTS.items():
        ratio, text = against_peers(added(rounds, suites, **drift))
        yield f"the same, all {work}", text, "twice the best peer", ratio >= 2
    update, peer = best(rounds, {"update": partial(first_update, suites[1]), "peer": suites[2].pytest}).values()
    ratio = update.seconds / peer.seconds
    text = f"{ratio:.1f} times a run with {NUMPY.title}: {update.seconds:.2f} s against {peer.seconds:.2f} s"
    yield "their first update", text, "at most 1.5 times", ratio <= 1.5


def large(folder: Path, rounds: int) -> Iterator[Row]:
    suites = recorded(folder, [OURS, NUMPY], 1, 1, 64 << 20)
    ratio, text = against_peers(added(rounds, suites))
    yield "one 256 MiB array, identical", text, "20 times", ratio >= 20
    for work, drift in DRIFTS.items():
        costs = added(rounds, suites, **drift)
        ratio, text = against_peers(costs)
        ours, peer = (cost.mib for cost in costs.values())
        text += f"; extra memory {ours:,.0f} MiB against {peer:,.0f}"
        yield f"the same, {work}", text, "10 times, 64 MiB", ratio >= 10 and ours <= 64


def digest(folder: Path, rounds: int) -> Iterator[Row]:
    suite = Suite(folder / "timed", TIMED, 1, 1, 64 << 20)
    suite.record()
    times = []
    for _ in range(rounds):
        suite.pytest()
        times.append([float(word) * 1000 for word in (suite.folder / "seconds").read_text().split()])
    ours, alone = map(min, zip(*times, strict=True))
    text = f"{ours / alone:.1f} times its digest: {ours:.0f} ms against {alone:.0f} ms"
    yield "one 256 MiB array, identical: the check alone", text, "at most 1.5 times", ours <= 1.5 * alone


def growth(folder: Path, rounds: int) -> Iterator[Row]:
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
        ratio = many[work].seconds / some[work].seconds
        text = f"{ratio:.1f} times: {many[work].seconds:.2f} s against {some[work].seconds:.2f} s"
        yield f"50,000 goldens against 5,000: {work}", text, "at most 12 times", ratio <= 12


def one_update(folder: Path, rounds: int) -> Iterator[Row]:
    _, suite = recorded(folder, [OURS], 200, 25, 64)
    bumps = iter(range(1, rounds + 1))
    bump = 0

    def update() -> Cost:
        nonlocal bump
        bump = next(bumps)
        return suite.pytest("--goldens-update", BUMP=bump)

    changed, plain = best(rounds, {"update": update, "run": lambda: suite.pytest(BUMP=bump)}).values()
    ratio = changed.seconds / plain.seconds
    text = f"{ratio:.1f} times a plain run: {changed.seconds:.2f} s against {plain.seconds:.2f} s"
    yield "updating 1 golden of 5,000", text, "at most twice", ratio <= 2


def start_up(folder: Path, rounds: int) -> Iterator[Row]:
    suites = recorded(folder, [replace(NOTHING, title="loaded", plugins=OURS.plugins)], 200, 1, 1)
    for suite in suites:
        plain = "import pytest\n@pytest.mark.parametrize('case', range(200))\ndef test_it(case): pass\n"
        (suite.folder / "test_it.py").write_text(plain)
        (suite.folder / "making").write_text("0")
    cost = added(3 * rounds, suites)["loaded"].seconds * 1000
    yield "200 tests that never use the fixture", f"{cost:.0f} ms added", "at most 20 ms", cost <= 20
    runs = {
        "help": partial(suites[0].snapshot, "--help"),
        "click": partial(suites[0].run, sys.executable, "-c", "import click"),
    }
    ours, click = (cost.seconds * 1000 for cost in best(3 * rounds, runs).values())
    text = f"{ours / click:.1f} times `import click`: {ours:.0f} ms against {click:.0f} ms"
    yield "`snapshot --help`", text, "at most 3 times", ours <= 3 * click


PARTS = {part.__name__: part for part in (small, large, digest, growth, one_update, start_up)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--skip", action="append", choices=PARTS, default=[], help="growth has the 50,000 goldens")
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    print("| work | result | target | met |\n| --- | --- | --- | --- |")
    for name in (name for name in arguments.only or PARTS if name not in arguments.skip):
        with tempfile.TemporaryDirectory() as folder:
            for *cells, met in PARTS[name](Path(folder), arguments.rounds):
                print(f"| {' | '.join(cells)} | {'yes' if met else 'no'} |", flush=True)


if __name__ == "__main__":
    main()
