"""Errors that a user can fix. They are shown as a message, without a traceback."""

import difflib
from collections.abc import Iterable


class SnapshotError(Exception):
    """Bad usage or unusable input. The message names the cause and the next step."""


class OptionError(SnapshotError, ValueError):
    """An unknown or impossible option, configuration key, dtype or device."""


class UnsupportedValueError(SnapshotError, TypeError):
    """A value that cannot be stored."""


class StoreError(SnapshotError):
    """A store or a pending file that cannot be read or written."""


class BadReference(StoreError):
    """What `against` names is missing or ambiguous, or has no steps that fit the run's."""


def unknown(what: str, given: object, known: Iterable[str]) -> OptionError:
    """Return the error for a name that is not among `known`. It suggests the closest known name."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(str(given).lower(), choices, n=1)
    advice = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(choices)}"
    return OptionError(f"unknown {what} {given!r}; {advice}")
