"""Failures and listings speak in the value's own terms and order."""

import collections
import datetime as dt

import numpy as np
import pytest

from snapshot.compare.options import OptionSet, parse_options
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.store.listing import value_lines
from snapshot.values.describe import Labels
from snapshot.values.tree import nodes_of
from support.optional import require
from support.values import passes, report, stored, value, verdict


def labels_of(value, path):
    return Labels(nodes_of(value.leaves)[path])


def squeezed(lines):
    return [" ".join(line.split()) for line in (lines.splitlines() if isinstance(lines, str) else lines)]


def imported(name):
    require(name.partition(".")[0])
    return pytest.importorskip(name)


def test_differences_come_in_the_values_own_order():
    names = [f"block{number}" for number in (9, 10, 2, 1)]
    golden, actual = dict.fromkeys(names, 1.0), {name: 2.0 for name in [*names, "added"] if name != "block2"}
    assert [one.path for one in verdict(golden, actual).differences] == [*names, "added"]
    assert [line.partition(":")[0] for line in value_lines(stored(golden)) if ":" in line] == names


def test_reordering_a_dict_passes_and_changes_no_bytes(project):
    project.test("def test_it(snapshot): snapshot.check({key: ord(key) for key in os.environ['KEYS']})")
    project.update(KEYS="cab")
    before = project.files()
    project.update("--all", KEYS="abc").expect(0, "1 passed")
    assert project.files() == before


def test_the_order_counts_if_either_side_is_an_ordered_dict():
    ordered = collections.OrderedDict(a=1, b=2)
    assert report(ordered, collections.OrderedDict(b=2, a=1)) == "another order: the golden has a, b; the actual b, a"
    assert [passes(ordered, {"a": 1, "b": 2}), passes(ordered, {"b": 2, "a": 1})] == [True, False]
    assert [passes({"a": 1, "b": 2}, ordered), passes({"b": 2, "a": 1}, ordered)] == [True, False]
    assert report(ordered, collections.OrderedDict(a=1, c=0, b=2)).startswith("c: new")


def test_a_failure_names_the_column_and_the_row():
    pd = imported("pandas")
    golden = pd.DataFrame(
        {"price": [1.0, 2.0], "n": pd.array([0, 1], "Int64")}, pd.Index(["fig", "pear"], name="fruit")
    )
    lines = squeezed(report(golden, golden.assign(price=[1.0, 2.5], n=pd.array([None, 1], "Int64"))))
    assert lines[0].startswith("price: 1 of 2 elements")
    assert lines[1].startswith("index fruit golden actual") and lines[2].startswith('[1] "pear" 2.0 2.5')
    assert lines[-1].endswith('at [0] (fruit "fig") the golden has 0, the actual null')
    assert "the golden is a nullable column of int64 (2,), the actual int64" in report(
        golden, golden.astype({"n": "int64"})
    )
    assert squeezed(value_lines(stored(golden)))[-3:] == ["fruit price n", '"fig" 1.0 0', '"pear" 2.0 1']


def test_bins_and_levels_label_rows():
    pd = imported("pandas")
    index = pd.MultiIndex.from_arrays([pd.cut([1, 3], [0, 2, 4]), ["a", "b"]], names=["age", "arm"])
    assert labels_of(stored(pd.Series([1, 2], index)), "@data").at((1,)) == {"age": "2 to 4", "arm": '"b"'}


def test_a_failure_names_coordinates():
    xr = imported("xarray")
    golden = xr.DataArray(np.ones((2, 2)), {"lat": [52.5, 53.0]}, ("lat", "band")).to_dataset(name="t")
    lines = squeezed(report(golden, golden + [[0, 0], [0, 1]] * golden.t))
    assert lines[1].startswith("index lat band golden") and lines[2].startswith("[1, 1] 53.0 #1 1.0 2.0")
    assert labels_of(stored(golden), "t.@data").at((0, 1)) == {"lat": "52.5", "band": "#1"}


def test_a_failure_names_both_units():
    quantity = imported("pint").Quantity
    assert report(quantity(3, "m"), quantity(3, "km")) == '@unit: the golden has "meter", the actual "kilometer"'
    assert "golden (meter)" in report(quantity([3.0], "m"), quantity([4.0], "m"))
    assert report(3.0, quantity(3.0, "km")).endswith("the actual a quantity in kilometer")


def test_a_failure_shows_both_dates():
    assert report([dt.date(2024, 1, 1)], [dt.date(2024, 1, 2)]).endswith('"2024-01-01", the actual "2024-01-02"')


def test_an_entry_that_only_one_sparse_array_has_is_compared_with_zero():
    sparse = imported("scipy.sparse")

    def made(extra):
        return sparse.coo_array(([2.0, 1.0, extra], ([0, 3, 999_999], [0, 4, 5])), (10**6, 10**6))

    assert passes(made(0), made(1e-20)) and passes(made(1e-20), made(0), atol=1e-19)
    assert not passes(made(1e-20), made(0))  # Nothing else moved, so it is no rounding residue.
    assert squeezed(report(made(0), made(0.5)))[2].startswith("[999999, 5] 0.0 0.5")
    assert squeezed(value_lines(stored(made(0.5))))[-2:] == ["[3, 4] 1.0", "[999999, 5] 0.5"]


def test_an_image_is_known_as_a_picture():
    image = imported("PIL.Image").new("RGB", (3, 2))
    labels = labels_of(stored({"plot": image}), "plot.@data")
    assert labels.is_picture and labels.at((1, 2, 0)) == {"row": "1", "column": "2", "channel": "red"}
    assert not labels_of(stored(np.zeros((2, 3, 3), "uint8")), "").is_picture


def test_no_tolerance_for_the_numbers_reaches_the_labels():
    pd = imported("pandas")
    for index in ([1, 2], [1.0, 2.0]):
        golden = pd.Series([10, 20], index)
        assert passes(golden, golden + 1, atol=1)
        assert not passes(golden, golden.set_axis([index[0], index[1] + 1]), atol=1, outliers=1)
    assert passes(golden, golden.set_axis(np.nextafter(golden.index, 9)))
    assert not passes(golden, golden.set_axis(np.nextafter(golden.index, 9)), exact=True)
    rule = OptionSet(parse_options({"atol": 1}), "a rule")._replace(path="@index")
    assert compare(stored(golden), value(golden.set_axis([1.0, 2.5])), Policy((rule,))).passed


def test_a_long_list_is_a_few_leaves_and_keeps_its_indices():
    mixed = [2**53, 0.5] * 49_500
    assert [len(stored(items).leaves) for items in (["a"] * 99_000, mixed)] == [1, 4]
    assert squeezed(report(mixed[:1000], [*mixed[:998], 2**53 + 1, 0.5]))[2].startswith(f"[998] {2**53} {2**53 + 1}")


def test_a_date_of_cftime_keeps_its_calendar():
    cftime = imported("cftime")
    assert "noleap" in report(cftime.DatetimeNoLeap(2000, 1, 1), cftime.Datetime360Day(2000, 1, 1))


def test_a_failure_names_the_rows_and_items_that_came_and_went():
    text = report({"a", "b"}, set("acdefg"))
    assert '2 items (only it has "b")' in text and '6 items (only it has "c", "d", "e" and 2 more)' in text
    assert "(only it has 3)" in report({1, 2}, {1, 2, 3})
    golden = imported("pandas").DataFrame({"toll": [1, 2, 3]}, ["Bern", "Lyon", "Pisa"])
    assert '3 rows and 1 column (only it has row "Lyon"), the actual' in report(golden, golden.drop("Lyon"))
