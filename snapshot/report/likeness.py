"""Say what a change looks like, and which changes are alike, so that a report can show them as one finding."""

import re
from collections.abc import Hashable, Sequence

from snapshot.compare.differences import Divergence, StructureDifference, TextDifference
from snapshot.compare.explain import Explained
from snapshot.compare.spread import origin_of
from snapshot.project.node_ids import without_parameters
from snapshot.report.change import Comparison
from snapshot.report.diagnosis import diagnosis_text
from snapshot.report.weight import largest_of
from snapshot.text import shared_start
from snapshot.values.tree import Value


def likeness_of(comparison: Comparison) -> Hashable:
    """Return what is equal in alike changes of one check, across parameters, dtypes, hardware and numbered names."""
    change, old = comparison.change, comparison.old
    check = change.place.file, without_parameters(change.key.test), re.sub(r"\d+", "0", change.key.name)
    manner = _manner(old.value, comparison.differences) if old else None
    return check, change.kind, bool(change.weight), manner, tuple(flag.sign for flag in change.flags)


def hinted(golden: Value, differences: Sequence[Explained]) -> Explained:
    """Return the difference whose hint stands for the whole change.

    It is the origin's if that is specific. Otherwise it is the largest's, so that noise in one leaf cannot make
    another look harmless.
    """
    origin = origin_of(golden, differences)
    is_specific = origin.diagnosis and origin.diagnosis.kind not in ("noise", "rounded")
    return origin if is_specific else largest_of(differences)


def looks_like(shown: Explained) -> str:
    difference, diagnosis = shown.difference, shown.diagnosis
    if isinstance(difference, Divergence):
        return "a near tie, which noise can flip" if difference.is_near_tie and not difference.moved_before else ""
    return diagnosis_text(diagnosis) if diagnosis else ""


def _manner(golden: Value, differences: Sequence[Explained]) -> Hashable:
    """Return what two changes share if they began at the same leaf and look the same. Their sizes may differ."""
    if all(one.difference.passed for one in differences):
        return None
    origin = origin_of(golden, differences)
    path = re.sub(r"^(<[^>@]*)@\w+", r"\1", origin.difference.path)  # A step's path may name its precision.
    return path, _look(origin), _look(hinted(golden, differences))


def _look(shown: Explained) -> Hashable:
    difference, diagnosis = shown.difference, shown.diagnosis
    if isinstance(difference, Divergence):
        return looks_like(shown) or _first_words(difference.golden_text, difference.actual_text)
    if isinstance(difference, TextDifference):
        return _first_words(difference.golden, difference.actual)
    if diagnosis:
        amount = {"scaled": diagnosis.amount - 1, "offset": diagnosis.amount}.get(diagnosis.kind, 0)
        return diagnosis.kind, f"{amount.real:.2g}"
    if isinstance(difference, StructureDifference):
        golden, actual = difference.golden, difference.actual
        return bool(golden), bool(actual), bool(golden and actual and golden.kind == actual.kind)
    return None


def _first_words(golden: str, actual: str) -> Hashable:
    """Return the rest of the word at which each text leaves the other."""
    shared = len(shared_start(golden, actual))
    return tuple(tuple(text[shared : shared + 40].split()[:1]) for text in (golden, actual))
