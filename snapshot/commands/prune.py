"""`snapshot prune`: list or delete the goldens that a run shows to be unused."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import click
import pytest

from snapshot.commands.options import PASS_ON, pytest_arguments
from snapshot.errors import StoreError
from snapshot.output import say, warn
from snapshot.project.config import Config, load_config
from snapshot.project.selection import Selection
from snapshot.report.failure import move_command
from snapshot.runs.items import root_of
from snapshot.runs.observe import exit_code
from snapshot.runs.unused import Goldens, Reason, Unused
from snapshot.runs.usage import IS_PRUNING, UNUSED
from snapshot.store.files import clear_unfinished, locked, remove_goldens
from snapshot.store.listing import title
from snapshot.store.model import Key, all_stores, store_path
from snapshot.store.pending import Pending, pending_files, read_pending
from snapshot.store.reader import open_store
from snapshot.store.tolerances import move_tolerances
from snapshot.text import command_line, counted, visible

# A file's inode, size and modification time. It changes whenever the file is replaced.
Stamp = tuple[int, int, int]


def stamps(goldens: Path) -> dict[Path, Stamp]:
    found = {path: path.lstat() for path in all_stores(goldens)}
    return {path: (status.st_ino, status.st_size, status.st_mtime_ns) for path, status in found.items()}


def renamed(goldens: Path, unused: Unused, left: Iterable[Pending]) -> dict[str, str]:
    """Find likely renames: a test without a golden left the same value as the golden of a test that is gone.

    Return the node id of the new test for each test file that has such a golden.
    """
    lacking = {(one.golden.value.digest, *one.golden.key[1:]): one.node for one in left if one.replaces is None}
    found: dict[str, str] = {}
    for place, reasons in unused.goldens.items() if lacking else ():
        with open_store(goldens, store_path(goldens, place)) as store:
            for key, reason in reasons.items():
                if reason in ("file", "test") and (node := lacking.get((store.digest(key) or "", *key[1:]))):
                    found.setdefault(place.file, node)
    return found


def delete_unused(goldens: Path, unused: Unused, before: Mapping[Path, Stamp]) -> tuple[int, list[StoreError]]:
    """Return how many goldens were deleted, and an error for each store left as it was. The caller holds the lock.

    `before` is from the start of the run: a store written since may hold goldens of tests that the run never saw.
    """
    now, deleted, errors = stamps(goldens), 0, []
    clear_unfinished(goldens)
    unchanged = {}
    for place, keys in unused.goldens.items():
        if now.get(path := store_path(goldens, place)) == before.get(path):
            unchanged[place] = keys
        else:
            errors.append(StoreError(f"{path} was written while the tests ran; run `snapshot prune` again"))
    # Remove the tolerances first: once a golden is gone, a second try could not find its entry.
    move_tolerances(goldens, {(place, key): None for place, keys in unchanged.items() for key in keys})
    for place, keys in unchanged.items():
        try:
            remove_goldens(goldens, place, keys)
            deleted += len(keys)
        except StoreError as error:
            errors.append(error)
    return deleted, errors


_REASONS: dict[Reason, str] = {
    "file": "its file is gone",
    "test": "its test is gone",
    "parameter": "its parameter is gone",
    "name": "its test passed without using it",
}


def unused_lines(unused: Unused, node_ids: Sequence[str]) -> Iterator[str]:
    yield from _lines(unused.goldens, _REASONS)
    if unused.doubtful:
        yield f"kept {counted(sum(map(len, unused.doubtful.values())), 'golden')} that another machine may still use:"
        yield from (f"  {line}" for line in _lines(unused.doubtful, _REASONS | {"test": "no such test was found here"}))
        flags = " ".join(f"--hardware {one}" for one in sorted({place.hardware for place in unused.doubtful}))
        command = f"snapshot prune --yes {flags} {command_line(*node_ids)}".strip()
        yield f"if none does, prune there, or delete them with `{command}`"
    for old, new in sorted(unused.moves.items()):
        yield visible(f"if {old} was renamed: {move_command(old, new)}")


def _lines(goldens: Goldens, words: dict[Reason, str]) -> Iterator[str]:
    hardware: dict[tuple[str, Key, Reason], list[str]] = defaultdict(list)
    for place, reasons in sorted(goldens.items()):
        for key, reason in reasons.items():
            hardware[place.file, key, reason].append(place.hardware)
    for (file, key, reason), owners in sorted(hardware.items()):
        yield f"{visible(file)}::{title(key)} on {', '.join(owners)}: {words[reason]}"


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


@click.command("prune", context_settings=PASS_ON)
@click.option("--yes", is_flag=True, help="Delete the unused goldens.")
@click.option(
    "--hardware",
    multiple=True,
    metavar="ID",
    help="Only this hardware, and also the goldens that are kept for doubt; * is a wildcard. Can be repeated.",
)
@pytest_arguments
def command(yes: bool, hardware: tuple[str, ...], pytest_args: tuple[str, ...]) -> None:
    """Run the tests, and list the goldens that they show to be unused.

    A golden is unused if its file, test or parameter is gone, or its test passed without it. Another machine may have
    tests that this one lacks, so its goldens are only listed until you name it with --hardware. After a rename, use
    `snapshot move` instead. Other arguments go to pytest. With node ids, only the goldens of those tests are pruned.

    \b
    Example:
      snapshot prune --yes tests/test_model.py
    """
    raise SystemExit(prune(pytest_args, delete=yes, hardware=hardware))
