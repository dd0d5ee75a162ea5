"""Convert astropy's tables, quantities, masked arrays and times, and what its images carry."""

import sys
from importlib import import_module
from typing import Any

import numpy as np

from snapshot.values.converters import converts
from snapshot.values.kinds import column, defined_unit, quantity, table, unit_text, wrapped

tables = import_module("astropy.table")
units = import_module("astropy.units")
Masked = import_module("astropy.utils.masked").Masked

# These attributes of a quantity are stored under other names, or have had their effect on its numbers.
_KEPT = ("_unit", "_mask", "info", "_wrap_angle", "_ellipsoid")


@converts(tables.Table)
def _table(given: Any) -> object:
    columns = [(name, _column(one) if isinstance(one, tables.Column) else one) for name, one in given.columns.items()]
    return table(len(given), columns, attrs=dict(given.meta))


@converts(tables.Row)
def _row(row: Any) -> object:
    return row.table[[row.index]]


@converts(tables.Column)
def _series(given: Any) -> object:
    return wrapped("series", given.shape, _column(given), name=given.name)


def _column(given: Any) -> object:
    data, nulls = np.asarray(given), None
    if isinstance(given, tables.MaskedColumn):
        masked: Any = np.ma.MaskedArray(data, np.ma.getmaskarray(given))
        data, nulls = (masked, None) if data.dtype.names else (masked.filled(np.zeros((), data.dtype)), masked.mask)
    if given.unit is None and nulls is None and not _info(given):
        return data
    unit = {} if given.unit is None else {"unit": _spelled(given.unit), "definitions": _definitions(given.unit)}
    return column(len(given), data, nulls, **unit, **_info(given))


def _info(given: Any) -> dict[str, Any]:
    """Return the description and the metadata that a column has, also if it is a quantity or a time."""
    found = {"description": given.info.description, "attrs": dict(given.info.meta or {})}
    return {name: label for name, label in found.items() if label}


@converts(units.Quantity)
def _quantity(given: Any) -> object:
    if isinstance(given, Masked):
        return _masked(given)
    return _with_unit(np.asarray(given), given)


def _with_unit(data: Any, given: Any) -> object:
    """A subclass may hold more, as a spectral coordinate holds its rest frequency."""
    own = {name.lstrip("_"): one for name, one in vars(given).items() if name not in _KEPT and one is not None}
    return quantity(data, _spelled(given.unit), definitions=_definitions(given.unit), **_info(given), metadata=own)


@converts("astropy.constants.Constant")
def _constant(constant: Any) -> object:
    return units.Quantity(constant)


@converts(Masked)
def _masked(given: Any) -> object:
    masked = np.ma.MaskedArray(np.asarray(given.unmasked), given.mask)
    if isinstance(given, units.Quantity):
        return _with_unit(masked, given)
    return wrapped("labelled", masked.shape, masked, **labels) if (labels := _info(given)) else masked


@converts(units.UnitBase, units.FunctionUnitBase)
def _unit(unit: Any) -> object:
    return defined_unit(_spelled(unit), _definitions(unit))


def _definitions(unit: Any) -> dict[str, object]:
    """Return the size of each named unit that is not astropy's own."""
    sizes = {one.name: _spelled(one.decompose()) for one in getattr(unit, "bases", ()) if not _is_standard(one)}
    return {name: size for name, size in sizes.items() if size != name}


def _is_standard(unit: Any) -> bool:
    if getattr(units, unit.name, None) is unit:
        return True
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("astropy.units")]
    return any(isinstance(known := vars(one).get(unit.name), units.UnitBase) and known == unit for one in modules)


def _spelled(unit: Any) -> str:
    if not isinstance(unit, units.UnitBase):
        return str(unit.to_string())
    return unit_text({base.name: power for base, power in zip(unit.bases, unit.powers, strict=True)}, unit.scale)


@converts("astropy.time.Time")
def _time(time: Any) -> object:
    """Return texts, since a tolerance that is relative to a Julian day would be most of a millisecond."""
    texts = time.replicate(format="isot")
    texts.precision, texts.out_subfmt = 9, "date_hms"
    location = None if time.location is None else list(time.location.geocentric)
    return wrapped("datetime", time.shape, texts.value, scale=time.scale, location=location, **_info(time))


@converts("astropy.io.fits.Header")
def _header(header: Any) -> dict[str, object]:
    """A keyword such as HISTORY may come several times."""
    values: dict[str, list[object]] = {}
    for keyword, value in header.items():
        values.setdefault(keyword, []).append(value)
    return {keyword: found[0] if len(found) == 1 else found for keyword, found in values.items()}


@converts("astropy.io.fits.FITS_rec")
def _records(records: Any) -> object:
    """Return the data of a table in a FITS file. Its columns hold their units, and the integer that means a null."""
    rows = len(records)
    columns = [
        (one.name, column(rows, np.asarray(records[one.name]), unit=one.unit, null=one.null)) for one in records.columns
    ]
    return table(rows, columns)


@converts("astropy.wcs.WCS")
def _wcs(wcs: Any) -> object:
    """The header only names the lookup tables, which a file keeps in units of their own."""
    if any("-TAB" in kind for kind in wcs.wcs.ctype):
        raise ValueError("astropy does not give the whole table of a -TAB axis; check coordinates that it computes")
    distortions = {
        name: {"values": one.data, "crpix": one.crpix, "crval": one.crval, "cdelt": one.cdelt}
        for name in ("cpdis1", "cpdis2", "det2im1", "det2im2")
        if (one := getattr(wcs, name)) is not None
    }
    return {**_header(wcs.to_header(relax=True)), **distortions}


@converts("astropy.nddata.NDData")
def _data(given: Any) -> object:
    data, mask = np.asarray(given.data), given.mask
    if np.shape(mask) == data.shape and mask is not None:
        data, mask = np.ma.MaskedArray(data, mask), None
    labels = {name: getattr(given, name, None) for name in ("meta", "wcs", "uncertainty", "psf", "flags")}
    unit = None if given.unit is None else str(given.unit)
    return wrapped("labelled" if unit is None else "quantity", data.shape, data, unit=unit, mask=mask, **labels)


@converts("astropy.nddata.NDUncertainty")
def _uncertainty(given: Any) -> object:
    return {"type": given.uncertainty_type, "unit": given.unit, "values": given.array}
