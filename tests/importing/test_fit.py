"""A file takes the form of what its test checks, and never that test's numbers."""

import datetime

import ml_dtypes
import numpy as np
import pytest

from snapshot.commands.importing.fit import Misfit, fitted
from support.optional import require
from support.values import value

F4 = np.float32
# The file, what it must become, and another value of that form, which the test checks.
FITS = [
    ("a.json", "[1, 2.5]", F4([1, 2.5]), F4([7, 8])),
    ("a.json", "[0.1]", np.array([0.1], ml_dtypes.bfloat16), np.zeros(1, ml_dtypes.bfloat16)),
    (
        "a.json",
        '{"1": [1, "a", null], "n": 2}',
        {1: [1.0, "a", None], "n": np.int8(2)},
        {1: [0.0, "", None], "n": np.int8(0)},
    ),
    (
        "a.yml",
        "day: 2024-01-02\nw: [a, b]",
        {"day": datetime.date(2024, 1, 2), "w": np.array(["a", "b"])},
        {"day": datetime.date.min, "w": np.array(["", ""])},
    ),
    ("a.csv", ",a,b\n0,1,3\n1,2,\n", {"a": F4([1, 2]), "b": 3.0}, {"a": F4([0, 0]), "b": 0.0}),
    ("a.csv", ",a,id\n0,,007\n", {"a": [np.nan], "id": ["007"]}, {"a": [0.0], "id": [""]}),
    ("a.csv", f"n\n{2**63 + 1}\n", np.uint64([2**63 + 1]), np.uint64([0])),
    ("a.csv", "1;2\r\n3;4\r\n", F4([[1, 2], [3, 4]]), np.zeros((2, 2), F4)),
    ("a.csv", "1e0 2e0\n3e0 4e0\n", F4([[1, 2], [3, 4]]), np.zeros((2, 2), F4)),
    ("a.json", '{"arr_0": [1, 2]}', F4([1, 2]), F4([7, 8])),
    ("a.txt", "# x\n1 2e0\n", np.int32([[1, 2]]), np.int32([[0, 0]])),
    ("a.csv", 'a\n"1,234"\n', {"a": np.array(["1,234"])}, {"a": np.array([""])}),
    ("a.dat", "# x\n1 2\n", F4([[1, 2]]), F4([[0, 0]])),
    ("a.dat", "1.5D+03\t\t2.d-1\n", F4([[1500, 0.2]]), F4([[0, 0]])),
    ("a.tsv", "# x\n1\t\t2\n\t3\t4\n", F4([[1, np.nan, 2], [np.nan, 3, 4]]), np.zeros((2, 3), F4)),
    ("a.csv", "# x\n1,,2,\n,3, 4,\n", F4([[1, np.nan, 2], [np.nan, 3, 4]]), np.zeros((2, 3), F4)),
    ("a.csv.ref", "# x, y\n1,2\n3,4\n", F4([[1, 2], [3, 4]]), np.zeros((2, 2), F4)),
    ("a.csv", f"n\n{2**63 + 1}\n5\n", np.uint64([2**63 + 1, 5]), np.uint64([0, 0])),
    ("a.txt", "(1+2j)\n", 1 + 2j, 0j),
    ("a.txt", "1 2\r\n", "1 2\n", ""),
    ("a.html", "<p>", "<p>", ""),
]


@pytest.mark.parametrize(("name", "text", "expected", "checked"), FITS)
def test_it_fits(tmp_path, name, text, expected, checked):
    (tmp_path / name).write_bytes(text.encode())
    assert fitted(tmp_path / name, value(checked)).digest == value(expected).digest


@pytest.mark.parametrize(
    ("name", "text", "checked", "cause"),
    [
        ("a.json", "[1.5]", [1], "int64 cannot hold"),
        ("a.json", "[-1]", np.uint64([1]), "uint64 cannot hold"),
        ("a.json", "[1e300]", F4([np.inf]), "float32 cannot hold"),
        ("a.json", "[[1.0]]", [1.0], r"the file has the shape \(1, 1\)"),
        ("a.json", '["1"]', [1], "something else"),
        ("a.json", '{"a": 1, "b": 2}', {"a": 1}, "only the file has 'b'"),
        ("a.json", '{"a": {}}', {"a": {"@name": 1}}, "at a, .* only the test has '@name'"),
        ("a.json", "[1]", [1, "a"], "only the test has '1'"),
        ("a.csv", ",a\n0,1\n1,2\n", {"a": [1]}, "the shape"),
        ("a.csv", ",a\n5,1\n", {"a": [1]}, "only the file has ''"),
        ("a.csv", "a\n1.5\n", {"a": [1]}, "int64 cannot hold"),
        ("a.csv", "a\nx\n", {"a": [1]}, "the file has text"),
        ("a.txt", "1 2 3\n4 5 6\n", np.zeros((3, 2)), "the shape"),
    ],
)
def test_it_does_not_fit(tmp_path, name, text, checked, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(Misfit, match=cause):
        fitted(tmp_path / name, value(checked))


def test_a_frame_as_pytest_regressions_writes_it(tmp_path):
    require("pandas")
    import pandas as pd

    def frame(n):
        days = pd.to_datetime([f"2024-03-{n + 10}", None])
        columns = {"x": F4([n / 3, np.nan]), 5: [float(n), 2.0], "id": [f"00{n}", None], "ok": [n > 1, True]}
        columns |= {"size": pd.Categorical(["sl"[n > 1], None], ["s", "l"]), "count": pd.array([n, None], "Int64")}
        columns |= {"day": days, "when": days.tz_localize("Europe/Paris")}
        return pd.DataFrame(columns, pd.MultiIndex.from_arrays([["a", "b"], [n, 9]], names=["group", None]))

    for part in (lambda one: one, lambda one: one.reset_index(drop=True), lambda one: one["x"].droplevel(0)):
        part(frame(1)).to_csv(tmp_path / "a.csv", float_format="%.17g")
        assert fitted(tmp_path / "a.csv", value(part(frame(2)))).digest == value(part(frame(1))).digest
    frame(1).to_csv(tmp_path / "a.csv")
    with pytest.raises(Misfit, match="the file has the columns"):
        fitted(tmp_path / "a.csv", value(frame(1).iloc[:, ::-1]))
