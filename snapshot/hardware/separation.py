"""What `separate_by` adds to a hardware id."""

import platform
import re
import warnings
from collections.abc import Iterable
from functools import cache
from importlib import metadata

from snapshot.errors import OptionError

_MOST_SEPARATIONS = 8


def parse_separation(given: object) -> tuple[str, ...]:
    names = given if isinstance(given, list) else [None]
    if not all(isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9][\w.-]{0,39}", name, re.ASCII) for name in names):
        raise OptionError(f'separate_by must list "os" or names of distributions, like ["os", "torch"], not {given!r}')
    if len(names) > _MOST_SEPARATIONS:
        raise OptionError(f"separate_by takes at most {_MOST_SEPARATIONS} names, since they all go into a file's name")
    return tuple(dict.fromkeys(re.sub(r"[-_.]+", "_", str(name).lower()) for name in names))


def separation(names: Iterable[str]) -> str:
    """Return the end of this machine's ids, like +linux+torch2.13."""
    return "".join(f"+{_suffix(name)}" for name in names)


@cache
def _suffix(name: str) -> str:
    if name == "os":
        return re.sub(r"[^a-z0-9]", "_", platform.system().lower()) or "unknown"
    try:
        version = metadata.version(name)
    except metadata.PackageNotFoundError:
        _warn_of_absent(name)
        return f"no_{name}"
    found = re.match(r"v?(?:\d+!)?(\d{1,9})(?:\.(\d{1,9}))?", version)
    return f"{name}{found[1]}.{found[2] or 0}" if found else name


def _warn_of_absent(name: str) -> None:
    """A misspelt name looks like an absent distribution. That is no fault, so -W error must not make it one."""
    try:
        warnings.warn_explicit(
            f"separate_by names {name!r}, but no distribution of that name is installed, so goldens here are filed "
            f"under +no_{name}; if you meant one that is, spell it as `pip list` does",
            UserWarning,
            "[tool.snapshot]",
            0,
        )
    except UserWarning as warning:
        warnings.showwarning(warning, UserWarning, "[tool.snapshot]", 0)
