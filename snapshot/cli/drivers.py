"""What git runs after `snapshot init`, as `python -m snapshot.cli.drivers`, in the top folder of the clone."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from snapshot.errors import SnapshotError, StoreError
from snapshot.report.conflicts import HOW_TO_DECIDE, clash_lines
from snapshot.report.readable import readable_lines
from snapshot.store.git import Repository, is_pointer
from snapshot.store.merge import clashes, merge_places, merge_stores
from snapshot.store.merge_listing import marked, merge_listings, parse_listing
from snapshot.store.writer import write_store
from snapshot.text import visible

_FILE = click.Path(path_type=Path)


@click.group()
def main() -> None:
    """The git drivers of golden-snapshot."""


@main.command()
@click.argument("file", type=_FILE)
def text(file: Path) -> None:
    """Print a store as text. An unreadable one is described: a failure here would end all of `git log`."""
    try:
        with Repository(Path.cwd()).open_file(file, "this file", "only its digest is shown") as store:
            sys.stdout.buffer.writelines(f"{line}\n".encode() for line in readable_lines(store))
    except SnapshotError as error:
        with file.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        sys.stdout.buffer.write(f"# not read as a store: {visible(str(error))}\nsha256 {digest}\n".encode())


@main.command()
@click.option("--ancestors", is_flag=True, help="The sides are two common ancestors, which git merges first.")
@click.argument("base", type=_FILE)
@click.argument("ours", type=_FILE)
@click.argument("theirs", type=_FILE)
@click.argument("name")
def merge(ancestors: bool, base: Path, ours: Path, theirs: Path, name: str) -> None:
    """Merge the store or listing NAME into OURS. Exit 1 is a conflict, for which git keeps every side.

    A golden on which ancestors clash is left out, so that it is a conflict unless the real sides agree on it.
    """
    try:
        if name.endswith(".h5"):
            clean = _merge_store(base, ours, theirs, ancestors)
        else:
            clean = _merge_text(base, ours, theirs, ancestors)
    except (SnapshotError, OSError) as error:
        click.echo(visible(f"snapshot: cannot merge {name}: {error}"), err=True)
        clean = False
    raise SystemExit(0 if clean else 1)


def _merge_store(base: Path, ours: Path, theirs: Path, ancestors: bool) -> bool:
    repository = Repository(Path.cwd())
    in_lfs = any(map(is_pointer, (base, ours, theirs)))
    advice = "keep one side whole with `git checkout --ours` or `--theirs`"
    with tempfile.TemporaryDirectory(prefix="snapshot-") as scratch, ExitStack() as stack:
        our = stack.enter_context(repository.open_file(ours, "our side", advice))
        their = stack.enter_context(repository.open_file(theirs, "their side", advice))
        old = None
        if base.stat().st_size:  # git gives an empty file where both sides added the store
            old = stack.enter_context(repository.open_file(base, "the common ancestor", advice))
        place = merge_places(old.place if old else None, our.place, their.place)
        if place is None:
            raise StoreError("git has paired it with the store of another file or hardware; run `snapshot resolve`")
        result = merge_stores(old, our, their)
        goldens = result.settled if ancestors else result.taking(None)
        if not goldens and not ancestors:  # a driver cannot delete a file
            raise StoreError("between them, the two sides delete all its goldens; run `snapshot resolve`")
        merged = Path(scratch, "merged.h5")
        with merged.open("wb") as out:
            write_store(out, place, [goldens[key] for key in sorted(goldens)])
        stack.close()
        shutil.copyfile(_into_lfs(merged) if in_lfs else merged, ours)
    if result.conflicts and not ancestors:
        click.echo("\n".join([*clash_lines(clashes(place, result)), HOW_TO_DECIDE]), err=True)
        return False
    return True


def _into_lfs(store: Path) -> Path:
    """Gives its pointer, since git takes a driver's result as it is.

    Git LFS is not told a name: it would cut the store short if the file of that name is a pointer itself.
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
    if not our or not their or (texts[0] and not old):  # someone's own file: do as git would have
        labels = ("-L", "ours", "-L", "base", "-L", "theirs")
        return subprocess.run(["git", "merge-file", *labels, ours, base, theirs]).returncode == 0
    if not (merged := merge_listings(old, our, their)):
        return False
    head, blocks = merged
    sides = (blocks.settled, blocks.settled) if ancestors else (blocks.taking("ours"), blocks.taking("theirs"))
    ours.write_bytes(marked(head, *sides).encode(errors="surrogateescape"))
    return ancestors or not blocks.conflicts


if __name__ == "__main__":
    main()
