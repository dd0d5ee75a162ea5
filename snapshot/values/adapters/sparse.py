"""Convert the sparse arrays of scipy and jax.

They are never made dense. Their layout and stored zeros are not compared, since the matrix is the same.
"""

from typing import Any

import numpy as np

from snapshot.values.converters import converts
from snapshot.values.kinds import sparse


@converts("scipy.sparse.spmatrix", "scipy.sparse.sparray")
def _of_scipy(matrix: Any) -> object:
    entries = matrix.tocoo()
    axes = entries.coords if hasattr(entries, "coords") else (entries.row, entries.col)
    return sparse(entries.shape, np.column_stack(axes), entries.data)


@converts("jax.experimental.sparse.BCOO")
def _coordinates_of_jax(array: Any) -> object:
    array = array.update_layout(n_batch=0)
    indices = np.asarray(array.indices)
    inside = (indices < array.shape[: array.n_sparse]).all(axis=1)  # Entries beyond the shape are padding.
    return sparse(array.shape, indices[inside], np.asarray(array.data)[inside])


@converts("jax.experimental.sparse.BCSR")
def _rows_of_jax(array: Any) -> object:
    return array.to_bcoo()
