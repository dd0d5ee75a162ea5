"""`snapshot flaky`: run the tests in the orders that the search asks for, and say what it found."""

import json
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from snapshot.commands.flaky.search import Checked, Flake, Order, Result, Study, Subject, study, verdict_between
from snapshot.commands.options import PASS_ON, pytest_arguments
from snapshot.compare.tolerance import Policy
from snapshot.errors import SnapshotError
from snapshot.output import progress, say
from snapshot.project.config import load_config
from snapshot.project.node_ids import file_of
from snapshot.project.portable import ROOT
from snapshot.project.project import Project
from snapshot.report.finding import Finding
from snapshot.runs.observe import Observation, observed
from snapshot.store.pending import Pending
from snapshot.text import command_line, counted, visible

_IN_FULL = 20  # Later flakes get only their cause.
_DETAIL_LINES = 10
_NAMED = 4


@click.command("flaky", context_settings=PASS_ON)
@click.option("--shuffles", type=click.IntRange(0), default=3, show_default=True, help="How many shuffled runs.")
@click.option("--alone", is_flag=True, help="Give each test a process of its own, not only each file.")
@pytest_arguments
def command(shuffles: int, alone: bool, pytest_args: tuple[str, ...]) -> None:
    """Rerun the tests alone and in other orders. Name what is nondeterministic, and the tests that pollute.

    It changes no golden and leaves nothing pending. Other arguments go to pytest. Exits with 1 on findings.

    It works before anything is recorded, but cannot judge a test that always fails. Each test is reported with one
    cause, so run it again after a fix. Files that a test leaves on disk are seen by all later runs.

    xdist, reruns and pytest-randomly's shuffling are turned off. The latter still reseeds, so fix --randomly-seed if
    you use it.

    If a test uses a name twice, only the first value is watched.

    \b
    Example:
      snapshot flaky tests/test_model.py --shuffles 10
    """
    with ExitStack() as stack:
        with progress() as step:
            runs = _OrderedRuns(pytest_args, stack, step)
            found = study(runs.tests, runs.run, shuffles=shuffles, alone=alone)
        if not found.flakes and all(result.outcome == "skipped" for result in found.results.values()):
            raise SnapshotError("every test was skipped; `pytest -rs` says why")
        say(*_lines(found, runs.project.config.root))
    raise SystemExit(1 if found.flakes or found.unjudged else 0)


class _OrderedRuns:
    """Runs tests in given orders, each time in a new process. Every run's values can be read until `stack` closes."""

    def __init__(self, arguments: Sequence[str], stack: ExitStack, step: Callable[[str], None]) -> None:
        self._arguments = arguments
        self._stack = stack
        self._step = step
        self._values: dict[tuple[Subject, str], Pending] = {}  # By subject and digest.
        step("collecting")
        done, (collected, *_) = self._start(None, restoring=False)
        if done.code or not collected["tests"]:
            raise done.error("found no tests" if done.code in (0, 5) else "could not collect the tests")
        self.tests: Order = tuple(collected["tests"])
        self.project = stack.enter_context(Project(load_config(Path(collected["root"]))))

    def run(self, order: Order, restoring: bool, purpose: str) -> dict[str, Result]:
        self._step(purpose)
        results: dict[str, Result] = {}
        while order:  # This repeats only if a test ends its process.
            done, (collected, *tests) = self._start(order, restoring=restoring)
            values = self._deduplicated(done.values)
            for test in tests:
                checks = self._checks(test, values)
                results[test["node"]] = Result(order, test["outcome"], checks, test["error"], tuple(test["changed"]))
            results |= dict.fromkeys(set(order) - set(collected["tests"]), Result(order, "was not collected"))
            if last := next((node for node in order if node not in results), None):
                results[last] = Result(order, "ended its process", error=f"exit code {done.code}")
            order = tuple(node for node in order if node not in results)
        return results

    def _start(self, order: Order | None, *, restoring: bool) -> tuple[Observation, list[Any]]:
        """Run pytest with a plan for pytest_plugin.py, and return the lines of its log too."""
        with tempfile.TemporaryDirectory(prefix="snapshot-flaky-") as scratch:
            plan, log = Path(scratch, "plan.json"), Path(scratch, "plan.log")
            plan.write_text(json.dumps({"order": order, "restoring": restoring}), "ascii")
            log.touch()
            arguments = ["-p", "snapshot.commands.flaky.pytest_plugin", f"--goldens-plan={plan}", *self._arguments]
            done = self._stack.enter_context(observed(arguments))
            if not (lines := log.read_bytes().splitlines()):
                raise done.error("ran no tests")
        return done, list(map(json.loads, lines))

    def _deduplicated(self, values: list[Pending]) -> dict[Subject, Pending]:
        """Return a run's values, keeping one copy of each on disk and in memory, since most runs give the same."""
        kept = {}
        for value in values:
            key = value.golden.key
            subject = Subject(value.node, key.name, key.dtype, value.place.hardware)
            kept[subject] = self._values.setdefault((subject, value.golden.value.digest), value)
        for path in {value.path for value in values} - {value.path for value in kept.values()}:
            if path:
                path.unlink()
        values.clear()
        return kept

    def _checks(self, test: Mapping[str, Any], values: Mapping[Subject, Pending]) -> dict[Subject, Checked]:
        statuses = defaultdict(list)
        for name, dtype, hardware, status in test["checks"]:
            statuses[Subject(test["node"], name, dtype, hardware)].append(status)
        return {
            subject: Checked(tuple(found), value.golden.value, partial(self._policy, value))
            if (value := values.get(subject))
            else Checked(tuple(found))
            for subject, found in statuses.items()
        }

    def _policy(self, value: Pending) -> Policy:
        """Return the test's policy. If it has no golden yet, assume one recorded on this setup."""
        found = self.project.recorded(value.place, value.golden.key)
        policy = self.project.recorded_policy(value.recorded, found or value.recorded, value.node)
        # A calibrated bound is looked up by the recorded leaf, which may differ from the leaves of both runs.
        leaves = {leaf.path: leaf for leaf in found.golden.value.leaves} if found else {}
        bound_of = policy.calibration
        return replace(policy, calibration=lambda leaf: bound_of(leaves.get(leaf.path, leaf)) if bound_of else None)


