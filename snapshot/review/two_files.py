"""Carry out `snapshot diff A B`, which needs no project."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from snapshot.compare.differences import ArrayDifference
from snapshot.compare.options import Layer, parse_options
from snapshot.compare.suspicious import suspicions
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.errors import OptionError
from snapshot.files.floats import common_floats, in_floats_of, widened
from snapshot.files.formats import WITHOUT_DTYPES, read_value
from snapshot.output import warn
from snapshot.report.records import golden_record
from snapshot.review.change import Comparison, compared
from snapshot.review.formats.write import write_report
from snapshot.review.phrases import some
from snapshot.review.ranking import Sides
from snapshot.review.weight import ChangedLeaf
from snapshot.store.model import Golden, Key, Place
from snapshot.text import counted
from snapshot.values.dtypes import FLOATS, dtype_name
from snapshot.values.nodes import in_own_order
from snapshot.values.tree import Value, value_of

# Measuring every error of an array takes twenty times as long as its verdict, so only this many elements are measured.
_MEASURED = 1 << 22


def diff_files(
    first: Path, second: Path, tolerance: Mapping[str, object], dtype: str | None, form: str | None, output: Path | None
) -> bool:
    """Report how `second` differs from `first`, and return whether that is outside the tolerance."""
    if output and output.exists() and (output.samefile(first) or output.samefile(second)):
        raise OptionError("--output is one of the files to compare; name another")
    key = Key("", "", dtype_name(dtype) if dtype else "")
    policy = Policy((Layer(parse_options(tolerance)._replace(dtype=key.dtype or None), "the command line"),), key.dtype)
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
    old, new = Golden(key, before), Golden(key, after)
    is_same = old.value.digest == new.value.digest
    comparisons = [] if is_same else [_compared(policy, Place(str(second), ""), old, new)]
    sides = Sides(str(first), str(second), {"changed": "different", "removed": "removed", "added": "added"})
    diff = write_report(sides, comparisons, form, output)
    return any(change.weight and not change.weight.passed for change in diff.changes)


def _compared(policy: Policy, place: Place, old: Golden, new: Golden) -> Comparison:
    """Give every array its verdict, and describe in full the first that fails and those with the largest errors."""
    differences = compare(old.value, new.value, policy).differences
    arrays = [one for one in differences if isinstance(one, ArrayDifference) and one.golden.kind in FLOATS]
    if sum(one.golden.length for one in arrays) <= _MEASURED or len(arrays) <= 2:
        return compared(lambda *_: policy, "changed", place, old, new)
    errors = {one.path: _largest_error(one) for one in arrays}
    order = {leaf.path: at for at, leaf in enumerate(in_own_order(old.value.leaves))}
    first = min((one for one in arrays if not one.passed), key=lambda one: order[one.path], default=None)
    room, brief = _MEASURED, []
    for at, one in enumerate(sorted(arrays, key=lambda one: -errors[one.path])):
        room -= one.golden.length
        if room < 0 and at and one is not first:
            brief.append(one)
    notes = tuple(
        f"also {words} tolerance, by up to {errors[group[0].path]:.3g}: {counted(len(group), 'array')}, "
        + some([one.path for one in group])
        for passed, words in ((False, "outside"), (True, "within"))
        if (group := [one for one in brief if one.passed == passed])
    )
    shown = replace(new, value=_without(brief, new.value))
    comparison = compared(lambda *_: policy, "changed", place, old, shown, notes=notes)
    flags = suspicions(old.value, _without([one for one in brief if one.passed], new.value))
    weight = comparison.change.weight
    assert weight
    # Only the verdict of these is known, not by how much.
    unmeasured = [ChangedLeaf(one.path, "changed", one.passed, math.nan, errors[one.path]) for one in brief]
    leaves = sorted([*weight.leaves, *unmeasured], key=lambda leaf: order.get(leaf.path, len(order)))
    change = replace(comparison.change, flags=tuple(flags), record=golden_record(place, new))
    return replace(comparison, new=new, change=replace(change, weight=replace(weight, leaves=tuple(leaves))))


def _largest_error(difference: ArrayDifference) -> float:
    """Return the largest finite error, in the arrays' own precision."""
    largest = 0.0
    with np.errstate(all="ignore"):
        for golden, actual in zip(difference.golden.numbers(), difference.actual.numbers(), strict=True):
            errors = np.abs(actual - golden)
            top = errors.max()
            largest = max(largest, float(top if np.isfinite(top) else errors[np.isfinite(errors)].max(initial=0)))
    return largest


def _without(differences: list[ArrayDifference], actual: Value) -> Value:
    """Return the value with the golden's leaves in the place of these differences."""
    goldens = {one.path: one.golden for one in differences}
    return value_of([goldens.get(leaf.path, leaf) for leaf in actual.leaves])
