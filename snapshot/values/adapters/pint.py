"""Convert pint's quantities and units."""

from importlib import import_module
from typing import Any

from snapshot.values.converters import converter
from snapshot.values.kinds import quantity, unit_text

plain = import_module("pint.facets.plain")


@converter(plain.PlainQuantity)
def _quantity(given: Any) -> object:
    return quantity(given.magnitude, _unit(given.units))


@converter(plain.PlainUnit)
def _unit(unit: Any) -> str:
    return unit_text(dict(import_module("pint.util").to_units_container(unit)))
