"""Convert the labelled arrays and datasets of xarray, netCDF4 and h5py, and cftime's dates.

How a file held the data, such as its chunks or xarray's `encoding`, is not compared.

Neither is the kind of xarray's index or the order of its variables, but an index from another library is refused. The
scales of HDF5's dimensions, the names of its enums and netCDF's fill value are compared.
"""

from importlib import import_module
from typing import Any

import numpy as np

from snapshot.values.converters import converts
from snapshot.values.kinds import Composite, parts, times, wrapped

_HDF5_LINKS = ("DIMENSION_LIST", "REFERENCE_LIST")  # These attributes point to other datasets of the file.


@converts("xarray.Variable")
def _variable(variable: Any, **labels: object) -> object:
    data = times(variable.data) if type(variable.data) is np.ndarray else variable.data
    dims = np.array(list(map(str, variable.dims)), object)
    return wrapped("labelled", variable.shape, data, dims=dims, **labels, attrs=dict(variable.attrs))


@converts("xarray.DataArray")
def _array(array: Any) -> object:
    return _variable(array.variable, name=array.name, coords=_coordinates(array.coords))


@converts("xarray.Dataset")
def _dataset(dataset: Any) -> object:
    variables = [(name, dataset.variables[name]) for name in dataset.data_vars]
    labels = parts(coords=_coordinates(dataset.coords), attrs=dict(dataset.attrs))
    return Composite("dataset", (len(variables),), [*labels, *variables])


def _coordinates(coordinates: Any) -> dict[object, object]:
    """The levels of a MultiIndex are coordinates of their own, so its tuples are replaced by the levels' names."""
    levels = {}
    for name, index in coordinates.xindexes.items():
        if not type(index).__module__.startswith("xarray."):  # It may hold more, such as a map's projection.
            raise ValueError(f"the {type(index).__name__} of {name} cannot be stored; check drop_indexes({name!r})")
        if isinstance(index, import_module("xarray").indexes.PandasMultiIndex) and index.index.nlevels > 1:
            levels[name] = list(index.index.names)
    return {
        name: levels[name] if name in levels and name not in levels[name] else variable
        for name, variable in coordinates.variables.items()
    }


@converts("xarray.DataTree")
def _tree(tree: Any) -> object:
    return {**tree.to_dict(), **({"name": tree.name} if tree.name else {})}  # The other keys begin with a slash.


@converts("cftime.datetime")
def _date(date: Any) -> object:
    """xarray uses these for the calendars of climate models."""
    year_zero = date.has_year_zero if date.year < 0 else None  # It decides which year a negative one is.
    return wrapped("datetime", (), f"{date.isoformat()}[u-ca={date.calendar}]", has_year_zero=year_zero)


@converts("netCDF4.Variable")
def _netcdf_variable(variable: Any) -> object:
    """The data is masked and scaled as the variable is set to do. Its fill value is one of its attributes."""
    return with_netcdf_labels(variable, variable[...])


def with_netcdf_labels(variable: Any, data: object) -> object:
    return wrapped(
        "labelled",
        variable.shape,
        data,
        dims=np.array(variable.dimensions, object),
        name=variable.name,
        attrs={name: variable.getncattr(name) for name in variable.ncattrs()},
        dtype={"enum": names} if (names := getattr(variable.datatype, "enum_dict", None)) else None,
    )


@converts("h5py.Dataset")
def _hdf5_dataset(dataset: Any) -> object:
    if dataset.shape is None:
        return with_hdf5_attrs(dataset, [("empty", str(dataset.dtype))])
    scales = {axis: [np.asarray(one) for one in dim.values()] for axis, dim in enumerate(dataset.dims) if len(dim)}
    notes = {axis: [_hdf5_scale_attrs(one) for one in dataset.dims[axis].values()] for axis in scales}
    labels = {"scales": scales, "scale_attrs": {axis: one for axis, one in notes.items() if any(one)}}
    data, attrs = np.asarray(dataset[...]), _hdf5_attrs(dataset)
    return wrapped("labelled", data.shape, data, **labels, attrs=attrs) if attrs or scales else data


@converts("h5py.Empty")
def _hdf5_empty(empty: Any) -> object:
    return {"empty": str(empty.dtype)}


@converts("h5py.Datatype")
def _hdf5_datatype(datatype: Any) -> object:
    """An array without elements holds all that a dtype says, such as the names of its fields or of an enum."""
    return with_hdf5_attrs(datatype, [("datatype", np.empty(0, datatype.dtype))])


@converts("h5py.Group")
def _hdf5_group(group: Any) -> object:
    return with_hdf5_attrs(group, list(group.items()))


def with_hdf5_attrs(group: Any, items: list[tuple[Any, Any]]) -> object:
    """Return the items of a group, with its attributes if it has any."""
    return Composite("dataset", (len(items),), parts(attrs=dict(group.attrs)) + items) if group.attrs else dict(items)


def _hdf5_attrs(dataset: Any) -> dict[str, object]:
    return {name: dataset.attrs[name] for name in dataset.attrs if name not in _HDF5_LINKS}


def _hdf5_scale_attrs(scale: Any) -> dict[str, object]:
    """Every scale has a CLASS, and a NAME that may be empty."""
    return {name: one for name, one in _hdf5_attrs(scale).items() if name != "CLASS" and (name != "NAME" or one)}
