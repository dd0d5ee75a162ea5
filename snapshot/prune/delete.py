"""Delete unused goldens from their stores."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from snapshot.errors import StoreError
from snapshot.prune.unused import Unused
from snapshot.store.files import clear_unfinished, remove_goldens
from snapshot.store.model import all_stores, store_path
from snapshot.store.pending import Pending
from snapshot.store.reader import open_store
from snapshot.store.tolerances import move_tolerances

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
