"""Convert h5py's datasets."""

from typing import Any

import h5py
import numpy as np

from snapshot.values.converters import converter
from snapshot.values.kinds import wrapped

_LINKS = ("DIMENSION_LIST", "REFERENCE_LIST")  # These attributes point to other datasets of the file.


@converter(h5py.Dataset)
def _dataset(dataset: Any) -> object:
    attrs = {name: dataset.attrs[name] for name in dataset.attrs if name not in _LINKS}
    scales = {axis: [np.asarray(one) for one in dim.values()] for axis, dim in enumerate(dataset.dims) if len(dim)}
    data = np.asarray(dataset)
    return wrapped("labelled", data.shape, data, scales=scales, attrs=attrs) if attrs or scales else data
