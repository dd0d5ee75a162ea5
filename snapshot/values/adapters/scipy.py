"""Convert scipy's sparse arrays and matrices."""

from importlib import import_module
from typing import Any

import numpy as np

from snapshot.values.converters import converter
from snapshot.values.kinds import sparse

module = import_module("scipy.sparse")


@converter(module.spmatrix)
@converter(getattr(module, "sparray", module.spmatrix))
def _sparse(matrix: Any) -> object:
    entries = matrix.tocoo()
    axes = entries.coords if hasattr(entries, "coords") else (entries.row, entries.col)
    return sparse(entries.shape, np.column_stack(axes), entries.data)
