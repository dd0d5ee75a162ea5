"""Convert unyt's quantities and units."""

from importlib import import_module
from typing import Any

import numpy as np

from snapshot.values.converters import converter
from snapshot.values.kinds import quantity, unit_text

unyt = import_module("unyt")


@converter(unyt.unyt_array)
def _quantity(given: Any) -> object:
    return quantity(given.view(np.ndarray), _unit(given.units))


@converter(unyt.Unit)
def _unit(unit: Any) -> str:
    powers = unit.expr.as_powers_dict()
    names = {str(base): power for base, power in powers.items() if not base.is_number}
    return unit_text(names, float(unit.expr.subs(dict.fromkeys(unit.expr.free_symbols, 1))))
