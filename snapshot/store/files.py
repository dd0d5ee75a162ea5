"""Change files atomically: if the process dies, each file is either the old one or the new one."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from snapshot.errors import StoreError
from snapshot.store.listing import listing
from snapshot.store.model import Golden, Key, Place, store_path, stored_name
from snapshot.store.reader import open_store
from snapshot.store.writer import write_store

_TEMPORARY_NAME = re.compile(r"\.([a-z0-9_-]+(\+[a-z0-9_.+]+)?\.(h5|txt)|tolerances\.toml)\.tmp")


def make_pending_folder(pending: Path) -> None:
    pending.mkdir(exist_ok=True)
    ignore = pending / ".gitignore"
    if ignore.is_symlink():
        ignore.unlink(missing_ok=True)
    if not ignore.is_file() or not ignore.stat().st_size:
        ignore.write_bytes(b"*\n")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an OSError into a StoreError that names the path."""
    try:
        yield
    except OSError as error:
        is_held = sys.platform == "win32" and isinstance(error, PermissionError)
        advice = "close any program that has it open" if is_held else "mend that"
        raise StoreError(f"cannot write {path}: {error.strerror or error}; {advice} and run this again") from None


def refuse_links_out(path: Path, top: Path) -> None:
    # Path.resolve would raise on a loop of links.
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(top)):
        raise StoreError(f"{path} leads out of {top} through a link, so nothing is written there; remove the link")


@contextmanager
def locked(pending: Path) -> Iterator[None]:
    """Hold the lock that all writers in a project share. Its file is in the pending folder, which git ignores.

    Readers take no lock, so they work on read-only and network file systems.
    """
    # filelock is slow to import, and a run that only reads goldens does not need it.
    from filelock import FileLock  # noqa: PLC0415

    lock = FileLock(pending / ".lock")
    with writing(pending):
        make_pending_folder(pending)
        refuse_links_out(pending / ".lock", pending)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _temporary(path: Path) -> Path:
    return path.with_name(f".{path.name}.tmp")


@contextmanager
def replacing(path: Path, *, sync: bool = True) -> Iterator[IO[bytes]]:
    """Write a temporary file, then rename it to `path`. The next write removes any that a killed process left."""
    temporary = _temporary(path)
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary.unlink(missing_ok=True)
            with temporary.open("x+b") as out:
                yield out
                out.flush()
                if sync:
                    os.fsync(out.fileno())
            temporary.replace(path)
        finally:
            with suppress(OSError):
                temporary.unlink(missing_ok=True)


@contextmanager
def saving(goldens_dir: Path, place: Place, goldens: Iterable[Golden]) -> Iterator[Path]:
    """Replace a store and its listing, or delete both if there are no goldens. The caller holds the lock.

    The goldens are read on entry and the files are replaced on exit. Close the old store in between, because Windows
    cannot replace an open file.
    """
    path = store_path(goldens_dir, place)
    refuse_links_out(path.parent, goldens_dir)
    ordered = sorted(goldens, key=lambda golden: golden.key)
    listing_path = path.with_suffix(".txt")
    # The listing is replaced first. If the process is killed between the two, the store is still the old one,
    # so running the command again writes both.
    try:
        with _restored_on_error(listing_path):
            if ordered:
                with replacing(path, sync=False) as store:
                    write_store(store, place, ordered)
                    store.flush()
                    # A full disk may not be reported until fsync, so sync before the listing changes.
                    os.fsync(store.fileno())
                    with replacing(listing_path) as text:
                        text.write(listing(place._replace(file=stored_name(place.file)), ordered).encode())
                        yield path
            else:
                yield path
                for file in (listing_path, path):
                    with writing(file):
                        _temporary(file).unlink(missing_ok=True)
                        file.unlink(missing_ok=True)
    finally:
        remove_empty_folders(path.parent, goldens_dir)


@contextmanager
def _restored_on_error(path: Path) -> Iterator[None]:
    """Put a listing back if its store cannot follow it, as on Windows while a reader has the store open."""

    def content() -> bytes | None:
        with writing(path):
            return path.read_bytes() if path.is_file() and not path.is_symlink() else None

    old = content()
    try:
        yield
    except StoreError:
        with suppress(StoreError, OSError):
            if old is None and content() is not None:
                path.unlink()
            elif old is not None and old != content():
                with replacing(path) as out:
                    out.write(old)
        raise


def clear_unfinished(goldens_dir: Path) -> None:
    """Delete the temporary files that killed writers left. The caller holds the lock, so none is in use."""
    for folder, _, names in os.walk(goldens_dir):  # os.walk does not follow links.
        for name in filter(_TEMPORARY_NAME.fullmatch, names):
            with suppress(OSError):
                Path(folder, name).unlink()
            remove_empty_folders(Path(folder), goldens_dir)


def remove_empty_folders(folder: Path, top: Path) -> None:
    with suppress(OSError):
        while folder != top:
            folder.rmdir()
            folder = folder.parent


def remove_goldens(goldens: Path, place: Place, keys: Collection[Key]) -> None:
    """Remove goldens from a store, and delete the store if that empties it. The caller holds the lock."""
    with open_store(goldens, store_path(goldens, place)) as store:
        stored_keys = store.keys()
        with saving(goldens, place, [store.golden(key) for key in stored_keys if key not in keys]):
            store.close()
