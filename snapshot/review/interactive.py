"""Carry out `snapshot review`: ask about each pending value in a terminal."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from snapshot.accept.artifacts import values_in
from snapshot.accept.command import is_nothing_pending, say_acceptance
from snapshot.accept.settle import Choices, settle
from snapshot.errors import OptionError
from snapshot.output import progress, say, warn
from snapshot.project import Project
from snapshot.review.change import Change, rank
from snapshot.review.formats.text import change_lines
from snapshot.review.keyboard import key_presses
from snapshot.review.sources.pending import pending_changes
from snapshot.selection import Selection
from snapshot.store.model import Key, Place
from snapshot.store.pending import Pending, read_pending
from snapshot.text import counted

_CHOICES = {"a": "accept", "r": "reject", "s": "skip", "q": "quit"}
# Identifies a value by place, key and digest. A decision applies to the value that was shown, even if a later run has
# written it again.
_Shown = tuple[Place, Key, str]


def review(project: Project, selection: Selection, *, force: bool, artifacts: Sequence[Path] = ()) -> int:
    """Ask about each selected value of `artifacts`, or else of the pending folder. Return the exit code."""
    if not artifacts and is_nothing_pending(project):
        return 0
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise OptionError(
            "review needs a terminal; else use `snapshot diff --pending`, `snapshot accept` and `snapshot reject`"
        )
    with ExitStack() as stack:
        given = values_in(artifacts, stack) if artifacts else []
        values = {_shown(value): value for value in selection.among(given or read_pending(project.config.pending))}
        changes = []
        with progress(len(values)) as step:
            for _, change in pending_changes(project, values.values()):
                step(f"comparing {change.place.file}")
                changes.append(change)
        decisions: dict[_Shown, str] = {}
        interrupted = False
        try:
            _ask(sorted(changes, key=rank), decisions)
        except (KeyboardInterrupt, EOFError, OSError):  # An OSError means that the terminal has gone.
            interrupted = True
        return max(_apply(project, decisions, force, given), int(interrupted))


def _apply(project: Project, decisions: dict[_Shown, str], force: bool, given: list[Pending]) -> int:
    """Apply all decisions before printing anything, so that none is lost if the terminal has closed.

    `given` holds the values of artifacts, which are never changed.
    """

    def choose() -> Choices:
        # Any unreadable file appeared after the review began, so no decision is about it.
        waiting = given or read_pending(project.config.pending, skip_unreadable=True)
        accepted, rejected = (
            [value for value in waiting if decisions.get(_shown(value)) == choice] for choice in ("accept", "reject")
        )
        return Choices(accepted, rejected, () if given else waiting)

    result, choices = settle(project, choose, force=force)
    rejected, waiting = choices.rejected, given or choices.waiting
    say("")
    code = say_acceptance(result)
    left = len(waiting) - len(result.settled) - len(rejected)
    say(f"rejected {counted(len(rejected), 'value')}; {left:,} {'undecided' if given else 'still pending'}")
    present = set(map(_shown, waiting))
    if gone := sum(choice == "accept" and shown not in present for shown, choice in decisions.items()):
        warn(f"not accepted: {counted(gone, 'value')} that a later run replaced or cleared; review again")
    return max(code, min(gone, 1))


def _ask(changes: Sequence[Change], decisions: dict[_Shown, str]) -> None:
    """Ask about each change and fill in `decisions`. No lock or file is held meanwhile, so tests can run."""
    prompt = ", ".join(f"[{click.style(key, bold=True)}]{word[1:]}" for key, word in _CHOICES.items())
    with key_presses() as keys:
        for number, change in enumerate(changes, 1):
            head, *lines = change_lines(change)
            click.secho(f"\n{number:,} of {len(changes):,}: {head}", bold=True, fg="red" if change.flags else None)
            click.echo("\n".join([*lines, f"{prompt}? "]), nl=False)
            choice = next((_CHOICES[key.lower()] for key in keys if key.lower() in _CHOICES), "quit")
            if choice in ("accept", "reject"):
                decisions[change.place, change.key, change.digest] = choice
            click.echo(choice)
            if choice == "quit":
                return


def _shown(value: Pending) -> _Shown:
    return value.place, value.golden.key, value.golden.value.digest
