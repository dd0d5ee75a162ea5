"""up_to="row_order" lets rows come in any order, and never takes a row apart."""

import numpy as np
import pytest

from support.optional import require
from support.values import passes, report

ANY = {"up_to": "row_order"}
RNG = np.random.default_rng(0)
# Many points share each coordinate, so noise changes the order that sorting gives them.
POINTS = np.array([(x / 7, y / 7, x * y / 3) for x in range(1, 9) for y in range(1, 9)])
ORDER = RNG.permutation(len(POINTS))
NOISY = (POINTS * (1 + RNG.uniform(-1e-13, 1e-13, POINTS.shape)))[ORDER]


def frame(points):
    require("pandas")
    import pandas as pd

    names = [None if value < 1 else f"n{value:.0f}" for value in points[:, 2] + 0.01]
    return pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "f": points[:, 2], "name": names})


FORMS = {
    "array": lambda points: points,
    "columns": lambda points: dict(zip("xyf", points.T, strict=True)),
    "records": lambda points: [{"at": list(row[:2]), "f": row[2]} for row in points],
    "frame": frame,
    "text": lambda points: "# x y f\n" + "\n".join(" ".join(f"{one:.15e}" for one in row) for row in points),
}


@pytest.mark.parametrize("form", FORMS)
def test_shuffled_rows_pass_and_broken_ones_fail(form):
    made, options = FORMS[form], ANY | {"numbers": True}
    assert passes(made(POINTS), made(NOISY), **options)
    assert not passes(made(POINTS), made(NOISY), numbers=True)
    torn = np.column_stack([NOISY[:, :2], POINTS[:, 2]])
    doubled = np.vstack([NOISY[1:], NOISY[1:2]])
    for wrong in (torn, doubled, NOISY[1:], -NOISY, NOISY[:, ::-1]):
        assert not passes(made(POINTS), made(wrong), **options)
        assert report(made(POINTS), made(wrong), **options)


def test_one_changed_row_is_the_only_one_reported():
    changed = NOISY.copy()
    changed[ORDER == 5, 0] = 9
    assert report(POINTS, changed, **ANY).startswith("1 of 192 elements")


def test_an_index_moves_with_its_row():
    table = frame(POINTS)
    assert passes(table, table.iloc[ORDER], **ANY)
    assert not passes(table.set_axis(ORDER), table.iloc[ORDER].set_axis(ORDER), **ANY)


def test_what_lies_inside_a_row_keeps_its_order():
    assert not passes([{"at": [1.5, 2.5]}], [{"at": [2.5, 1.5]}], **ANY)
    assert not passes([[1.5, 2.5], [3.5]], [[2.5, 1.5], [3.5]], **ANY)
    assert not passes([["a\nb"], ["c"]], [["b\na"], ["c"]], **ANY)


def test_lines_without_numbers():
    assert passes("a\nb\nb", "b\na\nb", **ANY)
    assert not passes("a\nb\nb", "b\na\na", **ANY)
    assert not passes("a 1.00000\nb", "b\na 1.00001", **ANY)


def labelled(values, **coords):
    require("xarray")
    import xarray

    return xarray.DataArray(values, coords, "atom")


COLUMNS = {
    "list of texts": lambda values: list(map(str, values)),
    "records": lambda values: [{"id": one} for one in values],
    "inner mapping": lambda values: {"id": np.array(values)},
    "masked": lambda values: np.ma.masked_equal(values, 1),
    "labelled": labelled,
}


@pytest.mark.parametrize("form", COLUMNS)
def test_all_of_one_length_in_a_mapping_moves_together(form):
    def value(ids, energies):
        return {"ids": COLUMNS[form](ids), "energies": np.array(energies), "other": np.arange(5.0)}

    golden = value([1, 2, 3], [1.5, 2.5, 3.5])
    assert passes(golden, value([3, 1, 2], [3.5, 1.5, 2.5]), **ANY)
    assert not passes(golden, value([3, 1, 2], [1.5, 2.5, 3.5]), **ANY)
    assert not passes(golden, value([1, 2, 3], [3.5, 1.5, 2.5]), **ANY)


def test_rows_stay_with_what_cannot_move():
    for other in ([[1], [0, 2]], ["a", None]):
        assert not passes({"other": other, "x": [1.5, 2.5]}, {"other": other, "x": [2.5, 1.5]}, **ANY)
    was, now = labelled([1.5, 2.5], atom=[7, 8]), labelled([2.5, 1.5], atom=[7, 8])
    assert not passes(was, now, **ANY)
    assert not passes(was.to_dataset(name="x"), now.to_dataset(name="x"), **ANY)
