"""Carry out `snapshot flaky`."""

from collections.abc import Sequence
from contextlib import ExitStack

from snapshot.errors import SnapshotError
from snapshot.flaky.runner import OrderedRuns
from snapshot.flaky.search import study
from snapshot.flaky.wording import study_lines
from snapshot.output import progress, say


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
