"""Convert pint's quantities and units."""

from functools import cache
from importlib import import_module
from typing import Any

from snapshot.values.converters import converter
from snapshot.values.kinds import defined_unit, quantity, unit_text

plain = import_module("pint.facets.plain")


@converter(plain.PlainQuantity)
def _quantity(given: Any) -> object:
    return quantity(given.magnitude, unit_text(_powers(given.units)), definitions=_definitions(given.units))


@converter(plain.PlainUnit)
def _unit(unit: Any) -> object:
    return defined_unit(unit_text(_powers(unit)), _definitions(unit))


def _powers(unit: Any) -> dict[str, Any]:
    return dict(import_module("pint.util").to_units_container(unit))


def _definitions(unit: Any) -> dict[str, object]:
    """Return the size of each named unit that is not pint's own. A base unit of the user's has no size."""
    found: dict[str, object] = {}
    for name in sorted(_powers(unit)):
        size = _size(name, unit._REGISTRY)
        if size["of"] != name and size != _standard_size(name):
            found[name] = size
    return found


def _size(name: str, registry: Any) -> dict[str, str]:
    """The numbers are rounded, since a registry may compute with floats, decimals or fractions."""
    zero, one = (registry.Quantity(number, name).to_root_units() for number in (0, 1))
    return {"zero": f"{float(zero.m):.14g}", "one": f"{float(one.m):.14g}", "of": unit_text(_powers(one.units))}


@cache
def _standard_size(name: str) -> dict[str, str] | None:
    return _size(name, _standard()) if name in _standard() else None


@cache
def _standard() -> Any:
    return import_module("pint").UnitRegistry()
