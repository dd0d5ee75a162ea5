"""A failure and a diff take their words from one finding, and agree on what is alike."""

import gc
import weakref
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.report import failures
from snapshot.report.change import change_of
from snapshot.report.finding import Finding
from snapshot.report.overview import groups_of
from snapshot.store.model import Key, Place
from snapshot.values.steps import RESULT, Step, placed, trace_of
from support.diffs import CPU, H100, diff, leave_pending, record
from support.values import report, value

X = np.random.default_rng(0).normal(size=(8, 16))
HEADING = failures.Heading("test_it.py:1", Key("test_it", "out", ""), CPU, "float64")


def finding(was, now):
    old, new = value(was), value(now)
    return Finding(old, new, compare(old, new, Policy()).differences)


def change(found):
    return replace(change_of(Place("test_it.py", CPU), HEADING.key, found), likeness=found.likeness)


def test_a_diff_shows_the_lines_of_the_failure(project):
    was = {"same": X, "moved": X, "scaled": X, "text": "a cat", "gone": 1}
    now = {"same": X, "moved": np.nextafter(X, 9), "scaled": 2 * X, "text": "a dog"}
    record(project, CPU, out=was)
    leave_pending(project, "out", now, replaces=was)
    _, *lines = failures.differs(HEADING, CPU, finding(was, now)).lines
    assert lines[0].startswith("  scaled: 128 of 128 elements") and len(lines) > 10
    _, *shown = diff(project, "--pending").stdout.replace("pending", "actual").split("\n\n")[1].splitlines()
    lines, shown = ([" ".join(line.split()) for line in side] for side in (lines, shown))
    lead, moved = (line for line in shown if line not in lines)
    assert [line for line in shown if line in lines] == lines
    assert lead.startswith("first at scaled; 3 more") and moved.startswith("moved: 128 of 128 elements")


@pytest.mark.parametrize(
    ("first", "second", "are_alike"),
    [
        ((X, 2 * X), (X + 5, 2 * X + 10), True),
        ((X, 2 * X), (X, -X), False),
        (("a cat", "a dog"), ("the cat", "the dog"), True),
        (("a cat", "a dog"), ("a cat", "a bird"), False),
        ((X, X[1:]), (X, X[2:]), True),
        ((X, X[1:]), (X, "text"), False),
    ],
)
def test_leaves_checks_and_goldens_are_alike_by_one_rule(first, second, are_alike):
    pairs = [first, second] * 20
    leaves = report(*({f"leaf{n}": pair[side] for n, pair in enumerate(pairs)} for side in (0, 1)))
    assert leaves.count(" leaves, from ") == (1 if are_alike else 2)
    findings = [finding(*pair) for pair in pairs]
    checks = failures.failure_text([failures.differs(HEADING, CPU, one) for one in findings], "test_it", None)
    assert checks.count("more like it") == len(groups_of(map(change, findings))) == (1 if are_alike else 2)


@pytest.mark.parametrize("as_trace", [False, True])
def test_the_diagnosis_of_a_failure_never_comes_from_a_leaf_that_is_within_tolerance(as_trace):
    def made(*arrays):
        named = dict(zip(("same", "noisy", "wrong", RESULT), (*arrays, 0), strict=True))
        return (
            trace_of([placed(Step(name), value(x).leaves) for name, x in named.items()]) if as_trace else value(named)
        )

    old, new = made(X, X, X), made(X, X * (1 + 1e-13), X + 0.5)
    found = Finding(old, new, compare(old, new, Policy()).differences)
    assert found.differences[0].difference.passed and found.differences[0].diagnosis.kind == "scaled"
    assert change(found).with_details(found).diagnosis_text() == "looks like: offset by 0.5" + ", at wrong" * as_trace


def test_the_message_of_an_update_measures_and_diagnoses_nothing():
    with mock.patch.multiple("snapshot.compare.explain", measure=None, diagnose=None):
        message = failures.differs(HEADING, H100, finding(X, 2 * X), in_detail=False)
    assert message.lines == (f"test_it.py:1: out [float64] differs from its golden on {CPU} (borrowed from {H100})",)


@pytest.mark.parametrize("with_details", [False, True])
def test_a_change_has_its_words_and_holds_no_array(with_details):
    doubled = 2 * X
    held = weakref.ref(doubled)
    live = finding({"a": X, "b": X}, {"a": X, "b": doubled})
    found = change(live).with_details(live) if with_details else change(live)
    del doubled, live
    gc.collect()
    assert held() is None
    assert (found.size_text(), found.max_error) == ("far outside tolerance", np.abs(X).max())
    assert found.summary.text().startswith("b: 128 of 128 elements moved") and found.rank
    assert found.diagnosis_text() == ("looks like: scaled by 2" if with_details else "")
