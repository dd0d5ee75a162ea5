"""Convert jax's sparse arrays."""

from importlib import import_module
from typing import Any

import numpy as np

from snapshot.values.converters import converter
from snapshot.values.kinds import sparse

module = import_module("jax.experimental.sparse")


@converter(module.BCOO)
def _coordinates(array: Any) -> object:
    array = array.update_layout(n_batch=0)
    indices = np.asarray(array.indices)
    inside = (indices < array.shape[: array.n_sparse]).all(axis=1)  # Entries beyond the shape are padding.
    return sparse(array.shape, indices[inside], np.asarray(array.data)[inside])


@converter(module.BCSR)
def _rows(array: Any) -> object:
    return array.to_bcoo()
