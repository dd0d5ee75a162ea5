"""An option that is meant for some numbers of a value excuses nothing else in it."""

import numpy as np
import pytest

from snapshot.compare.paths import path_matches
from snapshot.values.flatten import flatten
from support.optional import require
from support.values import passes

VECTORS = np.random.default_rng(0).normal(size=(4, 4))
SIGNS = np.array([1, -1, 1, 1])


@pytest.fixture
def pd():
    require("pandas")
    import pandas

    return pandas


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("*data", "speed.@data", False),
        ("*index", "@index", False),
        ("*_names", "legs.@index_names[0]", False),
        ("*.step", "field.@coords.step.@data", False),
        ("*.toll", "legs.toll.@nulls", True),
        ("*", "@index", True),
        ("*@unit", "speed.@unit", True),
        ("h.3", "<h.3@float16>.@unit", True),
        ("*.com", 'sent["a@b.com"]', True),
    ],
)
def test_only_a_pattern_with_an_at_names_a_part(pattern, path, expected):
    assert path_matches(pattern, path) == expected


@pytest.mark.parametrize("up_to", ["column_sign", "row_sign"])
def test_the_eigenvalues_beside_their_vectors_keep_their_sign(up_to):
    golden = {"vectors": VECTORS, "values": np.arange(1.0, 5.0), "determinant": 24.0}
    for key in golden:
        assert passes(golden, {**golden, key: -golden[key]}, up_to=up_to) == (key == "vectors")


def test_an_integer_beside_floats_keeps_its_sign():
    assert not passes({"vectors": VECTORS, "shift": 3}, {"vectors": VECTORS, "shift": -3}, up_to="sign")


def test_a_tables_columns_may_flip_but_not_as_rows(pd):
    for dtype in ("float64", "Float64"):
        golden = pd.DataFrame(VECTORS, dtype=dtype)
        assert passes(golden, golden * SIGNS, up_to="column_sign")
        assert not passes(golden, golden * SIGNS, up_to="row_sign")


@pytest.mark.parametrize("form", ["masked", "nullable", "mixed"])
def test_nulls_dilute_neither_rms_nor_outliers(form, request):
    def made(*numbers):
        if form == "masked":
            return np.ma.masked_invalid([*numbers, *[np.nan] * 2000])
        if form == "nullable":
            return request.getfixturevalue("pd").Series([*numbers, *[None] * 2000], dtype="Float64")
        return [*numbers, *["none"] * 2000]

    for options in ({"rms": 0.5}, {"outliers": 2}, {"outliers": 0.01}):
        assert not passes(made(1.0, 2.0), made(5.0, 6.0), **options)
    assert passes(made(1.0, 2.0), made(1.0, 6.0), outliers=1)
    assert passes(made(1.0, 2.0), made(1.0, 2.6), rms=0.5)


def test_an_ignored_column_may_move(pd):
    golden = pd.DataFrame({"a": [1], "b": [2], "took": [3]})
    assert passes(golden, golden[["took", "a", "b"]], ignore="took")
    assert not passes(golden, golden[["took", "b", "a"]], ignore="took")


def test_an_ignored_attribute_may_be_absent_or_of_any_type(pd):
    bare, noted = pd.Series([1]), pd.Series([1])
    noted.attrs["history"] = "today"
    assert passes(noted, bare, ignore="@attrs.history") and passes(bare, noted, ignore="@attrs.history")
    noted.attrs["unit"] = object()
    assert flatten(noted, lambda path: path == "@attrs.unit")[0].leaves
    noted.attrs["unit"] = "m"
    assert not passes(noted, bare, ignore="@attrs.history")


def test_noise_does_not_reorder_a_set():
    points = np.arange(1.0, 17.0).reshape(8, 2)
    assert passes(set(map(tuple, points)), set(map(tuple, np.nextafter(points, 99))))
    assert passes(set(np.float32(points.flat)), set(np.float32(points.flat) * np.float32(1 + 2e-7)))
