"""Convert the quantities and units of pint and unyt."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from snapshot.values.converters import converts
from snapshot.values.kinds import defined_unit, quantity, unit_text


@converts("pint.facets.plain.PlainQuantity")
def _pint_quantity(given: Any) -> object:
    return quantity(given.magnitude, unit_text(_pint_powers(given.units)), definitions=_pint_definitions(given.units))


@converts("pint.facets.plain.PlainUnit")
def _pint_unit(unit: Any) -> object:
    return defined_unit(unit_text(_pint_powers(unit)), _pint_definitions(unit))


def _pint_powers(unit: Any) -> dict[str, Any]:
    return dict(import_module("pint.util").to_units_container(unit))


def _pint_definitions(unit: Any) -> dict[str, object]:
    """Return the size of each named unit that is not pint's own. A base unit of the user's has no size."""
    found: dict[str, object] = {}
    for name in sorted(_pint_powers(unit)):
        size = _pint_size(name, unit._REGISTRY)
        if size["of"] != name and size != _pint_standard_size(name):
            found[name] = size
    return found


def _pint_size(name: str, registry: Any) -> dict[str, str]:
    """The numbers are rounded, since a registry may compute with floats, decimals or fractions."""
    zero, one = (registry.Quantity(number, name).to_root_units() for number in (0, 1))
    return {"zero": f"{float(zero.m):.14g}", "one": f"{float(one.m):.14g}", "of": unit_text(_pint_powers(one.units))}


@cache
def _pint_standard_size(name: str) -> dict[str, str] | None:
    return _pint_size(name, _pint_standard()) if name in _pint_standard() else None


@cache
def _pint_standard() -> Any:
    return import_module("pint").UnitRegistry()


@converts("unyt.unyt_array")
def _unyt_quantity(given: Any) -> object:
    unit = given.units
    return quantity(given.view(np.ndarray), _unyt_spelled(unit), definitions=_unyt_definitions(unit), name=given.name)


@converts("unyt.Unit")
def _unyt_unit(unit: Any) -> object:
    return defined_unit(_unyt_spelled(unit), _unyt_definitions(unit))


def _unyt_spelled(unit: Any) -> str:
    powers = unit.expr.as_powers_dict()
    names = {str(base): power for base, power in powers.items() if not base.is_number}
    return unit_text(names, float(unit.expr.subs(dict.fromkeys(unit.expr.free_symbols, 1))))


def _unyt_definitions(unit: Any) -> dict[str, object]:
    """Return the size of each named unit that is not unyt's own, as the code_length of a simulation is not."""
    standard = _unyt_standard()
    sizes = {name: _unyt_size(name, unit.registry) for name in sorted(map(str, unit.expr.free_symbols))}
    return {name: size for name, size in sizes.items() if name not in standard or size != _unyt_size(name, standard)}


def _unyt_size(name: str, registry: Any) -> dict[str, object]:
    unit = import_module("unyt").Unit(name, registry=registry)
    powers = {str(base).strip("()"): power for base, power in unit.dimensions.as_powers_dict().items() if base != 1}
    return {"scale": float(unit.base_value), "offset": float(unit.base_offset), "of": unit_text(powers)}


@cache
def _unyt_standard() -> Any:
    return import_module("unyt").UnitRegistry()
