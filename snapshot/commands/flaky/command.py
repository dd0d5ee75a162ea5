"""`snapshot flaky`: run chosen tests in chosen orders, each time in a new process."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from snapshot.commands.flaky.search import Checked, Order, RunResult, StudySubject, study
from snapshot.commands.flaky.wording import study_lines
from snapshot.commands.options import PASS_ON, pytest_arguments
from snapshot.compare.tolerance import Policy
from snapshot.errors import SnapshotError
from snapshot.output import progress, say
from snapshot.project.config import load_config
from snapshot.project.project import Project
from snapshot.runs.observe import Observation, observed
from snapshot.runs.outcome import Use
from snapshot.store.pending import Pending


class OrderedRuns:
    """Runs tests in given orders, after collecting them once. Every run's values can be read until `stack` closes."""

    def __init__(self, arguments: Sequence[str], stack: ExitStack, step: Callable[[str], None]) -> None:
        self._arguments = arguments
        self._stack = stack
        self._step = step
        self._values: dict[tuple[StudySubject, str], Pending] = {}  # Indexed by subject and digest.
        step("collecting")
        observation, collected, _ = self._start(None, False)
        if observation.code or not collected["tests"]:
            what = "found no tests" if observation.code in (0, 5) else "could not collect the tests"
            raise SnapshotError(f"pytest {what}; check its arguments and its output:\n{observation.tail()}")
        self.tests: Order = tuple(collected["tests"])
        self.project = Project(load_config(Path(collected["root"])))
        stack.callback(self.project.lookup.close)

    def run(self, order: Order, restoring: bool, purpose: str) -> dict[str, RunResult]:
        self._step(purpose)
        results: dict[str, RunResult] = {}
        while order:  # This repeats only if a test ends its process.
            observation, collected, entries = self._start(order, restoring)
            values = self._deduplicated(observation.values)
            for entry in entries:
                checks = self._checks(entry["node"], entry["uses"], values)
                results[entry["node"]] = RunResult(
                    order, entry["outcome"], checks, entry["error"], (*entry["changed"],)
                )
            results |= dict.fromkeys(set(order) - set(collected["tests"]), RunResult(order, "was not collected"))
            if last := next((node for node in order if node not in results), None):
                results[last] = RunResult(order, "ended its process", error=f"exit code {observation.code}")
            order = tuple(node for node in order if node not in results)
        return results

    def _start(self, order: Order | None, restoring: bool) -> tuple[Observation, Any, list[Any]]:
        with tempfile.TemporaryDirectory(prefix="snapshot-trial-") as scratch:
            plan, log = Path(scratch, "plan.json"), Path(scratch, "plan.log")
            plan.write_text(json.dumps({"order": order, "restoring": restoring}), "ascii")
            log.touch()
            arguments = ["-p", "snapshot.commands.flaky.pytest_plugin", f"--goldens-trial={plan}", *self._arguments]
            observation = self._stack.enter_context(observed(arguments))
            entries = [json.loads(line) for line in log.read_bytes().splitlines()]
        if not entries:
            raise SnapshotError(f"pytest ran no tests; check its arguments and its output:\n{observation.tail()}")
        return observation, entries[0], entries[1:]

    def _deduplicated(self, values: list[Pending]) -> dict[StudySubject, Pending]:
        """Return a run's values, keeping one copy of each on disk and in memory, since most runs give the same."""
        kept = {}
        for value in values:
            key = value.golden.key
            subject = StudySubject(value.node, key.name, key.dtype, value.place.hardware)
            kept[subject] = self._values.setdefault((subject, value.golden.value.digest), value)
        for path in {value.path for value in values} - {value.path for value in kept.values()}:
            if path:
                path.unlink()
        values.clear()
        return kept

    def _checks(
        self, node: str, uses: Iterable[Any], values: Mapping[StudySubject, Pending]
    ) -> dict[StudySubject, Checked]:
        statuses = defaultdict(list)
        for use in map(Use._make, uses):
            statuses[StudySubject(node, use.name, use.dtype, use.hardware)].append(use.status)
        return {
            subject: Checked(tuple(found), value.golden.value, partial(self._policy, value))
            if (value := values.get(subject))
            else Checked(tuple(found))
            for subject, found in statuses.items()
        }

    def _policy(self, value: Pending) -> Policy:
        """Return the test's policy. If it has no golden yet, assume one recorded on this setup."""
        found = self.project.lookup.recorded(value.place, value.golden.key)
        policy = self.project.recorded_policy(value.recorded, found or value.recorded, value.node)
        # A calibrated bound is looked up by the recorded leaf, which may differ from the leaves of both runs.
        leaves = {leaf.path: leaf for leaf in found.golden.value.leaves} if found else {}
        bound_of = policy.calibration
        return replace(policy, calibration=lambda leaf: bound_of(leaves.get(leaf.path, leaf)) if bound_of else None)


def flaky(pytest_args: Sequence[str], *, shuffles: int, alone: bool) -> int:
    """Return the exit code."""
    with ExitStack() as stack:
        with progress() as step:
            runs = OrderedRuns(pytest_args, stack, step)
            found = study(runs.tests, runs.run, shuffles=shuffles, alone=alone)
        if not found.findings and all(result.outcome == "skipped" for result in found.results.values()):
            raise SnapshotError("every test was skipped; `pytest -rs` says why")
        say(*study_lines(found, runs.project.config.root))
    return 1 if found.findings or found.broken else 0


@click.command("flaky", context_settings=PASS_ON)
@click.option("--shuffles", type=click.IntRange(0), default=3, show_default=True, help="How many shuffled runs.")
@click.option("--alone", is_flag=True, help="Give each test a process of its own, not only each file.")
@pytest_arguments
def command(shuffles: int, alone: bool, pytest_args: tuple[str, ...]) -> None:
    """Rerun the tests alone and in other orders. Name what is nondeterministic, and the tests that pollute.

    It changes no golden and leaves nothing pending. Other arguments go to pytest. Exits with 1 on findings.

    \b
    Example:
      snapshot flaky tests/test_model.py --shuffles 10
    """
    raise SystemExit(flaky(pytest_args, shuffles=shuffles, alone=alone))
