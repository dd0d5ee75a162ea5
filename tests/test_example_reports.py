"""Plant a bug in each suite of tests/examples, and read its report."""

import re

from support.suites import copy_suite, plant

QUANTISED = "tests/examples/test_quantised.py"
CASTS = "tests/examples/test_casts.py"


def test_a_kernel_that_wraps_around_or_loses_precision(project):
    copy_suite(project, QUANTISED)
    plant(project, QUANTISED, "saturated(steps + OUT_ZERO)", "(steps + OUT_ZERO).astype(np.int8)")
    plant(project, QUANTISED, "sums.astype(np.float32) * scales", "sums.astype(np.float32) * scales * 1.000002")

    result = project.pytest("-k", "per_channel").expect(1, "1 passed, 1 differed", "nothing is recorded")

    result.expect(1, "quantised: 7 of 128 elements (5.47%) are outside atol=1 (pyproject.toml, rule")
    result.expect(1, "real: 128 of 128 elements (100%) are outside ulps=4 (pyproject.toml, rule")
    assert re.search(r"\[3, 0\] +-128 +126 +254\n", result.output)
    assert project.pending() == []


def test_the_kernel_needs_its_one_step_and_no_more(project):
    copy_suite(project, QUANTISED)
    plant(project, "pyproject.toml", 'dtype = "int8"\natol = 1', 'dtype = "int8"\natol = 0')

    project.pytest().expect(1, "quantised: ", "largest error: absolute 1,", "would pass with atol=1")


def test_a_cast_that_rounds_ties_up(project):
    copy_suite(project, CASTS)
    plant(project, CASTS, "np.rint(np.nan_to_num(numbers, nan=0.0))", "np.floor(np.nan_to_num(numbers, nan=0.0) + 0.5)")

    result = project.pytest("-vv", "-k", "float32-int32 or float32-bfloat16").expect(1, "1 failed, 1 passed")

    result.expect(1, "out [int32] differs", "[2] (item 2): 2 of 10 elements", "[3] (item 3): 2 of 14 elements")
    assert re.search(r"index +input x +golden +actual +abs\n +\[2\] +0.5 +0 +1 +1\n +\[4\] +2.5 +2 +3 ", result.output)
    assert "(item 1)" not in result.output
