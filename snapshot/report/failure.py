"""Write the message of a failing test: what differs, by how much, against which golden, and what to run next."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from snapshot.compare.differences import ArrayDifference
from snapshot.compare.explain import Explained
from snapshot.compare.spread import likeness, origin_of
from snapshot.report.accounts import Account, fitted_lines
from snapshot.report.differences import differences_lines, error_lines, path_text
from snapshot.report.leaves import leaf_line
from snapshot.report.new_labels import new_labels_lines
from snapshot.report.places import index_text
from snapshot.report.spread import spread_of
from snapshot.report.traces import TraceWords
from snapshot.store.model import Key
from snapshot.text import command_line, quoted, visible
from snapshot.values.tree import Value

RENUMBERED = "  a subtest was skipped before it, so this number may be that of another check; give the checks names"


class Heading(NamedTuple):
    """The check that a message is about."""

    line: str  # For example tests/test_model.py:12.
    key: Key
    hardware: str
    label: str  # The value's own dtype.
    verbosity: int = 0

    def __str__(self) -> str:
        return visible(f"{self.line}: {self.key.name} [{self.key.dtype or self.label}]")

    def account(self, lines: Iterable[str], likeness: Hashable, gist: str = "") -> Account:
        return Account(lines, self.verbosity, visible(self.key.name), gist, likeness)


def missing(heading: Heading, elsewhere: Sequence[str]) -> list[str]:
    lines = [f"{heading} is missing: it has no golden on {heading.hardware}"]
    if elsewhere:
        lines.append(f"  it has one on {', '.join(elsewhere)}, which this hardware does not borrow from")
    return heading.account(lines, "missing")


def differs(heading: Heading, owner: str, trace: TraceWords | None = None) -> str:
    borrowed = "" if owner == heading.hardware else f" (borrowed from {owner})"
    how = f"first differs at {trace.origin()}," if trace else "differs from its golden"
    return f"{heading} {how} on {heading.hardware}{borrowed}"


def of_value(
    heading: Heading, owner: str, values: tuple[Value, Value], shown: Sequence[Explained], inputs: Mapping[str, Value]
) -> Account:
    """`values` are the golden and the actual, and `shown` is every difference, also those that pass."""
    failures = [one for one in shown if not one.difference.passed]
    origin, first = origin_of(values[0], shown), failures[0]
    lines = [*differences_lines(failures, inputs, heading.verbosity), *filter(None, spread_of(*values, shown))]
    lines += new_labels_lines(failures, with_advice=True)
    if origin is not first:
        lines.insert(0, f"{path_text(origin.difference.path)} is the first to move: {leaf_line(origin)}")
    head = differs(heading, owner) + _origin_text(origin)
    gist = leaf_line(first, first.difference.tolerance.source if isinstance(first.difference, ArrayDifference) else "")
    gist = gist if origin is first else f"{path_text(first.difference.path)}: {gist}"
    alike = heading.line, origin.difference.path, likeness(first)
    account = heading.account([head, *indented([*lines, *error_lines(*values)])], alike, gist)
    account.has_more = heading.verbosity < 2 and len(failures) > 1
    return account


def _origin_text(origin: Explained) -> str:
    places = [path_text(origin.difference.path)]
    if origin.departure and isinstance(origin.difference, ArrayDifference):
        places.append(index_text(origin.difference, origin.departure.position))
    return f", first at {', '.join(filter(None, places))}" if any(places) else ""


def of_trace(
    heading: Heading, owner: str, trace: TraceWords, inputs: Mapping[str, Value], *, has_untraced_parts: bool
) -> Account:
    lines = [*trace.first_lines(inputs), *trace.other_lines("wrong"), trace.matching_text()]
    lines += new_labels_lines(trace.shown, with_advice=True)
    if has_untraced_parts:
        layers = quoted(f"{trace.first.name}.*")
        lines.append(f"to look inside it: trace with layers={layers} on the old and the new code")
    alike = heading.line, trace.first.name, likeness(trace.shown[0])
    account = heading.account([differs(heading, owner, trace), *indented(lines)], alike, trace.gist())
    account.has_more = heading.verbosity < 2 and len(trace.shown) > 1
    return account


def broken_off(heading: Heading, trace: TraceWords) -> list[str]:
    head = f"{heading} first differs at {trace.origin()}, before an error ended it"
    return heading.account([head, *indented(trace.first_lines())], "broken off")


def not_repeatable(heading: Heading, trace: TraceWords | None) -> list[str]:
    how = f"first differs at {trace.origin()}" if trace else "gave the golden"
    advice = (
        "fn must start from the same state each time: build or reset the model, the optimizer and the inputs inside "
        "it, and seed any generator of your own there"
    )
    first = list(trace.first_lines())[:1] if trace else []
    head = f"{heading} is not repeatable: another run with the same seed {how}"
    return heading.account([head, *indented([*first, advice])], "not repeatable")


def disagreement(heading: Heading, first_line: str, shown: Sequence[Explained]) -> list[str]:
    head = f"{heading} does not match the first value of that name ({visible(first_line)})"
    advice = "values that share a name share one golden; mend the one that is wrong, or give each its own name"
    lines = [*differences_lines(shown, None, heading.verbosity), advice]
    return heading.account([f"{head}, shown as the golden" if shown else head, *indented(lines)], "disagrees")


def not_reproduced(heading: Heading, shown: Sequence[Explained]) -> list[str]:
    head = f"{heading} is not reproducible: a second call with the same seed gave another result"
    advice = "seed every generator that it draws from with the seed that it is given"
    lines = [*differences_lines(shown, None, heading.verbosity), advice]
    return heading.account([head, *indented(lines)], "not reproduced")


def no_device(heading: Heading, accelerator: str) -> list[str]:
    lines = [
        f"{heading} is not recorded under the CPU: {accelerator} is in use, and this value does not say where "
        "it was computed",
        f'  set device="{accelerator}" (or "cpu") in the call or the golden marker, in SNAPSHOT_DEVICE, '
        "or in [tool.snapshot]",
    ]
    return heading.account(lines, "no device")


def large_and_used_twice(name: str) -> str:
    return f"{name} is large and used twice, so only `snapshot update` records it"


def never_compared(line: str, verbosity: int) -> list[str]:
    lines = [f"{visible(line)}: this snapshot(...) was never compared with a value; use snapshot.check(value, ...)"]
    return Account(lines, verbosity)


def known(source: str, reason: str) -> str:
    return visible(f"known divergence ({source}): {reason}")


def known_but_missing(source: str) -> str:
    return f"  a known divergence ({source}) is never recorded; record it on other hardware, or remove that entry"


def unusable(heading: Heading, error: Exception) -> list[str]:
    return heading.account([f"{heading} cannot be checked: {visible(str(error))}"], str(error))


def unfinished(heading: Heading) -> list[str]:
    return heading.account([f"{heading} was not checked to its end: an error was raised on the way"], "unfinished")


def move_command(old: str, new: str) -> str:
    return command_line("snapshot", "move", old, new)


def message(
    problems: Sequence[Sequence[str]], node: str, why_not_recorded: str | None, moves: Sequence[tuple[str, str]] = ()
) -> str:
    """Join a test's problems into its failure message.

    `why_not_recorded` says why the test's values will not be pending, or is None if they will be.
    """
    lines = fitted_lines(problems)
    lines += [
        f"a test that is gone has the same golden; if it was renamed: {move_command(*move)}"
        for move, _ in Counter(moves).most_common(1)
    ]
    if why_not_recorded:
        return "\n".join([*lines, visible(f"nothing is recorded for this test: {why_not_recorded}")])
    return "\n".join([*lines, f"to accept: {command_line('snapshot', 'accept', '-k', node)}"])


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]
