"""Say how a change is spread over the layers and leaves of a value."""

from collections.abc import Sequence
from typing import NamedTuple

from snapshot.compare.explain import Explained
from snapshot.compare.spread import LayerRun, runs_of, states_of
from snapshot.text import first_few, visible
from snapshot.values.tree import Value

_RUNS_SHOWN = 6
_FEWEST_LAYERS = 4  # The runs of fewer say nothing that the leaves' own lines do not.


class Spread(NamedTuple):
    """Two lines, each empty if there is nothing to say."""

    in_order: str = ""  # The runs of changed and unchanged layers.
    matching: str = ""  # How many leaves pass.


def spread_of(golden: Value, actual: Value, shown: Sequence[Explained]) -> Spread:
    """`shown` is every difference, also those that pass."""
    states = states_of(golden, actual, shown)
    runs, in_order, matching = runs_of(states), "", ""
    if len(shown) > 1 and len(runs) > 1 and sum(len(run.layers) for run in runs) >= _FEWEST_LAYERS:
        in_order = "in order: " + first_few(list(map(_run_text, runs)), _RUNS_SHOWN, "; ")
    passing = [state for state in states.values() if state != "changed"]
    if passing and any(not one.difference.passed for one in shown) and list(states) != [""]:
        moved = passing.count("within tolerance")
        matching = "the other leaf matches" if len(passing) == 1 else f"the other {len(passing):,} leaves match"
        matching += f"; {moved:,} moved within tolerance" if moved else ""
    return Spread(in_order, matching)


def _run_text(run: LayerRun) -> str:
    first, last = run.layers[0], run.layers[-1]
    names = first if len(run.layers) == 1 else f"{first} {'and' if len(run.layers) == 2 else 'to'} {last}"
    return visible(f"{names} {run.state}")
