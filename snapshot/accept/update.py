"""Accept the values of an update when its run ends.

An update leaves its values in a folder of its own. So it accepts nothing that earlier runs left, and another run at the
same time cannot clear them.
"""

from collections.abc import Sequence
from pathlib import Path

from snapshot.accept.settle import Choices, pending_title, settle
from snapshot.errors import SnapshotError
from snapshot.project.project import Project
from snapshot.runs.outcome import Outcome
from snapshot.store.model import Key, Place
from snapshot.store.pending import Pending, copy_pending, read_pending_file
from snapshot.text import counted


def finish_update(project: Project, outcomes: Sequence[Outcome], *, stopped: bool) -> tuple[list[str], list[str]]:
    """Accept the run's values and leave the rest pending. Return the lines to print, and the problems."""
    lines: list[str] = []
    problems: list[str] = []
    try:
        files = [Path(file) for outcome in outcomes for file in outcome.files]
        values = [value for file in files for value in read_pending_file(file, trust_statistics=True)]
        if stopped:
            copy_pending(project.config.pending, values)
            return [], [f"interrupted, so nothing is accepted: {counted(len(values), 'value')} pending"]
        values, problems = _without_shared_keys(values, outcomes)
        if not values:
            return ["no golden changed"], problems
        result, _ = settle(project, lambda: Choices(accepted=values), is_fresh=True)
        lines += result.lines()
        problems += result.problems()
        settled = set(map(id, result.settled))
        copy_pending(project.config.pending, [value for value in values if id(value) not in settled])
    except SnapshotError as error:
        problems.append(str(error))
    return lines, problems


def _without_shared_keys(values: list[Pending], outcomes: Sequence[Outcome]) -> tuple[list[Pending], list[str]]:
    """Return the values that can be accepted, and a message for each of the others.

    If two tests share a key and one passes, recording the other's value would only make the first fail.
    """
    left = {(str(value.path), value.golden.key) for value in values}
    passing_nodes: dict[tuple[Place, Key], str] = {}
    for outcome in outcomes if values else ():
        for use in outcome.uses:
            golden = Place(outcome.file, use.hardware), Key(outcome.test, use.name, use.dtype)
            if (
                use.status == "passed"
                and not use.reference
                and not any((file, golden[1]) in left for file in outcome.files)
            ):
                passing_nodes[golden] = outcome.node
    problems = [
        f"refused {pending_title(value)}: {other} passes against the same golden, and {value.node} does not; "
        "give them different names, or different ids with the golden marker"
        for value in values
        if (other := passing_nodes.get((value.place, value.golden.key)))
    ]
    return [value for value in values if (value.place, value.golden.key) not in passing_nodes], problems
