"""Change files so that each is whole, old or new, whenever the process dies."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from snapshot.errors import StoreError
from snapshot.store.listing import listing
from snapshot.store.model import Golden, Key, Place, store_path
from snapshot.store.reader import open_store
from snapshot.store.writer import write_store

LFS_HINT_BYTES = 50 << 20

_UNFINISHED = re.compile(r"\.([a-z0-9_-]+\.(h5|txt)|tolerances\.toml)\.tmp")


def make_pending_folder(pending: Path) -> None:
    pending.mkdir(exist_ok=True)
    ignore = pending / ".gitignore"
    if ignore.is_symlink():
        ignore.unlink(missing_ok=True)
    if not ignore.is_file() or not ignore.stat().st_size:
        ignore.write_bytes(b"*\n")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure of the file system into a message."""
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror or error}; mend that and run this again") from None


def refuse_links_out(path: Path, top: Path) -> None:
    # Not Path.resolve, which raises on a loop of links.
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(top)):
        raise StoreError(f"{path} leads out of {top} through a link, so nothing is written there; remove the link")


@contextmanager
def locked(pending: Path) -> Iterator[None]:
    """Hold the project's one lock for writers. It lies in the pending folder, which git ignores."""
    from filelock import FileLock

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
    """Write a new file, then rename it. The next write of `path` clears what a killed one left."""
    temporary = _temporary(path)
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary.unlink(missing_ok=True)
            with temporary.open("xb") as out:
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
    """Replace a store and its listing; with no goldens, delete them. The caller holds the lock.

    The goldens are read on entry and the files replaced on exit. In between, close the old store: Windows
    does not replace an open file.
    """
    path = store_path(goldens_dir, place)
    refuse_links_out(path.parent, goldens_dir)
    ordered = sorted(goldens, key=lambda golden: golden.key)
    # The listing changes first. Killed between the two, the store is still old, so the same command finds
    # its work undone and does both again.
    try:
        if ordered:
            with replacing(path, sync=False) as store:
                write_store(store, place, ordered)
                store.flush()
                os.fsync(store.fileno())  # a full disk may show only now, and must show before the listing changes
                with replacing(path.with_suffix(".txt")) as text:
                    text.write(listing(place, ordered).encode())
                    yield path
        else:
            yield path
            with writing(path):
                for file in (path.with_suffix(".txt"), path):
                    _temporary(file).unlink(missing_ok=True)
                    file.unlink(missing_ok=True)
    finally:
        remove_empty_folders(path.parent, goldens_dir)


def clear_unfinished(goldens_dir: Path) -> None:
    """Delete what killed writers left. The caller holds the lock, so none is at work."""
    for folder, _, names in os.walk(goldens_dir):  # it follows no link
        for name in filter(_UNFINISHED.fullmatch, names):
            with suppress(OSError):
                Path(folder, name).unlink()
            remove_empty_folders(Path(folder), goldens_dir)


def remove_empty_folders(folder: Path, top: Path) -> None:
    with suppress(OSError):
        while folder != top:
            folder.rmdir()
            folder = folder.parent


def remove_goldens(goldens: Path, place: Place, keys: Collection[Key]) -> None:
    """The caller holds the lock. A store that is left empty is deleted."""
    with open_store(goldens, store_path(goldens, place)) as store:
        held = store.keys()
        with saving(goldens, place, [store.golden(key) for key in held if key not in keys]):
            store.close()
