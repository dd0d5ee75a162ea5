"""The commands that git runs after `snapshot init`.

This module's name is written into users' git configuration, so it must not be moved.
"""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import click

from snapshot.errors import SnapshotError, StoreError
from snapshot.git.merge import (
    HOW_TO_DECIDE,
    conflict_lines,
    merge_listings,
    merge_places,
    merge_stores,
    parse_listing,
    with_conflict_markers,
)
from snapshot.git.repository import Repository, is_pointer
from snapshot.output import warn
from snapshot.report.goldens import provenance_text, recorded_options_text
from snapshot.store.listing import block_lines
from snapshot.store.reader import Store
from snapshot.store.writer import write_store
from snapshot.text import visible

_IN_FULL = 4096  # A golden with up to this many elements is shown in full.
_FILE = click.Path(path_type=Path)


@click.group()
def main() -> None:
    """The git drivers of golden-snapshot."""


@main.command()
@click.argument("file", type=_FILE)
def text(file: Path) -> None:
    """Print a store as text. An unreadable one is described instead, since a failure here would end `git log`."""
    try:
        with Repository(Path.cwd()).open_file(file, "this file", "only its digest is shown") as store:
            sys.stdout.buffer.writelines(f"{line}\n".encode() for line in _readable_lines(store))
    except SnapshotError as error:
        with file.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        sys.stdout.buffer.write(f"# not read as a store: {visible(str(error))}\nsha256 {digest}\n".encode())


def _readable_lines(store: Store) -> Iterator[str]:
    yield f"# {visible(store.place.file)} on {store.place.hardware}"
    for golden in store.goldens():
        yield ""
        yield from block_lines(golden, whole=sum(leaf.length for leaf in golden.value.leaves) <= _IN_FULL)
        if golden.provenance:
            yield f"  {provenance_text(golden.provenance)}"
        if options := recorded_options_text(golden):
            yield visible(f"  checked with {options}")


@main.command()
@click.option("--ancestors", is_flag=True, help="The sides are two common ancestors, which git merges first.")
@click.argument("base", type=_FILE)
@click.argument("ours", type=_FILE)
@click.argument("theirs", type=_FILE)
@click.argument("name")
def merge(ancestors: bool, base: Path, ours: Path, theirs: Path, name: str) -> None:
    """Merge the store or listing NAME into OURS. Exit 1 is a conflict, for which git keeps every side.

    A golden on which the ancestors conflict is left out, so that it is a conflict unless the real sides agree on it.
    """
    try:
        is_clean = (_merge_store if name.endswith(".h5") else _merge_text)(base, ours, theirs, ancestors)
    except (SnapshotError, OSError) as error:
        warn(visible(f"snapshot: cannot merge {name}: {error}"))
        is_clean = False
    raise SystemExit(0 if is_clean else 1)


def _merge_store(base: Path, ours: Path, theirs: Path, ancestors: bool) -> bool:
    """Merge into `ours`, and return whether there was no conflict."""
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
        with merged.open("w+b") as out:
            write_store(out, place, [goldens[key] for key in sorted(goldens)])
        stack.close()
        shutil.copyfile(_into_lfs(merged) if in_lfs else merged, ours)
    if result.conflicts and not ancestors:
        warn(*conflict_lines(place, result), HOW_TO_DECIDE)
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
    ours.write_bytes(with_conflict_markers(head, *sides).encode(errors="surrogateescape"))
    return ancestors or not blocks.conflicts


if __name__ == "__main__":
    main()
