import sys
from collections.abc import Sequence
from contextlib import suppress

import click

from snapshot.cli.accept import report
from snapshot.cli.keys import key_presses
from snapshot.cli.root import find_config
from snapshot.cli.selection import Selection, selection_options
from snapshot.errors import OptionError, StoreError
from snapshot.project import Project
from snapshot.report.diff.change import Change, rank
from snapshot.report.diff.pending import pending_changes
from snapshot.report.diff.text import change_lines
from snapshot.store.files import locked
from snapshot.store.model import Key, Place
from snapshot.store.pending import Pending, drop, pending_files, read_pending, read_pending_file
from snapshot.text import counted

_CHOICES = {"a": "accept", "r": "reject", "s": "skip", "q": "quit"}
# A decision is about the value that was shown, whichever run has left it by the time that it is applied.
_Shown = tuple[Place, Key, str]


@click.command("review")
@selection_options
@click.option("--force", is_flag=True, help="Accept a value even if its golden has changed since it was recorded.")
def command(keywords: tuple[str, ...], hardware: tuple[str, ...], force: bool) -> None:
    """Step through pending values in the terminal, suspicious and large changes first.

    Press a to accept, r to reject, s to leave it pending, q to quit. Your decisions are applied at the end, also
    after q or Ctrl-C.

    \b
    Example:
      snapshot review -k logits --hardware 'cuda-*'
    """
    project = Project(find_config())
    if not pending_files(project.config.pending):
        click.echo("nothing is pending")
        return
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise OptionError(
            "review needs a terminal; else use `snapshot diff --pending`, `snapshot accept` and `snapshot reject`"
        )
    values = {
        _shown(value): value for value in Selection(keywords, hardware).among(read_pending(project.config.pending))
    }
    with click.progressbar(pending_changes(project, values.values()), len(values), "comparing") as compared:
        changes = sorted((change for _, change in compared), key=rank)
    decisions: dict[_Shown, str] = {}
    interrupted = False
    try:
        _ask(changes, decisions)
    except (KeyboardInterrupt, EOFError, OSError):  # the last: the terminal has gone
        interrupted = True
    raise SystemExit(max(_apply(project, decisions, force), int(interrupted)))


def _ask(changes: Sequence[Change], decisions: dict[_Shown, str]) -> None:
    """No lock is held and no file is open meanwhile, so tests can run."""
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


def _apply(project: Project, decisions: dict[_Shown, str], force: bool) -> int:
    """All at once, so that each store is written once, and before anything is printed."""
    with locked(project.config.pending):
        values: list[Pending] = []
        for path in pending_files(project.config.pending):
            with suppress(StoreError):  # it came after the review began, and must not cost its decisions
                values += read_pending_file(path)
        rejected = [value for value in values if decisions.get(_shown(value)) == "reject"]
        result = project.accept([value for value in values if decisions.get(_shown(value)) == "accept"], force=force)
        drop(result.settled + rejected, values)
    click.echo()
    code = report(result)
    left = len(values) - len(result.settled) - len(rejected)
    click.echo(f"rejected {counted(len(rejected), 'value')}; {left:,} still pending")
    present = set(map(_shown, values))
    if gone := sum(choice == "accept" and shown not in present for shown, choice in decisions.items()):
        click.echo(
            f"not accepted: {counted(gone, 'value')} that a later run replaced or cleared; review again", err=True
        )
    return max(code, min(gone, 1))


def _shown(value: Pending) -> _Shown:
    return value.place, value.golden.key, value.golden.value.digest
