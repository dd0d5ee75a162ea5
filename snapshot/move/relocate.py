"""Move goldens to a new name. Each is written there before the old one is removed, so a killed move loses none."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from snapshot.errors import StoreError
from snapshot.move.rename import Rename
from snapshot.node_ids import split_node
from snapshot.store.files import clear_unfinished, remove_goldens, saving
from snapshot.store.listing import full_title
from snapshot.store.model import Golden, Key, Place, all_stores, folder_of, store_path
from snapshot.store.pending import Pending, drop, pending_files, read_pending_file, write_pending
from snapshot.store.reader import Store, open_store
from snapshot.store.tolerances import move_tolerances, read_tolerances, tolerances_path


@dataclass(frozen=True)
class SourceStore:
    """A store, and the keys that move out of it."""

    path: Path
    place: Place  # The place recorded in the store. It does not match `path` if the file was moved by hand.
    target: Place
    keys: dict[Key, Key]
    digests: dict[Key, str | None]  # Indexed by the new key.


@dataclass
class Plan:
    rename: Rename
    sources: list[SourceStore] = field(default_factory=list)
    pending: list[Pending] = field(default_factory=list)  # All pending values under the old or the new name.

    @property
    def dtypes(self) -> set[str]:
        return {key.dtype for source in self.sources for key in source.keys} | {
            value.golden.key.dtype for value in self.moved_pending
        }

    @property
    def moved_pending(self) -> list[Pending]:
        rename = self.rename
        return [value for value in self.pending if rename.file(value.place.file) and rename.test(value.golden.key.test)]


def plan_move(goldens: Path, pending: Path, rename: Rename) -> Plan:
    """Work out what a move would do, without changing any file."""
    folders = [folder_of(path).as_posix() for path in (rename.old_path, rename.new_path)]
    plan = Plan(rename, list(_sources(goldens, rename, folders)))
    for path in pending_files(pending):
        if any(f"/{folder}/" in f"/{path.relative_to(pending).as_posix()}" for folder in folders):
            with suppress(StoreError):  # An unreadable file cannot be accepted under either name.
                plan.pending += read_pending_file(path)
    return plan


def _sources(goldens: Path, rename: Rename, folders: list[str]) -> Iterator[SourceStore]:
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
                yield SourceStore(
                    path, store.place, target, keys, {new: store.digest(key) for key, new in keys.items()}
                )


def carry_out(goldens: Path, pending: Path, plan: Plan) -> None:
    """Carry out a plan. Running the move again finishes one that was killed.

    The caller must have held the lock since it made the plan.
    """
    by_target: dict[Place, list[SourceStore]] = defaultdict(list)
    for source in plan.sources:
        by_target[source.target].append(source)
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


def _existing_store(goldens: Path, target: Place, sources: list[SourceStore]) -> Store | None:
    """Open the store at the target. Return None if there is none, or if it is itself a source that moves whole."""
    path = store_path(goldens, target)
    if not os.path.lexists(path):
        return None
    if any(source.place != target and path.exists() and path.samefile(source.path) for source in sources):
        with Store.open(path) as store:
            if any(source.place == store.place and len(source.keys) == len(store.keys()) for source in sources):
                return None
    return open_store(goldens, path)


def _refuse_overwriting(goldens: Path, by_target: dict[Place, list[SourceStore]]) -> None:
    """Raise if the move would overwrite a golden. An equal value under the new name is fine, unless it moves too."""
    leaving = {(source.place, key) for sources in by_target.values() for source in sources for key in source.keys}
    taken = []
    for target, sources in by_target.items():
        held: dict[Key, str | None] = {}
        if existing := _existing_store(goldens, target, sources):
            with existing:
                keys = existing.keys()
                held = {key: existing.digest(key) for key in keys}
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


def _write(goldens: Path, target: Place, sources: list[SourceStore]) -> None:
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


def _calibrated_moves(goldens: Path, sources: list[SourceStore]) -> dict[tuple[Place, Key], tuple[Place, Key]]:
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


def _move_pending(folder: Path, plan: Plan) -> None:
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
    found = [value for value in plan.pending if not value.replaces and (value.place.file, value.golden.key) in arrived]
    drop(moved_pending + found, plan.pending)
