"""`snapshot review`: ask about each pending value in a terminal."""

import os
import re
import select
import signal
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import click

from snapshot.accept.artifacts import values_in
from snapshot.accept.settle import Choices, settle
from snapshot.commands.diff.sources import pending_findings
from snapshot.commands.options import find_config, selection_options
from snapshot.errors import OptionError
from snapshot.output import progress, say, warn
from snapshot.project.project import Project
from snapshot.project.selection import Selection
from snapshot.report.change import Change
from snapshot.report.formats import change_lines
from snapshot.store.model import Key, Place
from snapshot.store.pending import Pending, pending_files, read_pending
from snapshot.text import counted

# The escape sequences that arrow and function keys send. Their last letter must not count as a key.
_SEQUENCE = re.compile(rb"\x1b(\[[0-?]*[ -/]*[@-~]|O.|.)?", re.DOTALL)

if sys.platform == "win32":

    @contextmanager
    def _key_presses() -> Iterator[Iterator[str]]:
        yield iter(click.getchar, "")

else:
    import termios
    import tty

    _ENDING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}

    @contextmanager
    def _key_presses() -> Iterator[Iterator[str]]:
        """Yield the keys pressed until Ctrl-D or until the terminal closes. SIGHUP and SIGTERM act like Ctrl-C.

        click.getchar is not used because it switches the terminal's mode for each key, which drops keys typed ahead.
        """
        terminal = sys.stdin.fileno()
        settings = termios.tcgetattr(terminal)
        with _signal_numbers() as signals:
            tty.setcbreak(terminal, termios.TCSANOW)
            try:
                yield _read(terminal, signals)
            finally:
                with suppress(termios.error):
                    termios.tcsetattr(terminal, termios.TCSAFLUSH, settings)

    @contextmanager
    def _signal_numbers() -> Iterator[socket.socket]:
        """Yield a socket that receives the number of each ending signal, which then does nothing else.

        A handler that raises would not do. It cannot run while the main thread waits for a key, and a signal does not
        interrupt that wait if it comes just before, or goes to another thread.
        """
        receiver, sender = socket.socketpair()
        with receiver, sender:
            sender.setblocking(False)
            wakeup = signal.set_wakeup_fd(sender.fileno())
            handlers = {one: signal.signal(one, lambda *_: None) for one in _ENDING}
            try:
                yield receiver
            finally:
                # Ignore SIGHUP from here on: a closing terminal sends several, and the decisions are not saved yet.
                for one, handler in (handlers | {signal.SIGHUP: signal.SIG_IGN}).items():
                    signal.signal(one, handler)
                signal.set_wakeup_fd(wakeup)

    def _read(terminal: int, signals: socket.socket) -> Iterator[str]:
        while signals.fileno() not in select.select([terminal, signals.fileno()], [], [])[0]:
            typed = os.read(terminal, 4096)
            keys, end, _ = _SEQUENCE.sub(b"", typed).partition(b"\x04")
            yield from keys.decode("ascii", "ignore")
            if end or not typed:
                return
        raise KeyboardInterrupt


_CHOICES = {"a": "accept", "r": "reject", "s": "skip", "q": "quit"}
# Identifies a value by place, key and digest. A decision applies to the value that was shown, even if a later run has
# written it again.
_Shown = tuple[Place, Key, str]


@click.command("review")
@click.argument("sources", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="[DIR or ZIP]...")
@selection_options
@click.option("--force", is_flag=True, help="Accept a value even if its golden or the code has changed since.")
def command(sources: tuple[Path, ...], keywords: tuple[str, ...], hardware: tuple[str, ...], force: bool) -> None:
    """Step through pending values in the terminal, suspicious and large changes first.

    Press a to accept, r to reject, s to leave it pending, q to quit. Your decisions are applied at the end, also
    after q or Ctrl-C. The values come from goldens-pending/, or from the folders and zip files given, which stay as
    they are.

    \b
    Example:
      snapshot review -k logits --hardware 'cuda-*'
    """
    config = find_config()
    selection = Selection(keywords, hardware, config.root)
    project = Project(config)
    if not sources and not pending_files(config.pending):
        say("nothing is pending")
        return
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise OptionError(
            "review needs a terminal; else use `snapshot diff --pending`, `snapshot accept` and `snapshot reject`"
        )
    with ExitStack() as stack:
        given = values_in(sources, stack) if sources else []
        values = {_shown(value): value for value in selection.among(given or read_pending(config.pending))}
        changes = []
        with progress(len(values)) as step:
            for change, finding in pending_findings(project, values.values(), list(values.values())):
                step(f"comparing {change.place.file}")
                changes.append(change.with_details(finding))
        decisions: dict[_Shown, str] = {}
        interrupted = False
        try:
            _ask(sorted(changes, key=lambda change: change.rank), decisions)
        except (KeyboardInterrupt, EOFError, OSError):  # An OSError means that the terminal has gone.
            interrupted = True
        raise SystemExit(max(_apply(project, decisions, force, given), int(interrupted)))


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
    say("", *result.lines())
    warn(*result.problems())
    left = len(waiting) - len(result.settled) - len(rejected)
    say(f"rejected {counted(len(rejected), 'value')}; {left:,} {'undecided' if given else 'still pending'}")
    present = set(map(_shown, waiting))
    if gone := sum(choice == "accept" and shown not in present for shown, choice in decisions.items()):
        warn(f"not accepted: {counted(gone, 'value')} that a later run replaced or cleared; review again")
    return max(result.exit_code, min(gone, 1))


def _ask(changes: Sequence[Change], decisions: dict[_Shown, str]) -> None:
    """Ask about each change and fill in `decisions`. No lock or file is held meanwhile, so tests can run."""
    prompt = ", ".join(f"[{click.style(key, bold=True)}]{word[1:]}" for key, word in _CHOICES.items())
    with _key_presses() as keys:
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
