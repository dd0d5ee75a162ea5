"""`snapshot prune`: run the tests, and list or delete the goldens that they show to be unused."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click
import pytest

from snapshot.commands.options import PASS_ON, exit_code, pytest_arguments
from snapshot.errors import StoreError
from snapshot.git.unseen import WorkingTree
from snapshot.output import say, warn
from snapshot.project.config import Config, load_config
from snapshot.project.project import Project
from snapshot.project.renames import GoldenDigest, GoneGoldens
from snapshot.project.selection import Selection
from snapshot.runs.evidence import EVIDENCE, IS_PRUNING
from snapshot.runs.items import root_of
from snapshot.runs.unused import Reason, Unused, UnusedInRun, find_unused
from snapshot.store.files import clear_unfinished, locked, remove_goldens
from snapshot.store.listing import title
from snapshot.store.model import Key, Place, all_stores, store_path
from snapshot.store.pending import pending_files, read_pending
from snapshot.store.reader import open_store
from snapshot.store.tolerances import move_tolerances
from snapshot.text import command_line, counted, visible

_REASONS: dict[Reason, str] = {
    "file": "its file is gone",
    "test": "its test is gone",
    "parameter": "its parameter is gone",
    "name": "its test passed without using it",
}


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

    With node ids, --hardware also deletes that hardware's goldens of the checks that those tests no longer make here.
    So the command from a failure in CI works on your laptop, if the test passes there.

    Where prune sees a rename, it holds back and suggests `snapshot move`. Still, read the list before you give --yes,
    because three things look like deletions. You may have run `update` in place of `move`, so that other hardware has
    the old names. An option or a variable may decide which checks run; prune with the setting that runs the most. Or
    two projects may share one `dir`.

    \b
    Example:
      snapshot prune --yes tests/test_model.py
    """
    run = _PruningRun()
    code = pytest.main(list(pytest_args), plugins=[run])
    if run.found is None:
        warn("the tests did not run to their end, so nothing is pruned")
        raise SystemExit(exit_code(code) or 2)

    is_named = Selection(hardware=hardware).takes_hardware
    selected = [one for one in run.found.goldens if is_named(one.place.hardware)]
    unused = [one for one in selected if one.is_certain or hardware]
    say(*_listed(unused, _REASONS))
    if len(unused) < len(selected):
        say(*_doubtful_lines([one for one in selected if not one.is_certain], run.node_ids))
    for old, new in sorted(run.found.new_files.items()):
        say(visible(f"if {old} was renamed: {command_line('snapshot', 'move', old, new)}"))

    errors = run.found.errors
    if not unused:
        say(visible(f"no unused goldens{' on ' if hardware else ''}{', '.join(hardware)}"))
    elif not yes:
        say(f"{counted(len(unused), 'unused golden')}: add --yes to delete, or follow a rename with `snapshot move`")
    else:
        with locked(run.config.pending):
            errors += _delete(run, _without_renamed(run, _by_store(unused)))
    warn(*(visible(f"not pruned: {error}") for error in errors))
    raise SystemExit(2 if errors else 0 if code == pytest.ExitCode.NO_TESTS_COLLECTED else exit_code(code))


class _PruningRun:
    """A pytest plugin that notes the project's files before the tests, and finds the unused goldens after them."""

    config: Config
    stamps: dict[Path, tuple[int, ...]]
    pending_before: set[Path]
    node_ids: Sequence[str] = ()
    found: UnusedInRun | None = None  # It stays None if the run is interrupted.

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[IS_PRUNING] = True

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.config = load_config(root_of(session.config))
        self.stamps = _stamps(self.config.goldens)
        self.pending_before = set(pending_files(self.config.pending))
        self.node_ids = [argument for argument in session.config.args if "::" in argument]

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if (evidence := session.config.stash.get(EVIDENCE, None)) and not evidence.is_interrupted:
            with Project(self.config) as project:
                self.found = find_unused(evidence, project)


