"""Two values that differ only in one number, label, unit or mask still differ when they are loaded."""

import numpy as np
import pytest

from snapshot import load
from support.optional import require
from support.values import PLACE, golden, save, value

require("pandas", "pint", "xarray")

import pandas as pd  # noqa: E402
import pint  # noqa: E402
import xarray as xr  # noqa: E402

ONES = np.ones(2)
# Each makes a value from 0 or 1.
MEANINGS = {
    "a mask": lambda n: np.ma.MaskedArray(ONES, [False, bool(n)]),
    "a unit": lambda n: pint.Quantity(ONES, ["m", "s"][n]),
    "a row's label": lambda n: pd.Series(ONES, ["a", "bc"[n]]),
    "a column's name": lambda n: pd.DataFrame({"ab"[n]: ONES}),
    "a dimension's name": lambda n: xr.DataArray(ONES, dims="xy"[n]),
    "a coordinate": lambda n: xr.DataArray(ONES, {"x": [2, n]}),
    "an attribute": lambda n: xr.DataArray(ONES, attrs={"units": "ms"[n]}),
}
NUMBERS = {"one bit": lambda n: pd.Series(ONES + n * 2.0**-52)}


def tells_apart(make, read):
    return value(read(make(0))).digest != value(read(make(1))).digest


@pytest.mark.parametrize("piece", MEANINGS | NUMBERS)
def test_load_keeps_numbers_labels_units_and_masks(project, piece):
    def loaded(obj):
        save(project.root / "goldens", [golden(obj)])
        return load("test_it.py::test_it", "out", hardware=PLACE.hardware, root=project.root)

    assert tells_apart((MEANINGS | NUMBERS)[piece], loaded)


@pytest.mark.filterwarnings("ignore:The unit of the quantity is stripped")
def test_bare_arrays_would_lose_all_but_the_numbers():
    assert {piece for piece, make in (MEANINGS | NUMBERS).items() if tells_apart(make, np.asarray)} == NUMBERS.keys()
