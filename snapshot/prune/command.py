"""Carry out `snapshot prune`."""

from collections.abc import Sequence
from pathlib import Path

import pytest

from snapshot.config import Config, load_config
from snapshot.errors import StoreError
from snapshot.output import say, warn
from snapshot.prune.delete import Stamp, delete_unused, renamed, stamps
from snapshot.prune.pytest_plugin import IS_PRUNING, UNUSED
from snapshot.prune.unused import Unused
from snapshot.prune.wording import unused_lines
from snapshot.runs.items import root_of
from snapshot.runs.observe import exit_code
from snapshot.selection import Selection
from snapshot.store.files import locked
from snapshot.store.pending import Pending, pending_files, read_pending
from snapshot.text import counted, visible


class _Listener:
    """A pytest plugin that notes the project's state before the tests, and which goldens they show to be unused."""

    config: Config
    before: dict[Path, Stamp]
    unused: Unused | None = None
    node_ids: Sequence[str] = ()

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[IS_PRUNING] = True

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.config = load_config(root_of(session.config))
        self.before = stamps(self.config.goldens)
        self._pending_before = set(pending_files(self.config.pending))

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        self.unused = config.stash.get(UNUSED, None)
        self.node_ids = [argument for argument in config.args if "::" in argument]

    def left_by_this_run(self) -> list[Pending]:
        values = read_pending(self.config.pending, skip_unreadable=True)  # Another run may clear a file meanwhile.
        return [value for value in values if value.path not in self._pending_before]


def prune(pytest_args: Sequence[str], *, delete: bool, hardware: tuple[str, ...] = ()) -> int:
    """Run the tests, list or delete the unused goldens, and return the exit code."""
    listener = _Listener()
    code = pytest.main(list(pytest_args), plugins=[listener])
    if (unused := listener.unused) is None:
        warn("the tests did not run to their end, so nothing is pruned")
        return exit_code(code) or 2
    if hardware:
        unused = unused.named(Selection(hardware=hardware).takes_hardware)
    say(*unused_lines(unused, listener.node_ids))
    errors = unused.errors
    if not unused.goldens:
        say(visible(f"no unused goldens{' on ' if hardware else ''}{', '.join(hardware)}"))
    elif delete:
        errors = errors + _delete(listener, unused)
    else:
        say(f"{counted(unused.count, 'unused golden')}: add --yes to delete, or follow a rename with `snapshot move`")
    warn(*(visible(f"not pruned: {error}") for error in errors))
    return 2 if errors else 0 if code == pytest.ExitCode.NO_TESTS_COLLECTED else exit_code(code)


def _delete(listener: _Listener, unused: Unused) -> list[StoreError]:
    config = listener.config
    with locked(config.pending):
        kept = renamed(config.goldens, unused, listener.left_by_this_run())
        rest = Unused({place: keys for place, keys in unused.goldens.items() if place.file not in kept})
        deleted, errors = delete_unused(config.goldens, rest, listener.before)
    for file, node in kept.items():
        advice = "follow a rename with `snapshot move`, or else `snapshot accept`, and prune again"
        say(visible(f"kept those of {file}, since {node} lacks a golden and has the value of one of them; {advice}"))
    say(f"deleted {counted(deleted, 'unused golden')}")
    return errors
