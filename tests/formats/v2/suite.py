"""The tests that recorded the files in this folder. They use everything that format 2 adds."""

import collections
import datetime
import decimal
import enum
import fractions
import os
import pathlib
import uuid

import numpy as np
import pytest

N = int(os.environ.get("N", 1))


class Colour(enum.Enum):
    RED = 1


def test_trace(snapshot):
    def run():
        state = np.arange(4.0)
        for _ in range(3):
            state = snapshot.tap(state * 2 + N, "state")
        return snapshot.tap({"b": state, "a": 7}, "<last#>")

    snapshot.trace(run, name="orbit")


def test_compressed(snapshot):
    snapshot.check(np.tri(600, dtype=np.float32), name="mask")
    snapshot.check(np.arange(100_000), name="shuffled")


def test_python(snapshot):
    value = collections.OrderedDict(
        when=[datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.UTC), datetime.time(4)],
        took=datetime.timedelta(2, 1.5),
        numbers=[decimal.Decimal("1.10"), fractions.Fraction(1, 3)],
        names={"z": uuid.UUID(int=1), "a": pathlib.PurePosixPath("a/b"), "m": Colour.RED, "s": {2, 1}},
        mixed=[1, 2.5, "x", None] * 300,
    )
    snapshot.check(value, name="all")


def test_options(snapshot):
    value = {"vectors": np.eye(2), "picture": np.ones(3), "pid": os.getpid()}
    by_path = {"vectors": {"up_to": "column_sign"}, "picture": {"rms": 0.5}}
    snapshot.check(value, name="out", ignore=["pid"], tolerances=by_path)


def test_any_hardware(snapshot):
    snapshot.check("text", name="out", hardware="any")


def test_libraries(snapshot):
    pandas, pint, sparse, xarray, image = map(
        pytest.importorskip, ["pandas", "pint", "scipy.sparse", "xarray", "PIL.Image"]
    )
    columns = {
        "n": pandas.array([1, None], "Int64"),
        "kind": pandas.Categorical(["a", "b"]),
        "at": pandas.to_datetime(["2020-01-01", "2020-06-01"], utc=True),
    }
    frame = pandas.DataFrame(columns, index=["x", "y"])
    field = xarray.DataArray([1.0, 2.0], coords={"lat": [10.0, 20.0]}, dims="lat", attrs={"units": "K"})
    value = {
        "table": frame,
        "series": frame["n"],
        "dataset": xarray.Dataset({"t": field}),
        "quantity": pint.Quantity(3.0, "m/s"),
        "sparse": sparse.csr_matrix(np.eye(3)),
        "image": image.new("RGB", (3, 2), "red"),
    }
    snapshot.check(value, name="all")
