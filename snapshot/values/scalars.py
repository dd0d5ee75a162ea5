"""The standard library's types that are stored as a text, such as dates. Each has a kind of its own."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID


class Scalar(NamedTuple):
    kind: str
    text: Callable[[Any], str]


def zone_name(zone: tzinfo) -> str:
    """Name a time zone, like Europe/Paris or UTC+01:00, whichever library made it."""
    if (offset := zone.utcoffset(None)) is not None:
        return str(timezone(offset))
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None) or getattr(zone, "_filename", None):
        return str(name).rpartition("zoneinfo/")[2]
    raise ValueError("its time zone has no name; use a zoneinfo.ZoneInfo or a fixed offset")


def _moment(moment: datetime | time) -> str:
    is_named = moment.tzinfo is not None and moment.tzinfo.utcoffset(None) is None
    return moment.isoformat() + (f"[{zone_name(moment.tzinfo)}]" if moment.tzinfo and is_named else "")


def _duration(duration: timedelta) -> str:
    nanoseconds = duration.microseconds * 1000 + getattr(duration, "nanoseconds", 0)
    whole = timedelta(duration.days, duration.seconds)
    return f"{whole}.{nanoseconds:09}".rstrip("0").removesuffix(".")


_SCALARS: dict[type, Scalar] = {
    datetime: Scalar("datetime", _moment),
    date: Scalar("date", date.isoformat),
    time: Scalar("time", _moment),
    timedelta: Scalar("duration", _duration),
    Decimal: Scalar("decimal", Decimal.__str__),
    Fraction: Scalar("fraction", Fraction.__str__),
    UUID: Scalar("uuid", UUID.__str__),
    PurePath: Scalar("path", PurePath.as_posix),
}


@lru_cache(256)
def scalar_of(cls: type) -> Scalar | None:
    return next((_SCALARS[base] for base in cls.__mro__ if base in _SCALARS), None)
