"""The message of a failing test: what differs, by how much, against which golden, and what to run next."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from snapshot.compare.verdict import Verdict
from snapshot.hardware.provenance import Provenance, differences
from snapshot.report.differences import differences_lines, error_lines
from snapshot.store.model import Golden, Key
from snapshot.text import visible
from snapshot.values.tree import Value

RENUMBERED = "  a subtest was skipped before it, so this number may be that of another check; give the checks names"

_CHECKS_IN_FULL = 30


class Subject(NamedTuple):
    """The check that a message is about."""

    line: str  # like tests/test_model.py:12
    key: Key
    hardware: str
    label: str  # the value's own dtype

    def __str__(self) -> str:
        return visible(f"{self.line}: {self.key.name} [{self.key.dtype or self.label}]")


def missing(subject: Subject, elsewhere: Sequence[str]) -> list[str]:
    lines = [f"{subject} is missing: it has no golden on {subject.hardware}"]
    if elsewhere:
        lines.append(f"  it has one on {', '.join(elsewhere)}, which this hardware does not borrow from")
    return lines


def differs(subject: Subject, owner: str) -> str:
    borrowed = "" if owner == subject.hardware else f" (borrowed from {owner})"
    return f"{subject} differs from its golden on {subject.hardware}{borrowed}"


def details(golden: Golden, actual: Value, verdict: Verdict, now: Provenance, inputs: Mapping[str, Value]) -> list[str]:
    lines = [*differences_lines(verdict.failures, inputs), *error_lines(golden.value, actual)]
    return _indented([*lines, *provenance_lines(golden.provenance, now)])


def provenance_lines(recorded: Provenance, now: Provenance) -> Iterator[str]:
    for name, was, is_now in differences(recorded, now):
        if was is None:
            yield visible(f"recorded without {name}, now {is_now}")
        else:
            yield visible(f"recorded with {name} {was}, now {is_now or 'without'}")


def disagreement(subject: Subject, first_line: str, verdict: Verdict | None) -> list[str]:
    head = f"{subject} does not match the first value of that name ({visible(first_line)})"
    advice = "values that share a name share one golden; mend the one that is wrong, or give each its own name"
    if verdict is None:
        return [head, *_indented([advice])]
    return [f"{head}, shown as the golden", *_indented([*differences_lines(verdict.failures), advice])]


def not_reproduced(subject: Subject, verdict: Verdict) -> list[str]:
    head = f"{subject} is not reproducible: a second call with the same seed gave another result"
    advice = "seed every generator that it draws from with the seed that it is given"
    return [head, *_indented([*differences_lines(verdict.failures), advice])]


def no_device(subject: Subject, accelerator: str) -> list[str]:
    return [
        f"{subject} is not recorded under the CPU: {accelerator} is in use, and this value does not say where "
        "it was computed",
        f'  set device="{accelerator}" (or "cpu") in the call or the golden marker, in SNAPSHOT_DEVICE, '
        "or in [tool.snapshot]",
    ]


def never_compared(line: str) -> list[str]:
    return [f"{visible(line)}: this snapshot(...) was never compared with a value; use snapshot.check(value, ...)"]


def known(source: str, reason: str) -> str:
    return visible(f"known divergence ({source}): {reason}")


def known_but_missing(source: str) -> str:
    return f"  a known divergence ({source}) is never recorded; record it on other hardware, or remove that entry"


def unusable(subject: Subject, error: Exception) -> list[str]:
    return [f"{subject} cannot be checked: {visible(str(error))}"]


def unfinished(subject: Subject) -> list[str]:
    return [f"{subject} was not checked to its end: an error was raised on the way"]


def move_command(old: str, new: str) -> str:
    return f"snapshot move {shlex.quote(visible(old))} {shlex.quote(visible(new))}"


def message(
    problems: Sequence[Sequence[str]], node: str, obstacle: str | None, moves: Sequence[tuple[str, str]] = ()
) -> str:
    """`obstacle` is why the test's values will not be pending, if they will not."""
    lines = [line for problem in problems[:_CHECKS_IN_FULL] for line in problem]
    lines += [problem[0] for problem in problems[_CHECKS_IN_FULL:]]
    lines += [
        f"a test that is gone has the same golden; if it was renamed: {move_command(*move)}"
        for move, _ in Counter(moves).most_common(1)
    ]
    if obstacle:
        return "\n".join([*lines, visible(f"nothing is recorded for this test: {obstacle}")])
    return "\n".join([*lines, f"to accept: snapshot accept -k {shlex.quote(visible(node))}"])


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]
