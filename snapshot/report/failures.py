"""Write the message of a failing test: what differs, by how much, against which golden, and what to run next."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from snapshot.report.alike import Likeness, alike
from snapshot.report.details import indented, new_labels_text
from snapshot.report.finding import Finding
from snapshot.report.leaves import leaf_line, range_text
from snapshot.report.tolerances import not_finite_text, ratio_text
from snapshot.store.model import Key
from snapshot.text import command_line, counted, visible
from snapshot.values.tree import Value

RENUMBERED = "  a subtest was skipped before it, so this number may be that of another check; give the checks names"

EXAMINED_ON_A_LINE = 128  # Examining a failure takes time, and a loop may make thousands that no screen shows.

_ROOM = 36  # In lines, without the few that end a failure.
_BRIEF_ROOM = 8  # How many of those may go to the messages that get only a line.


class Message(NamedTuple):
    """One problem of a test. It is plain data, since the test may change its value after the check."""

    lines: tuple[str, ...]
    likeness: Likeness  # Messages that are alike may share a line.
    name: str = ""  # The check's.
    summary: str = ""  # What follows the first line when there is no room for the others.
    has_more: bool = False  # Whether a higher verbosity would say more.

    def extended(self, lines: Iterable[str]) -> "Message":
        return self._replace(lines=(*self.lines, *lines))


class Heading(NamedTuple):
    """The check that a message is about."""

    line: str  # For example tests/test_model.py:12.
    key: Key
    hardware: str
    label: str  # The value's own dtype.
    verbosity: int = 0  # That of pytest.
    reference: str = ""  # What it was compared with, if that is not its own golden.

    def message(self, words: str, way: Hashable, details: Sequence[str] = ()) -> Message:
        check = visible(f"{self.line}: {self.key.name} [{self.key.dtype or self.label}]")
        return Message((f"{check} {words}", *indented(details)), Likeness(way), visible(self.key.name))


def failure_text(
    messages: Sequence[Message],
    node: str,
    why_not_recorded: str | None,
    moves: Sequence[tuple[str, str]] = (),
    verbosity: int = 0,
) -> str:
    """Fit a test's messages on one screen, unless the verbosity is raised, and end with the next command.

    `why_not_recorded` says why the test's values will not be pending, or is None if they will be.
    """
    is_whole = verbosity > 0 or sum(len(one.lines) for one in messages) <= _ROOM
    lines = [line for one in messages for line in one.lines] if is_whole else _shortened(messages)
    if not is_whole or any(one.has_more for one in messages):
        listing = "" if verbosity > 0 else "-v lists every check, leaf and step; "
        lines.append(f"for more: {listing}-vv shows each in full")
    for move, _ in Counter(moves).most_common(1):
        lines.append(f"a test that is gone has the same golden; if it was renamed: {move_command(*move)}")
    if why_not_recorded:
        return "\n".join([*lines, visible(f"nothing is recorded for this test: {why_not_recorded}")])
    return "\n".join([*lines, f"to accept: {command_line('snapshot', 'accept', '-k', node)}"])


def _shortened(messages: Sequence[Message]) -> list[str]:
    """Return the first message in full, then those that are unlike all before them, and a line for the others."""
    first, *rest = messages
    folds = len(rest) > _BRIEF_ROOM
    room = _ROOM - len(list(_brief_lines(rest, folds)))
    lines = list(first.lines)
    if len(lines) > room:
        lines[room - 1 :] = [f"  and {len(lines) - room + 1:,} more lines"]
    leading, untold = {group[0] for group in alike(range(len(messages)), lambda at: messages[at].likeness)}, []
    for at, one in enumerate(rest, 1):
        if at in leading and len(lines) + len(one.lines) <= room:
            lines += one.lines
        else:
            untold.append(one)
    return [*lines, *_brief_lines(untold, folds)]


def _brief_lines(messages: Sequence[Message], folds: bool) -> Iterator[str]:
    groups = alike(messages, lambda one: one.likeness) if folds else [[one] for one in messages]
    room = _BRIEF_ROOM - (len(groups) > _BRIEF_ROOM)
    for first, *others in groups[:room]:
        line = first.lines[0] + (f": {first.summary}" if first.summary else "")
        if others:
            line += f"; and {len(others):,} more like it" + (f", up to {others[-1].name}" if others[-1].name else "")
        if span := range_text(one.likeness.diagnosis for one in (first, *others)):
            line += f", {span}"
        yield line
    if left := sum(map(len, groups[room:])):
        yield f"and {counted(left, 'more check')}"


def differs(
    heading: Heading,
    owner: str,
    finding: Finding,
    inputs: Mapping[str, Value] | None = None,
    notes: Iterable[str] = (),
    *,
    in_detail: bool = True,
) -> Message:
    """Say how a value differs from the golden of `owner`. The details read it again, so an update goes without."""
    how = f"first differs at {finding.steps.origin}," if finding.steps else "differs from its golden"
    words = f"{how} on {heading.hardware}" + ("" if owner == heading.hardware else f" (borrowed from {owner})")
    if heading.reference:
        how = f"{how} against" if finding.steps else "differs from"
        where = f"on {heading.hardware}" + ("" if owner == heading.hardware else f" (recorded on {owner})")
        words = visible(f"{how} {heading.reference}, {where}")
    if not in_detail:
        return heading.message(words, owner)
    lines = finding.lines(inputs, heading.verbosity)
    if new_labels_text(finding.failures):
        lines.append("if an earlier release recorded the golden, `snapshot update` records what is new")
    has_more = heading.verbosity < 2 and len(finding.failures) > 1
    message = heading.message(words, None, [*lines, *notes])
    likeness = finding.likeness._replace(way=(heading.line, finding.likeness.way))
    return message._replace(likeness=likeness, summary=finding.headline, has_more=has_more)


def unexamined(heading: Heading, finding: Finding) -> Message:
    """Give only a rough size, by which a NaN, another shape or a far larger change still stands apart."""
    ratio, worst = max(((one.rough_size[0], one) for one in finding.failures), key=lambda sized: sized[0])
    has_nan = worst.is_array and ratio == math.inf and bool(worst.measured.not_finite)
    size = not_finite_text(worst.measured) if has_nan else ratio_text(ratio) if worst.is_array else leaf_line(worst)
    words = f"differs too: {size} (only the first {EXAMINED_ON_A_LINE} failures of a line are examined)"
    way = "unexamined", heading.line, worst.is_array, has_nan
    return heading.message(words, way)._replace(likeness=Likeness(way, size=ratio), has_more=True)


def missing(heading: Heading, elsewhere: Sequence[str]) -> Message:
    lines = [f"it has one on {', '.join(elsewhere)}, which this hardware does not borrow from"] if elsewhere else []
    return heading.message(f"is missing: it has no golden on {heading.hardware}", "missing", lines)


def broken_off(heading: Heading, trace: Finding) -> Message:
    assert trace.steps
    words = f"first differs at {trace.steps.origin}, before an error ended it"
    return heading.message(words, "broken off", list(trace.steps.first_lines({})))


def not_repeatable(heading: Heading, trace: Finding | None) -> Message:
    """Without `trace`, the other run gave the golden."""
    steps = trace.steps if trace else None
    how = f"first differs at {steps.origin}" if steps else "gave the golden"
    advice = (
        "fn must start from the same state each time: build or reset the model, the optimizer and the inputs inside "
        "it, and seed any generator of your own there"
    )
    lines = [next(steps.first_lines({})), advice] if steps else [advice]
    return heading.message(f"is not repeatable: another run with the same seed {how}", "not repeatable", lines)


def disagreement(heading: Heading, first_line: str, finding: Finding | None) -> Message:
    """`finding` compares the value with the first of its name. It is None if there is nothing to show."""
    words = f"does not match the first value of that name ({visible(first_line)})"
    lines = ["values that share a name share one golden; mend the one that is wrong, or give each its own name"]
    if finding:
        words += ", shown as the golden"
        lines[:0] = [finding.headline] if finding.steps else finding.lines(verbosity=heading.verbosity)
    return heading.message(words, "disagrees", lines)


def not_reproduced(heading: Heading, finding: Finding) -> Message:
    words = "is not reproducible: a second call with the same seed gave another result"
    advice = "seed every generator that it draws from with the seed that it is given"
    return heading.message(words, "not reproduced", [*finding.lines(verbosity=heading.verbosity), advice])


def no_device(heading: Heading, accelerator: str) -> Message:
    words = f"is not recorded under the CPU: {accelerator} is in use, and this value does not say where it was computed"
    advice = (
        f'set device="{accelerator}" (or "cpu") in the call or the golden marker, in SNAPSHOT_DEVICE, '
        "or in [tool.snapshot]"
    )
    return heading.message(words, "no device", [advice])


def unusable(heading: Heading, error: Exception) -> Message:
    return heading.message(f"cannot be checked: {visible(str(error))}", str(error))


def unfinished(heading: Heading) -> Message:
    return heading.message("was not checked to its end: an error was raised on the way", "unfinished")


def never_compared(line: str) -> Message:
    advice = "use snapshot.check(value, ...)"
    return refused(f"{visible(line)}: this snapshot(...) was never compared with a value; {advice}")


def refused(text: str) -> Message:
    return Message((text,), Likeness(text))


def large_and_used_twice(name: str) -> str:
    return f"{name} is large and used twice, so only `snapshot update` records it"


def known(source: str, reason: str) -> str:
    return visible(f"known divergence ({source}): {reason}")


def known_but_missing(source: str) -> str:
    return f"  a known divergence ({source}) is never recorded; record it on other hardware, or remove that entry"


def move_command(old: str, new: str) -> str:
    return command_line("snapshot", "move", old, new)
