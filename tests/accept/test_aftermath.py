"""What accepting and `diff` say of the goldens that a change leaves behind."""

import numpy as np
import pytest

from support.commands import command
from support.diffs import A100, CPU, H100, leave_pending, record, records

ARM = "cpu-arm64"
ONES = np.ones(4)
IDS, FLIP = np.arange(8), np.arange(8) == 0

# The goldens of each hardware, the hardware that gets a new value, that value, and who is then left behind.
CASES = {
    "a lender": ({CPU: "old"}, ARM, "new", [CPU]),
    "a lender and the rest": ({CPU: "old", H100: "other"}, ARM, "new", [CPU, H100]),
    "nothing was borrowed": ({CPU: "old"}, H100, "new", []),
    "the same change": ({CPU: "new", A100: "old", H100: "old"}, H100, "new", [A100]),
    "the same change with noise": ({CPU: ONES * 2 + 1e-15, H100: ONES}, H100, ONES * 2, []),
    "the same change, on hardware that differs": ({CPU: ONES * 2, H100: ONES + 0.01}, H100, ONES * 2.01, []),
    "hardware that differs": ({CPU: ONES, H100: ONES + 0.01}, H100, ONES * 2.01, [CPU]),
    "the same change of integers, but for one": ({CPU: IDS + 10 + FLIP, H100: IDS}, H100, IDS + 10, []),
    "integers that differ in one": ({CPU: IDS + FLIP, H100: IDS}, H100, IDS + 10, [CPU]),
    "ids that are merely near": ({CPU: IDS + 1001, H100: IDS}, H100, IDS + 1000, [CPU]),
    "a change smaller than the hardware's difference": ({CPU: ONES, H100: ONES * 2}, H100, ONES * 1.9, [CPU]),
    "a change within tolerance": ({CPU: ONES * 2, H100: ONES}, H100, ONES + 1e-15, []),
    "a copy of a borrowed golden": ({CPU: ONES, H100: ONES * 2}, ARM, ONES + 1e-15, []),
}


def prepare(project, goldens, hardware, new):
    for owner, obj in goldens.items():
        record(project, owner, out=obj, steady=1)
    leave_pending(project, "out", new, hardware, replaces=goldens.get(hardware))


# The control is in this test: half of its cases leave none behind.
@pytest.mark.parametrize(("goldens", "hardware", "new", "behind"), CASES.values(), ids=CASES)
def test_exactly_the_goldens_left_behind_are_named(project, goldens, hardware, new, behind):
    prepare(project, goldens, hardware, new)
    assert [one["not_updated"] for one in records(project, "--pending")] == [behind]
    output = command(project, "accept").expect(0, "accepted 1 golden").output
    assert output.partition("may now be stale")[2].splitlines()[1:] == [
        f"  test_it.py::test_it out on {other}" for other in behind
    ]


def test_a_golden_that_is_accepted_along_is_not_stale(project):
    prepare(project, {CPU: "old", H100: "old"}, CPU, "new")
    leave_pending(project, "out", "newer", H100, replaces="old")
    assert "stale" not in command(project, "accept").expect(0, "2 changed").output
