"""What each kind of comparison calls its two sides, and which commands its report ends in."""

import math
import os
from collections.abc import Sequence, Set
from pathlib import Path

from snapshot.compare.differences import ArrayDifference
from snapshot.compare.explain import Terms
from snapshot.compare.measure import rounded_up
from snapshot.project.selection import Selection
from snapshot.report.change import Compared
from snapshot.report.finding import Kind
from snapshot.report.overview import FROM_ELSEWHERE, NextStep, Sides, selection_words

PENDING = Terms("golden", "pending")
FILES = Terms("A", "B", article="file ")

_HISTORY = NextStep("to see the history of one test", ["snapshot", "log"])


def of_branch(base: str, branch: str) -> Sides:
    return Sides(base, branch, Terms("base", "branch"), for_one=_HISTORY)


def of_working_tree(commit: str, goldens: Path) -> Sides:
    keep = NextStep("to stage all goldens for a commit", ["git", "-C", os.path.relpath(goldens), "add", "."])
    return Sides(commit, "the working tree", Terms("commit", "working tree"), for_all=[keep], for_one=_HISTORY)


def of_pending(artifacts: Sequence[Path], selection: Selection) -> Sides:
    """The commands take the same values as the report shows."""
    sources = list(map(str, artifacts))
    chosen = [*sources, *selection_words(selection.keywords, selection.hardware)]
    steps = [NextStep("to decide one at a time", ["snapshot", "review", *chosen])]
    if not artifacts:
        steps.append(NextStep("to drop all in this report", ["snapshot", "reject", *chosen]))
        steps.append(NextStep("to accept them from CI, download its artifact", [*FROM_ELSEWHERE, *chosen]))
    steps.append(NextStep("to accept all in this report", ["snapshot", "accept", *chosen]))
    one = NextStep("to accept the values of this test", ["snapshot", "accept", *sources])
    return Sides(
        "the goldens", "the pending values", PENDING, title="Waiting to be accepted", for_all=steps, for_one=one
    )


def of_hardware(first: str, second: str) -> Sides:
    return Sides(
        first,
        second,
        Terms(first, second, article="", are_peers=True),
        {"changed": "different", "removed": f"only on {first}", "added": f"only on {second}"},
        for_one=NextStep("to see the numbers and setups of one test", ["snapshot", "show"]),
    )


def of_files(first: Path, second: Path, compared: Sequence[Compared], dtype: str | None, given: Set[str]) -> Sides:
    """A tolerance is offered only where one can help, which it cannot for a shape, a text or a NaN.

    Nor is it offered for the numbers of a text, which share no scale, or if the command would lack `given` options.
    """
    same = ["snapshot", "diff", str(first), str(second), *(["--dtype", dtype] if dtype else [])]
    steps = [
        NextStep("to allow errors of this size", [*same, "--atol", f"{rounded_up(change.max_error):g}"])
        for change, finding in compared
        if not change.passed and change.max_error and change.ratio < math.inf and given <= {"rtol", "atol"}
        if not any(
            isinstance(one.difference, ArrayDifference) and one.difference.is_in_text for one in finding.failures
        )
    ]
    labels: dict[Kind, str] = {"changed": "different", "removed": "removed", "added": "added"}
    return Sides(str(first), str(second), FILES, labels, title="Files", for_all=steps)
