"""Compare two files that no test recorded."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from snapshot.compare.differences import ArrayDifference, Difference
from snapshot.compare.options import OptionSet, parse_options
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.files.floats import common_floats, in_floats_of, widened
from snapshot.files.formats import WITHOUT_DTYPES, read_value
from snapshot.output import warn
from snapshot.report.finding import Finding
from snapshot.store.model import Key, Place
from snapshot.text import counted, some
from snapshot.values.dtypes import FLOATS, dtype_name

# Measuring every error of an array takes twenty times as long as its verdict, so only this many elements are measured.
_MEASURED = 1 << 22


def file_findings(first: Path, second: Path, tolerance: Mapping[str, object], dtype: str | None) -> list[Finding]:
    """Return how `second` differs from `first`, or nothing if they hold the same value."""
    key = Key("", "", dtype_name(dtype) if dtype else "")
    policy = Policy(
        (OptionSet(parse_options(tolerance)._replace(dtype=key.dtype or None), "the command line"),), key.dtype
    )
    before, after = read_value(first), read_value(second)
    before, after = (
        in_floats_of(after, before) if first.suffix.lower() in WITHOUT_DTYPES else before,
        in_floats_of(before, after) if second.suffix.lower() in WITHOUT_DTYPES else after,
    )
    if wider := common_floats(before, after):
        if key.dtype in FLOATS:
            before, after = widened(before, wider), widened(after, wider)
        else:
            warn("the files hold floats of different dtypes; to compare their numbers, give the coarser one as --dtype")
    if before.digest == after.digest:
        return []
    differences = compare(before, after, policy).differences
    errors = _too_many_to_measure(differences)
    notes = []
    for passed, words in ((False, "outside"), (True, "within")):
        if paths := [one.path for one in differences if one.path in errors and one.passed == passed]:
            paths.sort(key=errors.__getitem__, reverse=True)
            arrays = f"{counted(len(paths), 'array')}, {some(paths)}"
            notes.append(f"also {words} tolerance, by up to {errors[paths[0]]:.3g}: {arrays}")
    return [Finding(before, after, differences, place=Place(str(second), ""), key=key, notes=notes, unmeasured=errors)]


def _too_many_to_measure(differences: Sequence[Difference]) -> dict[str, float]:
    """Return the largest error of each array that gets only a verdict.

    The first that fails is measured, and so are those with the largest errors while there is room.
    """
    arrays = [one for one in differences if isinstance(one, ArrayDifference) and one.golden.kind in FLOATS]
    if sum(one.golden.length for one in arrays) <= _MEASURED or len(arrays) <= 2:
        return {}
    errors = {one.path: _largest_error(one) for one in arrays}
    first = next((one for one in arrays if not one.passed), None)
    room = _MEASURED
    for at, one in enumerate(sorted(arrays, key=lambda one: -errors[one.path])):
        room -= one.golden.length
        if room >= 0 or not at or one is first:
            del errors[one.path]
    return errors


def _largest_error(difference: ArrayDifference) -> float:
    """Return the largest finite error, in the arrays' own precision."""
    largest = 0.0
    with np.errstate(all="ignore"):
        for golden, actual in zip(difference.golden.numbers(), difference.actual.numbers(), strict=True):
            errors = np.abs(actual - golden)
            top = errors.max()
            largest = max(largest, float(top if np.isfinite(top) else errors[np.isfinite(errors)].max(initial=0)))
    return largest
