"""The diff and merge drivers. git runs them in the top folder of the clone, through snapshot.cli.drivers."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from snapshot.errors import SnapshotError, StoreError
from snapshot.git.merge_listings import marked, merge_listings, parse_listing
from snapshot.git.merge_stores import clashes, merge_places, merge_stores
from snapshot.git.repository import Repository, is_pointer
from snapshot.git.store_as_text import readable_lines
from snapshot.git.wording import HOW_TO_DECIDE, clash_lines
from snapshot.output import warn
from snapshot.store.writer import write_store
from snapshot.text import visible


def print_store(file: Path) -> None:
    """Print a store as text. An unreadable one is described instead, since a failure here would end `git log`."""
    try:
        with Repository(Path.cwd()).open_file(file, "this file", "only its digest is shown") as store:
            sys.stdout.buffer.writelines(f"{line}\n".encode() for line in readable_lines(store))
    except SnapshotError as error:
        with file.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        sys.stdout.buffer.write(f"# not read as a store: {visible(str(error))}\nsha256 {digest}\n".encode())


def merge_file(name: str, base: Path, ours: Path, theirs: Path, *, ancestors: bool) -> bool:
    """Merge a store or a listing into `ours`, and return whether there was no conflict."""
    try:
        return (_merge_store if name.endswith(".h5") else _merge_text)(base, ours, theirs, ancestors)
    except (SnapshotError, OSError) as error:
        warn(visible(f"snapshot: cannot merge {name}: {error}"))
        return False


def _merge_store(base: Path, ours: Path, theirs: Path, ancestors: bool) -> bool:
    repository = Repository(Path.cwd())
    in_lfs = any(map(is_pointer, (base, ours, theirs)))
    advice = "keep one side whole with `git checkout --ours` or `--theirs`"
    with tempfile.TemporaryDirectory(prefix="snapshot-") as scratch, ExitStack() as stack:
        our = stack.enter_context(repository.open_file(ours, "our side", advice))
        their = stack.enter_context(repository.open_file(theirs, "their side", advice))
        old = None
        if base.stat().st_size:  # git passes an empty file if both sides added the store.
            old = stack.enter_context(repository.open_file(base, "the common ancestor", advice))
        place = merge_places(old.place if old else None, our.place, their.place)
        if place is None:
            raise StoreError("git has paired it with the store of another file or hardware; run `snapshot resolve`")
        result = merge_stores(old, our, their)
        goldens = result.settled if ancestors else result.taking(None)
        if not goldens and not ancestors:  # A driver cannot delete a file.
            raise StoreError("between them, the two sides delete all its goldens; run `snapshot resolve`")
        merged = Path(scratch, "merged.h5")
        with merged.open("wb") as out:
            write_store(out, place, [goldens[key] for key in sorted(goldens)])
        stack.close()
        shutil.copyfile(_into_lfs(merged) if in_lfs else merged, ours)
    if result.conflicts and not ancestors:
        warn(*clash_lines(clashes(place, result)), HOW_TO_DECIDE)
        return False
    return True


def _into_lfs(store: Path) -> Path:
    """Put a store into Git LFS and return its pointer file, since git uses a driver's result without filtering it.

    Git LFS is given no file name, because it would cut the store short if the file of that name were itself a pointer.
    """
    pointer = store.with_suffix(".pointer")
    with store.open("rb") as given, pointer.open("wb") as out:
        failed = subprocess.run(["git", "lfs", "clean"], stdin=given, stdout=out).returncode
    if failed:
        raise StoreError("Git LFS did not take the merged store; run `snapshot resolve`")
    return pointer


def _merge_text(base: Path, ours: Path, theirs: Path, ancestors: bool) -> bool:
    texts = [path.read_bytes().decode(errors="surrogateescape") for path in (base, ours, theirs)]
    old, our, their = map(parse_listing, texts)
    if not our or not their or (texts[0] and not old):  # It is not a listing, so merge it as git would.
        labels = ("-L", "ours", "-L", "base", "-L", "theirs")
        return subprocess.run(["git", "merge-file", *labels, ours, base, theirs]).returncode == 0
    if not (merged := merge_listings(old, our, their)):
        return False
    head, blocks = merged
    sides = (blocks.settled, blocks.settled) if ancestors else (blocks.taking("ours"), blocks.taking("theirs"))
    ours.write_bytes(marked(head, *sides).encode(errors="surrogateescape"))
    return ancestors or not blocks.conflicts
