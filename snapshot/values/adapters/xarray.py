"""Convert xarray's arrays, datasets and trees. Their `encoding` says how a file held them, and is not compared."""

from importlib import import_module
from typing import Any

import numpy as np

from snapshot.values.converters import converter
from snapshot.values.kinds import Composite, parts, times, wrapped

xr = import_module("xarray")


@converter(xr.Variable)
def _variable(variable: Any, **labels: object) -> object:
    data = times(variable.data) if type(variable.data) is np.ndarray else variable.data
    dims = np.array(list(map(str, variable.dims)), object)
    return wrapped("labelled", variable.shape, data, dims=dims, **labels, attrs=dict(variable.attrs))


@converter(xr.DataArray)
def _array(array: Any) -> object:
    return _variable(array.variable, name=array.name, coords=_coordinates(array.coords))


@converter(xr.Dataset)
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
        if isinstance(index, xr.indexes.PandasMultiIndex) and index.index.nlevels > 1:
            levels[name] = list(index.index.names)
    return {
        name: levels[name] if name in levels and name not in levels[name] else variable
        for name, variable in coordinates.variables.items()
    }


def _tree(tree: Any) -> object:
    return {**tree.to_dict(), **({"name": tree.name} if tree.name else {})}  # The other keys begin with a slash.


if hasattr(xr, "DataTree"):
    converter(xr.DataTree)(_tree)
