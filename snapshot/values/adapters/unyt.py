"""Convert unyt's quantities and units."""

from importlib import import_module
from typing import Any

import numpy as np

from snapshot.values.converters import converter
from snapshot.values.kinds import defined_unit, quantity, unit_text

unyt = import_module("unyt")

_STANDARD = unyt.UnitRegistry()


@converter(unyt.unyt_array)
def _quantity(given: Any) -> object:
    unit = given.units
    return quantity(given.view(np.ndarray), _spelled(unit), definitions=_definitions(unit), name=given.name)


@converter(unyt.Unit)
def _unit(unit: Any) -> object:
    return defined_unit(_spelled(unit), _definitions(unit))


def _spelled(unit: Any) -> str:
    powers = unit.expr.as_powers_dict()
    names = {str(base): power for base, power in powers.items() if not base.is_number}
    return unit_text(names, float(unit.expr.subs(dict.fromkeys(unit.expr.free_symbols, 1))))


def _definitions(unit: Any) -> dict[str, object]:
    """Return the size of each named unit that is not unyt's own, as the code_length of a simulation is not."""
    sizes = {name: _size(name, unit.registry) for name in sorted(map(str, unit.expr.free_symbols))}
    return {name: size for name, size in sizes.items() if name not in _STANDARD or size != _size(name, _STANDARD)}


def _size(name: str, registry: Any) -> dict[str, object]:
    unit = unyt.Unit(name, registry=registry)
    powers = {str(base).strip("()"): power for base, power in unit.dimensions.as_powers_dict().items() if base != 1}
    return {"scale": float(unit.base_value), "offset": float(unit.base_offset), "of": unit_text(powers)}
