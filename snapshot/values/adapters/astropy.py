"""Convert astropy's tables, quantities, masked arrays and times, and what its images carry."""

from importlib import import_module
from typing import Any

import numpy as np

from snapshot.values.converters import converter
from snapshot.values.kinds import column, quantity, table, unit_text, wrapped

tables = import_module("astropy.table")
units = import_module("astropy.units")
Masked = import_module("astropy.utils.masked").Masked


@converter(tables.Table)
def _table(given: Any) -> object:
    columns = [(name, _column(one) if isinstance(one, tables.Column) else one) for name, one in given.columns.items()]
    return table(len(given), columns, attrs=dict(given.meta))


@converter(tables.Row)
def _row(row: Any) -> object:
    return row.table[[row.index]]


@converter(tables.Column)
def _series(given: Any) -> object:
    return wrapped("series", given.shape, _column(given), name=given.name)


def _column(given: Any) -> object:
    data, nulls = np.asarray(given), None
    if isinstance(given, tables.MaskedColumn):
        masked: Any = np.ma.MaskedArray(data, np.ma.getmaskarray(given))
        data, nulls = (masked, None) if data.dtype.names else (masked.filled(np.zeros((), data.dtype)), masked.mask)
    unit = None if given.unit is None else _unit(given.unit)
    if unit is None and nulls is None and not given.meta and not given.description:
        return data
    return column(len(given), data, nulls, unit=unit, description=given.description or None, attrs=dict(given.meta))


@converter(units.Quantity)
def _quantity(given: Any) -> object:
    if isinstance(given, Masked):
        return _masked(given)
    return quantity(np.asarray(given), _unit(given.unit))


@converter(Masked)
def _masked(given: Any) -> object:
    masked = np.ma.MaskedArray(np.asarray(given.unmasked), given.mask)
    return quantity(masked, _unit(given.unit)) if isinstance(given, units.Quantity) else masked


@converter(units.UnitBase)
@converter(units.FunctionUnitBase)
def _unit(unit: Any) -> str:
    if not isinstance(unit, units.UnitBase):
        return str(unit.to_string())
    return unit_text({base.name: power for base, power in zip(unit.bases, unit.powers, strict=True)}, unit.scale)


@converter(import_module("astropy.time").Time)
def _time(time: Any) -> object:
    """Return texts, since a tolerance that is relative to a Julian day would be most of a millisecond."""
    texts = time.replicate(format="isot")
    texts.precision, texts.out_subfmt = 9, "date_hms"
    location = None if time.location is None else list(time.location.geocentric)
    return wrapped("datetime", time.shape, texts.value, scale=time.scale, location=location)


@converter(import_module("astropy.io.fits").Header)
def _header(header: Any) -> object:
    """A keyword such as HISTORY may come several times."""
    values: dict[str, list[object]] = {}
    for keyword, value in header.items():
        values.setdefault(keyword, []).append(value)
    return {keyword: found[0] if len(found) == 1 else found for keyword, found in values.items()}


@converter(import_module("astropy.wcs").WCS)
def _wcs(wcs: Any) -> object:
    return wcs.to_header(relax=True)


@converter(import_module("astropy.nddata").NDUncertainty)
def _uncertainty(given: Any) -> object:
    return {"type": given.uncertainty_type, "unit": given.unit, "values": given.array}
