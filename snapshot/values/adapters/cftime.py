"""Convert cftime's dates, which xarray uses for the calendars of climate models."""

from importlib import import_module
from typing import Any

from snapshot.values.converters import converter
from snapshot.values.kinds import wrapped


@converter(import_module("cftime").datetime)
def _date(date: Any) -> object:
    year_zero = date.has_year_zero if date.year < 0 else None  # It decides which year a negative one is.
    return wrapped("datetime", (), f"{date.isoformat()}[u-ca={date.calendar}]", has_year_zero=year_zero)
