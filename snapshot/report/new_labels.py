"""Sum up the labels that a golden lacks, as one does that an earlier release recorded."""

from collections.abc import Sequence

from snapshot.compare.differences import StructureDifference, TextDifference
from snapshot.compare.explain import Explained
from snapshot.text import first_few, visible

_SHOWN = 8


def new_labels_lines(shown: Sequence[Explained], *, with_advice: bool = False) -> list[str]:
    """Say whether the numbers match, and what is new. `shown` must hold every failure of the value."""
    failures = [one.difference for one in shown if not one.difference.passed]
    structural = [one for one in failures if isinstance(one, StructureDifference)]
    if not (gained := list(dict.fromkeys(label for one in structural for label in one.gained))):
        return []
    if not all(isinstance(one, StructureDifference | TextDifference) for one in failures):
        numbers = "the numbers differ too"
    elif any(one.hides_numbers for one in structural):
        numbers = "not all of the numbers could be compared"
    else:
        numbers = "the numbers match"
    advice = ["if an earlier release recorded the golden, `snapshot update` records what is new"]
    return [visible(f"{numbers}; the golden lacks {first_few(gained, _SHOWN)}"), *advice * with_advice]
