"""Describe all the steps of a trace, also those that pass: their table, and the tolerance that they would all meet."""

from collections.abc import Iterator, Sequence

from snapshot.compare.measure import rounded_up
from snapshot.compare.verdict import StepError, Verdict
from snapshot.report.leaves import place_of
from snapshot.report.tolerances import times_text
from snapshot.text import counted, listed, share_text, some, table, visible

_ROWS = 200  # More are shown only with -vv.


def step_table(heading: str, steps: Sequence[StepError], verbosity: int) -> list[str]:
    columns = [
        ["step", *(visible(one.step.title) for one in steps)],
        ["reference", *(visible(one.counterpart.title) if one.counterpart else "" for one in steps)],
        ["RMS error", *("" if one.error is None else share_text(one.error) for one in steps)],
        ["of its bound", *("" if one.ratio is None else times_text(one.ratio) if one.ratio else "0" for one in steps)],
        ["", *("" if one.passed else "fails" for one in steps)],
    ]
    head, *rows = (f"  {row}" for row in table([column for column in columns if any(column[1:])]))
    return [visible(heading), head, *listed(rows, len(rows) if verbosity > 1 else _ROWS)]


def overall_lines(steps: Sequence[StepError]) -> Iterator[str]:
    """Name the worst of the steps that fail, and a tolerance that would pass every step."""
    failing = [one for one in steps if not one.passed]
    worst = max((one for one in failing if one.error), key=lambda one: one.error or 0.0, default=None)
    if worst and worst.error and len(failing) > 1:
        yield visible(f"the worst step is {worst.step.title}, with an RMS error of {share_text(worst.error)}")
    if failing and all(one.error is not None for one in steps):
        largest = max(one.error or 0.0 for one in steps)
        if 0 < largest < 0.5:
            yield f"all steps would pass with rel_rms={rounded_up(largest * (1 + 1e-9)):g} as their only tolerance"


def unshared_lines(heading: str, verdict: Verdict) -> list[str]:
    sides = ("this run", verdict.only_here), ("the reference", verdict.only_in_reference)
    parts = [
        f"{counted(len(steps), 'step')} only in {side} ({some([step.title for step in steps])})"
        for side, steps in sides
        if steps
    ]
    parts += [f"not compared: {some(list(map(place_of, verdict.uncompared)))}"] if verdict.uncompared else []
    return [visible(f"{heading}: {'; '.join(parts)}")] if parts else []
