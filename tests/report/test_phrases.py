"""Messages read well at the edges: one element, one step, a huge error and a NaN."""

import numpy as np
import pytest

from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.report.finding import Finding
from snapshot.values.steps import RESULT, Step, placed, trace_of
from support.values import report, value

X = np.linspace(1, 2, 8, dtype=np.float32)
WITH_NAN = np.where(np.arange(8) == 3, np.nan, X)


def trace_lines(was, now):
    """Each side lists the outputs of its steps, and then its result."""

    def trace(outputs):
        names = [*"abc"[: len(outputs) - 1], RESULT]
        return trace_of([placed(Step(name), value(one).leaves) for name, one in zip(names, outputs, strict=True)])

    return Finding(trace(was), None, compare(trace(was), trace(now), Policy()).failures).lines()


@pytest.mark.parametrize(
    ("was", "now", "start"),
    [
        (1.0, 2.0, "the value is outside"),
        ([1.0], [2.0], "the only element is outside"),
        (True, False, "the value differs"),
    ],
)
def test_one_element_is_not_counted(was, now, start):
    assert report(was, now).startswith(start)


def test_a_huge_count_of_ulps_is_rounded():
    assert report(1.0, 2.0).count("4.5e+15") == 2
    assert "8,192 ULP" in report(np.float32(1), np.float32(1 + 2**-10))


def test_one_step_is_not_counted():
    assert trace_lines([X, 1], [X, 2])[-1] == "the only step matches"
    assert trace_lines([X, X, 1], [X, -X, 1])[-1] == "the other step matches"
    assert trace_lines([X, X, 1], [X, X, 2])[-1] == "the 2 steps match"


def test_a_nan_is_named_in_place_of_an_rms_error_of_zero():
    named = "a NaN or an infinity on one side in 1 element"
    assert trace_lines([X, 1], [WITH_NAN, 1])[0].startswith(f"{named} (the default for a trace")
    assert trace_lines([X, 1], [2 * WITH_NAN, 1])[0].startswith(f"{named}; RMS error")
    assert "7 elements outside tolerance" in trace_lines([X, 1], [2 * WITH_NAN, 1])[0]
    assert f"no tolerance would pass: {named}" in (text := report(X, WITH_NAN, rms=0.1))
    assert "RMS error" not in text