def _stamps(goldens: Path) -> dict[Path, tuple[int, ...]]:
    """Return the inode, size and modification time of each store. They change whenever it is replaced."""
    found = {path: path.lstat() for path in all_stores(goldens)}
    return {path: (status.st_ino, status.st_size, status.st_mtime_ns) for path, status in found.items()}


def _listed(goldens: Iterable[Unused], words: dict[Reason, str]) -> Iterator[str]:
    hardware: dict[tuple[str, Key, Reason], list[str]] = defaultdict(list)
    for place, key, reason, _ in sorted(goldens):
        hardware[place.file, key, reason].append(place.hardware)
    for (file, key, reason), owners in sorted(hardware.items()):
        yield f"{visible(file)}::{title(key)} on {', '.join(owners)}: {words[reason]}"


def _doubtful_lines(goldens: list[Unused], node_ids: Sequence[str]) -> Iterator[str]:
    yield f"kept {counted(len(goldens), 'golden')} that another machine may still use:"
    yield from (f"  {line}" for line in _listed(goldens, _REASONS | {"test": "no such test was found here"}))
    flags = [word for one in sorted({one.place.hardware for one in goldens}) for word in ("--hardware", one)]
    again = command_line("snapshot", "prune", "--yes", *flags, *node_ids)
    yield f"if none does, prune there, or delete them with `{again}`"


def _by_store(goldens: Iterable[Unused]) -> dict[Place, dict[Key, Reason]]:
    stores: dict[Place, dict[Key, Reason]] = defaultdict(dict)
    for golden in goldens:
        stores[golden.place][golden.key] = golden.reason
    return stores


def _without_renamed(run: _PruningRun, stores: dict[Place, dict[Key, Reason]]) -> dict[Place, list[Key]]:
    """Spare each file in which a test that is gone has the value for which another test lacked a golden."""
    goldens = run.config.goldens
    values = read_pending(run.config.pending, skip_unreadable=True)  # Another run may clear a file meanwhile.
    lacking = [value for value in values if value.replaces is None and value.path not in run.pending_before]
    renamed: dict[str, str] = {}
    for place, reasons in stores.items() if lacking else ():
        with open_store(goldens, store_path(goldens, place)) as store:
            keys = [key for key, reason in reasons.items() if reason in ("file", "test")]
            gone = GoneGoldens(GoldenDigest(place, key, store.digest(key) or "") for key in keys)
        for value in lacking:
            if gone.origin_of(GoldenDigest(value.place, value.golden.key, value.golden.value.digest)):
                renamed.setdefault(place.file, value.node)
                break
    for file, node in renamed.items():
        advice = "follow a rename with `snapshot move`, or else `snapshot accept`, and prune again"
        say(visible(f"kept those of {file}, since {node} lacks a golden and has the value of one of them; {advice}"))
    return {place: list(reasons) for place, reasons in stores.items() if place.file not in renamed}


def _delete(run: _PruningRun, stores: dict[Place, list[Key]]) -> list[StoreError]:
    """Delete the goldens, and return an error for each store that is left as it was. The caller holds the lock."""
    goldens = run.config.goldens
    now, unchanged, deleted, errors = _stamps(goldens), {}, 0, []
    tree = WorkingTree(goldens)
    clear_unfinished(goldens)
    for place, keys in stores.items():
        path = store_path(goldens, place)
        try:
            if now.get(path) != run.stamps.get(path):  # It may hold goldens of tests that the run never saw.
                raise StoreError(f"{path} was written while the tests ran; run `snapshot prune` again")
            tree.require_whole(path, keys)
            unchanged[place] = keys
        except StoreError as error:
            errors.append(error)
    # Remove the tolerances first: once a golden is gone, a second try could not find its entry.
    move_tolerances(goldens, {(place, key): None for place, keys in unchanged.items() for key in keys})
    for place, keys in unchanged.items():
        try:
            remove_goldens(goldens, place, keys)
            deleted += len(keys)
        except StoreError as error:
            errors.append(error)
    say(f"deleted {counted(deleted, 'unused golden')}")
    return errors
