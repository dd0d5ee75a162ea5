"""An object that we do not know is refused if it may hold more than we would store."""

import collections
import dataclasses

import numpy as np
import pytest

from snapshot import SnapshotError
from snapshot.files.plain import plain
from snapshot.values.tree import nodes_of
from support.optional import require
from support.values import passes, value

X = np.array([1.0, np.nan])


class Holder:
    __slots__ = ("__dict__", "_numbers", "_slot")

    def __init__(self):
        self._numbers = X.copy()

    def __array__(self, dtype=None, copy=None):
        return self._numbers

    shape = property(lambda self: self._numbers.shape)
    unit = property(lambda self: getattr(self, "_unit", None))


def having(obj, **attributes):
    for name, attribute in attributes.items():
        setattr(obj, name, attribute)
    return obj


def subclass(base, **attributes):
    return type("Own", (base,), attributes)


@pytest.mark.parametrize(
    ("obj", "name"),
    [
        (having(Holder(), rate=44_100), "rate"),
        (having(Holder(), _crs="4326"), "_crs"),
        (having(Holder(), _slot=1), "_slot"),
        (having(Holder(), errors=X * 2), "errors"),
        (having(Holder(), unit_="m"), "unit_"),
        (having(X.view(subclass(np.ndarray)), affine=np.eye(2)), "affine"),
        (X.view(subclass(np.ndarray, frame=property(lambda _: "earth"))), "frame"),
        (having(np.ma.array(X).view(subclass(np.ma.MaskedArray)), rate=1), "rate"),
        (having(np.zeros(1, "f8,f8").view(subclass(np.recarray)), rate=1), "rate"),
        (subclass(float, currency="EUR")(1.5), "currency"),
        (having(subclass(list)([1.0]), step=0.1), "step"),
        ([having(subclass(list)([1.0]), step=0.1)], "step"),
        (having(subclass(dict)(a=1), step=0.1), "step"),
        (having(subclass(collections.deque)([1.0]), step=0.1), "step"),
        (having(subclass(collections.UserDict)(a=1), step=0.1), "step"),
        (having(subclass(collections.UserList)([1.0]), step=0.1), "step"),
        (having(subclass(bytes)(b"\x01"), rate=8_000), "rate"),
        (dataclasses.make_dataclass("Curve", ["step"], bases=(list,))(0.1), "step"),
        (dataclasses.make_dataclass("Batch", ["rate"], bases=(dict,))(8_000), "rate"),
        (having(subclass(str)("chat"), language="fr"), "language"),
    ],
)
def test_it_is_refused_by_the_name_of_what_would_be_lost(obj, name):
    with pytest.raises(SnapshotError, match=rf"a meaning \({name}\); register a function with @converter"):
        value(obj)


def test_what_holds_only_its_elements_is_taken(tmp_path):
    mapped = np.memmap(tmp_path / "x", X.dtype, "w+", shape=2)
    mapped[:] = X
    for obj in (Holder(), having(Holder(), note=None), X.view(subclass(np.ndarray)), mapped):
        assert value(obj).digest == value(X).digest
    bunch = subclass(dict)(a=1)
    bunch.__dict__ = bunch
    assert passes({"a": 1}, bunch) and passes({"a": 1}, collections.UserDict(a=1))


def test_a_dataclass_that_is_a_collection_keeps_its_items():
    @dataclasses.dataclass
    class Batch(collections.abc.Mapping):
        x: int
        rate: int | None = None

        def __getitem__(self, key):
            return {"x": self.x}[key]

        def __iter__(self):
            return iter("x")

        def __len__(self):
            return 1

    assert passes({"x": 1}, Batch(1))
    with pytest.raises(SnapshotError, match=r"a meaning \(rate\)"):
        value(Batch(1, 8_000))
    curve = dataclasses.make_dataclass("Curve", [], bases=(list,), init=False)
    assert not passes(curve([1.0]), curve([2.0]))


def test_a_usual_label_may_have_a_private_attribute_behind_it():
    assert not passes(having(Holder(), _unit="m"), having(Holder(), _unit="km"))


def test_a_lazy_array_is_its_numbers():
    require("dask", "xarray")
    import xarray as xr

    assert value(xr.DataArray(X).chunk(1)).digest == value(xr.DataArray(X)).digest


def test_an_index_of_xarray_is_its_coordinates_and_that_of_another_library_is_refused():
    require("xarray", "scipy")
    import xarray as xr

    points = xr.Dataset({"t": ("point", X)}, {"x": ("point", [1.0, 2.0]), "y": ("point", [3.0, 4.0])})
    indexed = points.set_xindex(("x", "y"), xr.indexes.NDPointIndex)
    assert plain(nodes_of(value(indexed).leaves)[""]).identical(points)
    assert not passes(indexed, points.assign_coords(x=points.y))
    with pytest.raises(SnapshotError, match="the Own of x cannot be stored"):
        value(points.set_xindex("x", subclass(xr.indexes.PandasIndex)))


def test_a_coordinate_system_whose_table_cannot_be_read_is_refused():
    require("astropy")
    from astropy.wcs import WCS

    wcs = WCS(naxis=1)
    wcs.wcs.ctype = ["WAVE-TAB"]
    with pytest.raises(SnapshotError, match="-TAB axis"):
        value(wcs)
