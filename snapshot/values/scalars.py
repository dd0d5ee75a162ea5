"""The standard library's types that are stored as a text, such as dates. Each has a kind of its own."""

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache, partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo


class Scalar(NamedTuple):
    kind: str
    text: Callable[[Any], str]
    parse: Callable[[str], object]  # It returns the text itself if Python's type cannot hold what that says.


@lru_cache(256)
def scalar_of(cls: type) -> Scalar | None:
    return next((_SCALARS[base] for base in cls.__mro__ if base in _SCALARS), None)


def parse_scalar(kind: str, text: str) -> object:
    return next(scalar for scalar in _SCALARS.values() if scalar.kind == kind).parse(text)


def zone_name(zone: tzinfo) -> str:
    """Name a time zone, like Europe/Paris or UTC+01:00, whichever library made it."""
    if (offset := zone.utcoffset(None)) is not None:
        return str(timezone(offset))
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None) or getattr(zone, "_filename", None):
        return str(name).rpartition("zoneinfo/")[2]
    raise ValueError("its time zone has no name; use a zoneinfo.ZoneInfo or a fixed offset")


def _moment_text(moment: datetime | time) -> str:
    is_named = moment.tzinfo is not None and moment.tzinfo.utcoffset(None) is None
    return moment.isoformat() + (f"[{zone_name(moment.tzinfo)}]" if moment.tzinfo and is_named else "")


def _duration_text(duration: timedelta) -> str:
    nanoseconds = duration.microseconds * 1000 + getattr(duration, "nanoseconds", 0)
    whole = timedelta(duration.days, duration.seconds)
    return f"{whole}.{nanoseconds:09}".rstrip("0").removesuffix(".")


def _parse_moment(cls: type[datetime] | type[time], text: str) -> object:
    stamp, _, zone = text.removesuffix("]").partition("[")
    if re.search(r"\.\d{7}", stamp):  # Python's types end at microseconds.
        return text
    moment = cls.fromisoformat(stamp)
    if zone and isinstance(moment, datetime):
        return moment.astimezone(ZoneInfo(zone))
    return moment.replace(tzinfo=ZoneInfo(zone)) if zone else moment


def _parse_duration(text: str) -> object:
    days, _, clock = text.rpartition(", ")
    hours, minutes, seconds = clock.split(":")
    if len(seconds) > len("00.000000"):
        return text
    return timedelta(int(days.partition(" ")[0] or 0), float(seconds), hours=int(hours), minutes=int(minutes))


_SCALARS: dict[type, Scalar] = {
    datetime: Scalar("datetime", _moment_text, partial(_parse_moment, datetime)),
    date: Scalar("date", date.isoformat, date.fromisoformat),
    time: Scalar("time", _moment_text, partial(_parse_moment, time)),
    timedelta: Scalar("duration", _duration_text, _parse_duration),
    Decimal: Scalar("decimal", Decimal.__str__, Decimal),
    Fraction: Scalar("fraction", Fraction.__str__, Fraction),
    UUID: Scalar("uuid", UUID.__str__, UUID),
    PurePath: Scalar("path", PurePath.as_posix, Path),
}
