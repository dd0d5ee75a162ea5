"""Fit the problems of one test on one screen."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

from snapshot.text import counted

_ROOM = 36  # In lines, without the few that end a message.
_BRIEF_ROOM = 8  # How many of those may go to the problems that get only a line.


class Account(list[str]):
    """The lines of one problem, and what is needed to tell it in one line when there is no room for them."""

    def __init__(
        self, lines: Iterable[str], verbosity: int = 0, name: str = "", gist: str = "", likeness: Hashable = None
    ) -> None:
        super().__init__(lines)
        self.verbosity = verbosity  # That of pytest. Above 0, no problem is shortened.
        self.name = name  # The check's.
        self.gist = gist  # What a line adds to the heading.
        self.likeness = likeness or self[0]  # Problems that share this may share a line.
        self.has_more = False  # Whether a higher verbosity would say more.


def fitted_lines(problems: Sequence[Sequence[str]]) -> list[str]:
    """Return the first problems in full, and the others in a line each or folded."""
    accounts = [one if isinstance(one, Account) else Account(one) for one in problems]
    verbosity = max((one.verbosity for one in accounts), default=0)
    whole = [line for one in accounts for line in one]
    lines = whole if verbosity > 0 or len(whole) <= _ROOM else _shortened(accounts)
    if lines is not whole or any(one.has_more for one in accounts):
        listing = "" if verbosity > 0 else "-v lists every check, leaf and step; "
        lines.append(f"for more: {listing}-vv shows each in full")
    return lines


def _shortened(accounts: Sequence[Account]) -> list[str]:
    first, *rest = accounts
    folds = len(rest) > _BRIEF_ROOM
    room = _ROOM - len(list(_brief_lines(rest, folds)))
    lines = [*first[: room - 1], f"  and {len(first) - room + 1:,} more lines"] if len(first) > room else [*first]
    told, untold = {first.likeness}, []
    for one in rest:  # The room goes to what is unlike all that was told before.
        if one.likeness not in told and len(lines) + len(one) <= room:
            lines += one
            told.add(one.likeness)
        else:
            untold.append(one)
    return [*lines, *_brief_lines(untold, folds)]


def _brief_lines(accounts: Sequence[Account], folds: bool) -> Iterator[str]:
    groups = [[one] for one in accounts]
    if folds:
        alike: dict[Hashable, list[Account]] = {}
        for one in accounts:
            alike.setdefault(one.likeness, []).append(one)
        groups = list(alike.values())
    room = _BRIEF_ROOM - (len(groups) > _BRIEF_ROOM)
    for first, *others in groups[:room]:
        yield first[0] + (f": {first.gist}" if first.gist else "") + _others_text(others)
    if left := sum(map(len, groups[room:])):
        yield f"and {counted(left, 'more check')}"


def _others_text(others: Sequence[Account]) -> str:
    if not others:
        return ""
    return f"; and {len(others):,} more like it" + (f", up to {others[-1].name}" if others[-1].name else "")
