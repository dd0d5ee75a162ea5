"""Values of which format 1 kept only the numbers. Its last release recorded the files beside this one, once."""

import collections
import enum
import os

import numpy as np
import pytest

N = float(os.environ.get("N", "1"))  # The pending values are from a run with N=2.
UNIT = os.environ.get("UNIT", "m")
X = np.arange(1.0, 7.0).reshape(3, 2) * N


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


def frame():
    import pandas as pd

    return pd.DataFrame(X, columns=["lo", UNIT]).assign(id=[1, 2, 3])


def polars():
    import polars as pl

    return pl.DataFrame({UNIT: [N, None], "b": [1.0, 2.0]})


def pint():
    import pint

    return pint.Quantity(X, UNIT)


def astropy():
    from astropy import units
    from astropy.table import MaskedColumn, Table

    return [X * units.Unit(UNIT), Table({"a": X[:, 0]}), MaskedColumn(X[0], mask=[0, 1], unit=UNIT)]


def xarray():
    import xarray as xr

    array = xr.DataArray(X, {"lat": [1, 2, 3]}, ("lat", UNIT))
    return {"array": array, "dataset": xr.Dataset({"t": array})}


VALUES = {
    "frame": frame,
    "columns": lambda: dict(frame().rename(columns={UNIT: "hi"}).rename_axis(UNIT).items()),
    "polars": polars,
    "pint": pint,
    "astropy": astropy,
    "xarray": xarray,
    "ordered": lambda: collections.OrderedDict(sorted({"l": X, "b": Level(N)}.items(), reverse=UNIT == "m")),
}


@pytest.mark.filterwarnings("ignore:The unit of the quantity is stripped")
@pytest.mark.parametrize("name", VALUES)
def test_value(snapshot, name):
    snapshot.check(VALUES[name]())


def test_long_lists(snapshot):
    snapshot.check([["a"] * 999 + [str(N)], [1, N] * 500])


def test_plain(snapshot):
    snapshot.check({"b": N, "a": 1})


def test_calibrated(snapshot):
    """Calibrated on other hardware with NOISE=1e-3."""
    import pandas as pd

    snapshot.check(pd.Series(np.arange(1.0, 9.0) * (1 + float(os.environ.get("NOISE", "0")))))
