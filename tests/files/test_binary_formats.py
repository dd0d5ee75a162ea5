"""netCDF, MATLAB, Parquet and the rarer parts of HDF5: noise passes, and a change fails with its variable and index."""

import h5py
import numpy as np
import pytest

from snapshot.compare.suspicious import suspicions
from snapshot.errors import SnapshotError
from snapshot.files.formats import read_file, read_value
from support.optional import require
from support.values import passes, report

FIELD = np.arange(6).reshape(2, 3) / 7 + 280
CHANGED = FIELD + np.eye(2, 3, 2)


def netcdf(path, field, form="NETCDF4", unit="K"):
    require("netCDF4")
    import netCDF4

    with netCDF4.Dataset(path, "w", format=form) as file:
        file.createDimension("time", None)
        file.createDimension("lat", 3)
        file.createVariable("lat", "f8", ["lat"])[:] = [10, 20, 30]
        file.createVariable("unset", "f4", [])
        file.createVariable("name", "S1", ["lat"])[:2] = [b"a", b"b"]
        group = file.createGroup("ocean") if form == "NETCDF4" else file
        group.createVariable("temp", "f8", ["time", "lat"], fill_value=np.nan)[:] = field
        group["temp"].units = unit
        if form == "NETCDF4":
            file.createVariable("label", str, ["lat"])[0] = "north"
    return path


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_netcdf(tmp_path, form):
    golden = read_file(netcdf(tmp_path / "a.nc", FIELD, form))
    assert passes(golden, read_file(netcdf(tmp_path / "b.nc", FIELD * (1 + 1e-15), form)))
    said = report(golden, read_file(netcdf(tmp_path / "c.nc", CHANGED, form)))
    assert "temp" in said
    assert "[0, 2]" in said
    assert "30.0" in said or form == "NETCDF4"  # There, the coordinate lies in another group.
    assert "degC" in report(golden, read_file(netcdf(tmp_path / "d.nc", FIELD, form, "degC")))
    assert suspicions(None, read_value(tmp_path / "a.nc")) == []


def test_the_versions_that_wrote_a_netcdf_file_do_not_count(tmp_path):
    digest = read_value(path := netcdf(tmp_path / "a.nc", FIELD)).digest
    with h5py.File(path, "r+") as file:
        file.attrs["_NCProperties"] = np.bytes_("version=2,netcdf=4.6.3,hdf5=1.10.5")
    assert read_value(path).digest == digest


@pytest.mark.parametrize(
    ("dtype", "attrs"), [("f4", {}), ("i2", {"scale_factor": 0.5}), ("f8", {"missing_value": -9.0})]
)
def test_netcdf_masks_only_what_is_missing(tmp_path, dtype, attrs):
    require("netCDF4")
    import netCDF4

    def saved(outside):
        with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
            file.createDimension("cell", 3)
            speed = file.createVariable("speed", dtype, ["cell"])
            speed.setncatts({"valid_range": np.array([0, 10], dtype), **attrs})
            speed[:] = np.ma.array([1.5, outside, 0], mask=[False, False, True])
        return read_file(tmp_path / "a.nc")

    assert passes(saved(20.5), saved(20.5))
    said = report(saved(20.5), saved(3000.5))
    assert ["20.5", "3000.5"] in [line.split()[2:4] for line in said.splitlines()]
    masks = [leaf.array().tolist() for leaf in read_value(tmp_path / "a.nc").leaves if leaf.kind == "bool"]
    assert masks == [[False, False, True]]


def test_matlab(tmp_path):
    require("scipy")
    from scipy.io import savemat

    def saved(**changes):
        cell = np.array(["a", 2.5], object)
        savemat(tmp_path / "a.mat", {"run": {"temp": FIELD}, "z": 1 + 2j, "cell": cell, "row": FIELD[:1]} | changes)
        return read_file(tmp_path / "a.mat")

    assert passes(saved(), saved(run={"temp": FIELD * (1 + 1e-15)}))
    said = report(saved(), saved(run={"temp": CHANGED}))
    assert "run.temp" in said
    assert "[0, 2]" in said
    assert not passes(saved(), saved(z=1 + 3j))
    assert not passes(saved(), saved(row=FIELD[:1].T))
    (tmp_path / "new.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    with pytest.raises(SnapshotError, match="save it with -v7"):
        read_file(tmp_path / "new.mat")


def test_parquet(tmp_path):
    require("pyarrow")
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(table := pa.table({"temp": FIELD[0], "name": ["a", None, "c"]}), tmp_path / "a.parquet")
    assert passes(table, read_file(tmp_path / "a.parquet"))
    assert not passes(table.set_column(0, "temp", [CHANGED[0]]), read_file(tmp_path / "a.parquet"))


def test_the_rarer_parts_of_hdf5(tmp_path):
    def saved(field="a", rows=FIELD, empty="f4"):
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file["type"] = np.dtype([(field, "f8")])
            file.create_dataset("rows", (2,), np.dtype(("f8", (3,))))[...] = rows
            file["nothing"] = file.attrs["nothing"] = h5py.Empty(empty)
            file["no_rows"] = np.zeros((0, 3))
        return read_file(tmp_path / "a.h5")

    assert passes(saved(), saved(rows=FIELD * (1 + 1e-15)))
    for change in ({"field": "b"}, {"rows": CHANGED}, {"empty": "i4"}):
        assert not passes(saved(), saved(**change))