def _lines(study: Study, root: Path) -> Iterator[str]:
    for number, flake in enumerate(study.flakes):
        yield visible(f"{_kind(flake)}: {_subject(flake.subject)}")
        lines = [_cause(flake)]
        if number < _IN_FULL:
            lines += [*_evidence(flake), _next_step(flake, root)]
        yield from (f"  {visible(line)}" for line in lines)
    for flake in study.inexact[:_IN_FULL]:
        yield visible(f"stable, but not bit for bit: {_subject(flake.subject)}")
        yield f"  {_finding(flake).headline}"
    for node in study.unjudged:
        yield visible(f"not judged: {node} {_outcome(study.results[node], 'in every run')}")
    yield _summary(study)


def _kind(flake: Flake) -> str:
    return "order-dependent" if flake.culprits else "nondeterministic"


def _subject(subject: Subject) -> str:
    return " ".join(filter(None, [subject.node, subject.name, subject.dtype and f"[{subject.dtype}]"]))


def _cause(flake: Flake) -> str:
    if not flake.culprits:
        return "it varies from run to run, and no other test accounts for that"
    if flake.effect == "imports":
        return f"it changes when {_joined([*dict.fromkeys(map(file_of, flake.culprits))])} is imported"
    if flake.effect == "steadies":
        what = "it is random alone, and repeats only"
    elif _passes(flake.subject, flake.second) and not _passes(flake.subject, flake.first):
        what = "it passes only"
    else:
        what = "it changes"
    leaves = "leaves" if len(flake.culprits) == 1 else "leave"
    state = f", which {leaves} {_joined(flake.changed)} changed" if flake.changed else ""
    return f"{what} after {_joined(flake.culprits)}{state}"


def _passes(subject: Subject, result: Result) -> bool:
    checked = result.checks.get(subject)
    return result.outcome == "passed" and (checked is None or set(checked.statuses) == {"passed"})


def _evidence(flake: Flake) -> Iterator[str]:
    subject, results = flake.subject, (flake.first, flake.second)
    sides = ("without that", "with it") if flake.culprits else ("in one run", "in another")
    if flake.first.outcome != flake.second.outcome:
        yield from (f"it {_outcome(result, side)}" for result, side in zip(results, sides, strict=True))
    elif not verdict_between(subject, *results).passed:
        yield f"{sides[0]} (shown as the golden) and {sides[1]}:"
        yield from (f"  {line}" for line in _finding(flake).lines()[:_DETAIL_LINES])
    else:
        yield from (f"{side}: {_uses(subject, result)}" for result, side in zip(results, sides, strict=True))


def _finding(flake: Flake) -> Finding:
    """Return how the second run's value differs from that of the first. Both must have one."""
    first, second = (result.checks[flake.subject].value for result in (flake.first, flake.second))
    return Finding(first, second, verdict_between(flake.subject, flake.first, flake.second).differences)


def _uses(subject: Subject, result: Result) -> str:
    if subject not in result.checks:
        return "it is not checked"
    words = ["matches" if status == "passed" else "does not match" for status in result.checks[subject].statuses]
    return f"it {', then '.join(words)} its golden"


def _outcome(result: Result, when: str) -> str:
    outcome = "was skipped" if result.outcome == "skipped" else result.outcome
    return f"{outcome} {when}" + (f": {result.error[:200]}" if result.error else "")


def _next_step(flake: Flake, root: Path) -> str:
    if not flake.culprits:
        return "seed what it draws from (snapshot.rng is seeded), or give harmless noise a tolerance"
    nodes = [*flake.culprits, flake.subject.node]
    here = [os.path.relpath(root / file_of(node)) + node.removeprefix(file_of(node)) for node in nodes]
    return f"to see it: {command_line('pytest', *(node.replace(ROOT, str(root)) for node in here))}"


def _joined(names: Sequence[str]) -> str:
    if len(names) > _NAMED:
        return f"{', '.join(names[:_NAMED])} and {len(names) - _NAMED:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _summary(study: Study) -> str:
    found = {flake.subject for flake in study.flakes}
    rest = [
        checked
        for node, result in study.results.items()
        for subject, checked in result.checks.items()
        if not found & {subject, Subject(node)}
    ]
    stable = sum(checked.value is not None for checked in rest)
    kinds = Counter(map(_kind, study.flakes))
    parts = [
        f"{counted(stable, 'golden')} stable" + (f" ({len(study.inexact):,} not bit for bit)" if study.inexact else ""),
        *(f"{kinds[kind]:,} {kind}" for kind in ("nondeterministic", "order-dependent")),
        *([f"{len(rest) - stable:,} not compared"] if len(rest) > stable else []),
    ]
    skipped = sum(result.outcome == "skipped" for result in study.results.values())
    tests = counted(len(study.results), "test") + (f" ({skipped:,} skipped)" if skipped else "")
    return f"{tests} in {counted(study.runs, 'run')}: {', '.join(parts)}"
