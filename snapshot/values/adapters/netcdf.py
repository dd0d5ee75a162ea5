"""Convert netCDF4's variables."""

from importlib import import_module
from typing import Any

import numpy as np

from snapshot.values.converters import converter
from snapshot.values.kinds import wrapped


@converter(import_module("netCDF4").Variable)
def _variable(variable: Any) -> object:
    """The data is masked and scaled as the variable is set to do. Its fill value is one of its attributes."""
    return wrapped(
        "labelled",
        variable.shape,
        variable[...],
        dims=np.array(variable.dimensions, object),
        name=variable.name,
        attrs={name: variable.getncattr(name) for name in variable.ncattrs()},
        dtype={"enum": names} if (names := getattr(variable.datatype, "enum_dict", None)) else None,
    )
