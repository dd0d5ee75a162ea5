"""Change files so that each is whole, old or new, whenever the process dies."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from snapshot.errors import StoreError
from snapshot.store.listing import listing
from snapshot.store.model import Golden, Place, store_path
from snapshot.store.writer import write_store

LFS_HINT_BYTES = 50 << 20


def make_pending_folder(pending: Path) -> None:
    pending.mkdir(exist_ok=True)
    ignore = pending / ".gitignore"
    if not ignore.is_file() or not ignore.stat().st_size:
        ignore.write_bytes(b"*\n")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure of the file system into a message."""
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror or error}; mend that and run this again") from None


@contextmanager
def locked(pending: Path) -> Iterator[None]:
    """Hold the project's one lock for writers. It lies in the pending folder, which git ignores."""
    from filelock import FileLock

    lock = FileLock(pending / ".lock")
    with writing(pending):
        make_pending_folder(pending)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def replacing(path: Path, *, sync: bool = True) -> Iterator[IO[bytes]]:
    """Write a new file, then rename it. The next write of `path` clears what a killed one left."""
    temporary = path.with_name(f".{path.name}.tmp")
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
    if not path.parent.resolve().is_relative_to(goldens_dir.resolve()):
        raise StoreError(f"{path.parent} leads out of {goldens_dir} through a link; replace it with a folder")
    ordered = sorted(goldens, key=lambda golden: golden.key)
    if not ordered:
        yield path
        with writing(path):
            path.with_suffix(".txt").unlink(missing_ok=True)
            path.unlink(missing_ok=True)
        remove_empty_folders(path.parent, goldens_dir)
        return
    # The listing is renamed first. Killed between the two, the store is still old, so the same command
    # finds its work undone and writes both again.
    with replacing(path) as store, replacing(path.with_suffix(".txt")) as text:
        write_store(store, place, ordered)
        store.flush()
        text.write(listing(place, ordered).encode())
        yield path


def remove_empty_folders(folder: Path, top: Path) -> None:
    with suppress(OSError):
        while folder != top:
            folder.rmdir()
            folder = folder.parent
