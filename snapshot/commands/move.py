"""`snapshot move`: follow a rename. A golden is copied before the old one goes, so a killed move loses none."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import click

from snapshot.commands.options import find_config
from snapshot.errors import OptionError, StoreError
from snapshot.git.unseen import WorkingTree
from snapshot.output import say
from snapshot.project.config import Config
from snapshot.project.node_ids import FiledId, filed_ids, is_under, parameter_words, paths_meant, split_node
from snapshot.store.files import clear_unfinished, locked, remove_goldens, saving
from snapshot.store.listing import full_title
from snapshot.store.model import Golden, Key, Place, all_stores, folder_of, is_inner_path, store_path
from snapshot.store.pending import Pending, drop, pending_files, read_pending_file, write_pending
from snapshot.store.reader import Store, open_store
from snapshot.store.tolerances import move_tolerances, read_tolerances, tolerances_path
from snapshot.text import counted, visible


@dataclass(frozen=True)
class _Rename:
    old_path: str  # A test file or a folder, relative to the project's root.
    old_test: str  # A class, a function or a test with its parameters. Empty means every test.
    new_path: str
    new_test: str
    is_exact: bool = False  # OLD was typed with parameters, so the other cases of its function stay.

    def file(self, file: str) -> str | None:
        """Return the new path of a test file, or None if the rename does not affect it."""
        if file == self.old_path:
            return self.new_path
        if self.old_test or not file.startswith(f"{self.old_path}/"):
            return None
        if self.new_path.startswith(f"{self.old_path}/") and file.startswith(f"{self.new_path}/"):
            return None  # It is already under the new name.
        return self.new_path + file.removeprefix(self.old_path)

    def test(self, test: str) -> str | None:
        """Return the new id of a test in an affected file, or None if the rename does not affect it."""
        if not self.old_test:
            return test
        if self.old_test in (test, visible(test)):
            return self.new_test
        if self.is_exact or "[" in self.new_test or not is_under(test, self.old_test):
            return None
        if (
            self.old_path == self.new_path
            and self.new_test.startswith(f"{self.old_test}::")
            and is_under(test, self.new_test)
        ):
            return None  # It is already under the new name.
        return self.new_test + test.removeprefix(self.old_test)


@dataclass(frozen=True)
class _Source:
    """A store, and the keys that move out of it."""

    path: Path
    place: Place  # The place recorded in the store. It does not match `path` if the file was moved by hand.
    target: Place
    keys: dict[Key, Key]
    digests: dict[Key, str | None]  # Indexed by the new key.


@dataclass
class _Plan:
    rename: _Rename
    sources: list[_Source] = field(default_factory=list)
    pending: list[Pending] = field(default_factory=list)  # All pending values under the old or the new name.

    @property
    def moved_pending(self) -> list[Pending]:
        rename = self.rename
        return [value for value in self.pending if rename.file(value.place.file) and rename.test(value.golden.key.test)]


@click.command("move")
@click.argument("old")
@click.argument("new")
def command(old: str, new: str) -> None:
    """Follow a renamed folder, file, class or test, on all hardware.

    OLD and NEW are pytest's node ids. A test moves with all its devices and dtypes. No golden is overwritten.

    A move that was killed can be run again. Change the `test` patterns in pyproject.toml yourself.

    \b
    Examples:
      snapshot move tests/test_model.py tests/test_layers.py
      snapshot move tests/test_model.py::test_add tests/test_model.py::TestOps::test_add
    """
    config = find_config()
    with locked(config.pending):
        plan = _read_arguments(config, old, new)
        _carry_out(config.goldens, config.pending, plan)
    moved = counted(sum(len(source.keys) for source in plan.sources), "golden")
    hardware = ", ".join(sorted({source.place.hardware for source in plan.sources}))
    target = "::".join(filter(None, (plan.rename.new_path, plan.rename.new_test)))
    say(visible(f"moved {moved} to {target}" + (f" on {hardware}" if hardware else "")))
    if not (config.root / plan.rename.new_path).exists():
        say(visible(f"{plan.rename.new_path} does not exist; until it does, `snapshot prune` finds them unused"))


# Reading OLD and NEW


def _read_arguments(config: Config, old: str, new: str) -> _Plan:
    """Return the plan for the first reading of OLD that has goldens or pending values."""
    (old_path, old_test), (new_path, new_test) = split_node(old), split_node(new)
    olds, news = _paths(config, old_path), _paths(config, new_path)
    for base, path in olds.items():
        # Prefer the reading of NEW that exists, and then the one from the same folder as OLD.
        new_path = max(news.items(), key=lambda one: ((config.root / one[1]).exists(), one[0] == base))[1]
        typed = _Rename(path, old_test, new_path, new_test or old_test)
        if reading := _reading_with_goldens(config, typed):
            rename = _with_filed_ids(typed, reading)
            _refuse_mistakes(rename)
            return _plan(config, rename)
    raise OptionError(
        f"no golden is filed under {old}; `snapshot list` shows the ids. "
        "A test with id= in its golden marker is filed under that id"
    )


def _reading_with_goldens(config: Config, typed: _Rename) -> FiledId | None:
    """Return the id that the goldens of OLD are filed under."""
    found = defaultdict(list)
    for reading in filed_ids(typed.old_test):
        trial = replace(typed, old_test=reading.test, is_exact=bool(parameter_words(typed.old_test)))
        plan = _plan(config, trial)
        keys = [key for source in plan.sources for key in source.keys] + [one.golden.key for one in plan.moved_pending]
        if keys:
            # In an id like test_p[long-float32], prefer to leave out the word that is the goldens' own dtype.
            found[reading.dtype not in (None, *(key.dtype for key in keys)), len(reading.left_out)].append(reading)
    if not found:
        return None
    _only_id(typed.old_test, best := found[min(found)])
    return best[-1]


def _with_filed_ids(rename: _Rename, old: FiledId) -> _Rename:
    """Turn a rename between node ids as pytest prints them into one between the ids that goldens are filed under."""
    old_words, new_words = parameter_words(rename.old_test), parameter_words(rename.new_test)
    readings = filed_ids(rename.new_test)
    if len(old_words) == len(new_words):  # The device and the dtype stand where they stood.
        readings = [new for new in readings if new.left_out <= old.left_out]
    else:  # A word that was a plain parameter stays one.
        plain = set(parameter_words(old.test))
        readings = [new for new in readings if plain.isdisjoint(new_words[at] for at in new.left_out)]
    most = max(len(new.left_out) for new in readings)
    new_test = _only_id(rename.new_test, (new for new in readings if len(new.left_out) == most))
    return replace(rename, old_test=old.test, new_test=new_test, is_exact=bool(old_words))


def _only_id(typed: str, readings: Iterable[FiledId]) -> str:
    """Return the test id that all the readings give, and refuse to guess if they give several."""
    first, *others = sorted({reading.test for reading in readings})
    if others:
        choices = " or ".join([first, *others])
        raise OptionError(f"{typed} may stand for {choices}; write the one that you mean, without device and dtype")
    return first


def _paths(config: Config, given: str) -> dict[Path, str]:
    found = {base: path for base, path in paths_meant(given, config.root).items() if is_inner_path(path)}
    if not found:
        raise OptionError(f"{given!r} is not a test file or a folder inside {config.root}")
    return found


def _refuse_mistakes(rename: _Rename) -> None:
    if (rename.old_path, rename.old_test) == (rename.new_path, rename.new_test):
        raise OptionError("OLD and NEW name the same goldens; device and dtype are no part of a golden's id")
    if rename.old_path.endswith(".py") != rename.new_path.endswith(".py") or (rename.new_test and not rename.old_test):
        raise OptionError("give OLD and NEW in the same form, like tests/test_a.py::test_old tests/test_a.py::test_new")


# Planning and moving


def _plan(config: Config, rename: _Rename) -> _Plan:
    """Work out what a move would do, without changing any file."""
    folders = [folder_of(path).as_posix() for path in (rename.old_path, rename.new_path)]
    plan = _Plan(rename, list(_sources(config.goldens, rename, folders)))
    for path in pending_files(config.pending):
        if any(f"/{folder}/" in f"/{path.relative_to(config.pending).as_posix()}" for folder in folders):
            with suppress(StoreError):  # An unreadable file cannot be accepted under either name.
                plan.pending += read_pending_file(path)
    return plan


def _sources(goldens: Path, rename: _Rename, folders: list[str]) -> Iterator[_Source]:
    for path in all_stores(goldens):
        file = f"{path.parent.relative_to(goldens).as_posix()}.py"
        is_near = any(path.parent == goldens / folder for folder in folders)
        if not is_near and not rename.file(file) and not file.startswith(f"{rename.new_path}/"):
            continue
        with Store.open(path, path.relative_to(goldens.parent).as_posix()) as store:
            if (new_file := rename.file(store.place.file)) is None:
                continue
            target = Place(new_file, store.place.hardware)
            if rename.old_test or store.pending is not None or path != store_path(goldens, target):
                open_store(goldens, path).close()  # This raises if the store is not at its proper path.
            held = store.keys()
            if keys := {key: key._replace(test=test) for key in held if (test := rename.test(key.test))}:
                yield _Source(path, store.place, target, keys, {new: store.digest(key) for key, new in keys.items()})


def _carry_out(goldens: Path, pending: Path, plan: _Plan) -> None:
    """Carry out a plan. Running the move again finishes one that was killed.

    The caller must have held the lock since it made the plan.
    """
    by_target: dict[Place, list[_Source]] = defaultdict(list)
    for source in plan.sources:
        by_target[source.target].append(source)
    _refuse_unseen(goldens, plan)
    _refuse_overwriting(goldens, by_target)
    clear_unfinished(goldens)
    # Move the tolerances first: once a golden has moved, a second try could not find its entry.
    move_tolerances(goldens, _calibrated_moves(goldens, plan.sources))
    for target, sources in by_target.items():
        _write(goldens, target, sources)
    _move_pending(pending, plan)
    for source in plan.sources:
        if source.place != source.target and _place_at(source.path) == source.place:
            remove_goldens(goldens, source.place, source.keys)


def _place_at(path: Path) -> Place:
    """Return the place that the store at `path` records now.

    A source may have become its own target, if it was moved by hand or the file system ignores case.
    """
    with Store.open(path) as store:
        return store.place


def _existing_store(goldens: Path, target: Place, sources: list[_Source]) -> Store | None:
    """Open the store at the target. Return None if there is none, or if it is itself a source that moves whole."""
    path = store_path(goldens, target)
    if not os.path.lexists(path):
        return None
    if any(source.place != target and path.exists() and path.samefile(source.path) for source in sources):
        with Store.open(path) as store:
            if any(source.place == store.place and len(source.keys) == len(store.keys()) for source in sources):
                return None
    return open_store(goldens, path)


def _refuse_unseen(goldens: Path, plan: _Plan) -> None:
    """Raise if the move would leave goldens behind, or write over them, because the working tree does not have them."""
    tree = WorkingTree(goldens)
    tree.require_checked_out(*tree.left_out_below(goldens / folder_of(plan.rename.old_path)))
    for source in plan.sources:
        tree.require_checked_out(tolerances_path(goldens, source.target.file))
        changing = source.keys.values() if source.place == source.target else ()  # A killed move may have listed them.
        tree.require_whole(source.path, changing)
        tree.require_whole(store_path(goldens, source.target), source.keys.values())


def _refuse_overwriting(goldens: Path, by_target: dict[Place, list[_Source]]) -> None:
    """Raise if the move would overwrite a golden. An equal value under the new name is fine, unless it moves too."""
    leaving = {(source.place, key) for sources in by_target.values() for source in sources for key in source.keys}
    taken = []
    for target, sources in by_target.items():
        held: dict[Key, str | None] = {}
        if existing := _existing_store(goldens, target, sources):
            with existing:
                held |= existing.digests()
        for source in sources:
            for key, digest in source.digests.items():
                if held.setdefault(key, digest) != digest or (target, key) in leaving:
                    taken.append(full_title(target, key))
    if taken:
        more = f" (and {len(taken) - 1:,} more)" if len(taken) > 1 else ""
        raise StoreError(
            f"nothing is moved, since that would overwrite {taken[0]}{more}; if an update recorded it "
            "after the rename, restore that store from git and move again"
        )


def _write(goldens: Path, target: Place, sources: list[_Source]) -> None:
    with ExitStack() as opened:
        merged: dict[Key, Golden] = {}
        if existing := _existing_store(goldens, target, sources):
            merged = {golden.key: golden for golden in opened.enter_context(existing).goldens()}
        for source in sources:
            store = opened.enter_context(Store.open(source.path, source.path.relative_to(goldens.parent).as_posix()))
            for key, new in source.keys.items():
                if source.place == target:
                    del merged[key]
                merged.setdefault(new, replace(store.golden(key), key=new))
        with saving(goldens, target, merged.values()):
            opened.close()


def _calibrated_moves(goldens: Path, sources: list[_Source]) -> dict[tuple[Place, Key], tuple[Place, Key]]:
    """Return the moves of the goldens that still have a tolerance entry, so a second try keeps what the first moved."""
    files = {place.file for source in sources for place in (source.place, source.target)}
    calibrated = {
        (Place(file, entry.hardware), entry.key)
        for file in files
        for entry in read_tolerances(goldens, tolerances_path(goldens, file))
    }
    return {
        (source.place, key): (source.target, new)
        for source in sources
        for key, new in source.keys.items()
        if (source.place, key) in calibrated
    }


def _move_pending(folder: Path, plan: _Plan) -> None:
    rename, moved_pending = plan.rename, plan.moved_pending
    by_file: dict[Path | None, list[Pending]] = defaultdict(list)
    for value in moved_pending:
        file, key = rename.file(value.place.file), value.golden.key
        test, name = rename.test(key.test), rename.test(split_node(value.node)[1])
        # Drop a value whose new node id is unknown, since no later run could clear it. The next run writes it again.
        if file and test and name:
            golden = replace(value.golden, key=key._replace(test=test))
            by_file[value.path].append(
                Pending(Place(file, value.place.hardware), golden, f"{file}::{name}", value.replaces)
            )
    for values in by_file.values():
        write_pending(folder, values)
    arrived = {(source.target.file, key) for source in plan.sources for key in source.digests}
    # A run under the new name may have left values because it found no golden. It will find one from here on.
    found = [value for value in plan.pending if not value.replaces and (value.place.file, value.golden.key) in arrived]
    drop(moved_pending + found, plan.pending)
