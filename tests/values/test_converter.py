import collections

import h5py
import numpy as np
import pytest

from snapshot import SnapshotError, converter
from support.values import passes, stored, value


def new_class(*bases, **attributes):
    return type("Money", bases, attributes)


def test_a_converter_applies_to_subclasses_at_any_depth_and_is_named_by_the_refusal():
    base = new_class(cents=5)
    with pytest.raises(SnapshotError, match=r"at price\[0\]: its type .*Money is not supported.*@converter\(Money\)"):
        value({"price": [base()]})
    converter(base)(lambda money: {"cents": money.cents})
    assert value({"price": [new_class(base, cents=7)()]}).digest == value({"price": [{"cents": 7}]}).digest


def test_a_converter_replaces_what_is_built_in():
    ordered = new_class(collections.OrderedDict)
    converter(ordered)(dict)
    assert passes(ordered(a=1, b=2), ordered(b=2, a=1))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda money: money, "at a: the converter for .*Money returned the same type"),
        (lambda money: [money], "64 levels"),
        (lambda money: 1 / 0, "at a: converting its .*Money raised ZeroDivisionError"),
    ],
)
def test_a_faulty_converter_is_named(function, expected):
    cls = new_class()
    converter(cls)(function)
    with pytest.raises(SnapshotError, match=expected):
        value({"a": cls()})


@pytest.mark.parametrize("given", [lambda money: 1, "Money", dict, float, np.ndarray, object])
def test_only_a_class_that_is_not_stored_as_it_is_can_have_one(given):
    with pytest.raises(SnapshotError, match="converter"):
        converter(given)


@pytest.mark.parametrize("name", ["unit", "coords"])
def test_an_array_whose_labels_cannot_be_stored_is_refused(name):
    array = np.ones(2).view(new_class(np.ndarray, **{name: object()}))
    with pytest.raises(SnapshotError, match=f"at @{name}: its type object is not supported"):
        value(array)


def test_a_dataset_of_h5py_keeps_its_attributes(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        dataset = file.create_dataset("x", data=[1.0, 2.0])
        assert value(dataset).digest == value([1.0, 2.0]).digest
        dataset.attrs["units"] = "m"
        assert "@attrs.units" in [leaf.path for leaf in stored(dataset).leaves]
