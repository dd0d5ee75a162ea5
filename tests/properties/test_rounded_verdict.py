"""The control of test_exact_verdict.py: its cases are near enough to their bounds for rounding to matter."""

import numpy as np
import pytest
from hypothesis import Phase, assume, given, settings
from properties.test_exact_verdict import float_cases, slow_verdicts

from support.strategies import quick


def test_a_verdict_in_rounded_arithmetic_is_found_out():
    @settings(quick(2000), phases=[Phase.generate], report_multiple_bugs=False)
    @given(float_cases([np.dtype("float32"), np.dtype("float64")]))
    def agrees(case):
        golden, actual, options = case
        assume(options.keys() <= {"rtol", "atol"} and np.all(np.abs([golden, actual]) < 100))
        with np.errstate(all="ignore"):
            rounded = np.abs(actual - golden) <= options["atol"] + options.get("rtol", 0) * np.abs(golden)
        assert rounded.tolist() == [one == "passes" for one in slow_verdicts(golden, actual, **options)]

    with pytest.raises(AssertionError):
        agrees()
