"""Convert h5py's datasets and groups."""

from typing import Any

import h5py
import numpy as np

from snapshot.values.converters import converter
from snapshot.values.kinds import Composite, parts, wrapped

_LINKS = ("DIMENSION_LIST", "REFERENCE_LIST")  # These attributes point to other datasets of the file.


@converter(h5py.Dataset)
def _dataset(dataset: Any) -> object:
    scales = {axis: [np.asarray(one) for one in dim.values()] for axis, dim in enumerate(dataset.dims) if len(dim)}
    notes = {axis: [_scale_attrs(one) for one in dataset.dims[axis].values()] for axis in scales}
    labels = {"scales": scales, "scale_attrs": {axis: one for axis, one in notes.items() if any(one)}}
    data, attrs = np.asarray(dataset), _attrs(dataset)
    return wrapped("labelled", data.shape, data, **labels, attrs=attrs) if attrs or scales else data


@converter(h5py.Group)
def _group(group: Any) -> object:
    return with_attrs(group, list(group.items()))


def with_attrs(group: Any, items: list[tuple[Any, Any]]) -> object:
    """Return the items of a group, with its attributes if it has any."""
    return Composite("dataset", (len(items),), parts(attrs=dict(group.attrs)) + items) if group.attrs else dict(items)


def _attrs(dataset: Any) -> dict[str, object]:
    return {name: dataset.attrs[name] for name in dataset.attrs if name not in _LINKS}


def _scale_attrs(scale: Any) -> dict[str, object]:
    """Every scale has a CLASS, and a NAME that may be empty."""
    return {name: one for name, one in _attrs(scale).items() if name != "CLASS" and (name != "NAME" or one)}
