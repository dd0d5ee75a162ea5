"""`snapshot resolve`: settle the stores that git left in conflict, from the versions in its index."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath

import click

from snapshot.commands.options import find_config
from snapshot.errors import StoreError
from snapshot.git.merge import (
    HOW_TO_DECIDE,
    Merge,
    Side,
    conflict_lines,
    merge_stores,
    parse_listing,
    with_conflict_markers,
)
from snapshot.git.repository import find_repository
from snapshot.git.unseen import WorkingTree
from snapshot.output import say, warn
from snapshot.store.files import locked, replacing, saving, writing
from snapshot.store.listing import is_listing, listing, lost_titles
from snapshot.store.model import Golden, Key, Place, is_store, store_path
from snapshot.store.reader import Store, open_store
from snapshot.text import counted, some, visible

_BASE, _OURS, _THEIRS = 1, 2, 3  # The stages of git's index.
_STAGES = {_BASE: "the common ancestor", _OURS: "ours", _THEIRS: "theirs"}
_ADVICE = "keep one side whole with `git checkout --ours` or `--theirs`, `git add` it, and run this again"

_Blobs = Mapping[int, str]  # The blob of each stage of one file.


@click.command("resolve")
@click.option(
    "--ours", is_flag=True, help="Where both sides changed a golden, keep ours (in a rebase: the upstream's)."
)
@click.option("--theirs", is_flag=True, help="Where both sides changed a golden, keep theirs (in a rebase: yours).")
def command(ours: bool, theirs: bool) -> None:
    """Settle a git conflict in stores, golden by golden, rewrite their .txt, and stage both.

    Run it when a merge, rebase or cherry-pick has stopped; it needs no `snapshot init`. A golden that both
    sides changed is named, and its store stays in conflict (exit 1) until you choose a side. Goldens that only
    one side changed are merged whichever you choose.

    It also settles a store that one side deleted.

    \b
    Example:
      git merge main || snapshot resolve
    """
    if ours and theirs:
        raise click.UsageError("give --ours or --theirs, not both")
    config = find_config()
    resolver = _Resolver(config.goldens, "ours" if ours else "theirs" if theirs else None)
    if files := resolver.files_in_conflict():
        with locked(config.pending):
            resolver.resolve(files)
    say(*resolver.lines())
    warn(*(visible(str(error)) for error in resolver.errors))
    raise SystemExit(2 if resolver.errors else 1 if resolver.is_undecided else 0)


class _Resolver:
    """Resolves stores, and keeps count of what it did. Files go by git's names for them."""

    def __init__(self, goldens: Path, side: Side | None) -> None:
        self.errors: list[StoreError] = []  # One for each store that was left unchanged.
        self._repository = find_repository(goldens)
        self._goldens = goldens
        self._tree = WorkingTree(goldens)
        self._side = side
        self._resolved: list[str] = []
        self._conflicts: list[str] = []  # A line for each golden that both sides changed.
        self._losses: list[str] = []  # A line for each listing that had values which its store lacks.
        self._kept = 0  # The number of goldens kept from the working tree that neither side has.

    @property
    def is_undecided(self) -> bool:
        return bool(self._conflicts) and not self._side

    def files_in_conflict(self) -> dict[str, _Blobs]:
        """Return the stores and listings that are unmerged in the index."""
        found: dict[str, dict[int, str]] = defaultdict(dict)
        for entry in self._entries("ls-files", "--unmerged"):
            about, _, name = entry.partition("\t")
            _, blob, stage = about.split()
            if self._is_named_like_ours(name):
                found[name][int(stage)] = blob
        stores = {_sibling(name, ".h5") for name, blobs in found.items() if self._holds_goldens(name, blobs)}
        return {name: blobs for name, blobs in found.items() if _sibling(name, ".h5") in stores}

    def resolve(self, files: Mapping[str, _Blobs]) -> None:
        """Resolve and stage the stores. Without a side, one with conflicting goldens stays unmerged in the index."""
        stores = {_sibling(name, ".h5") for name in files}
        # If git mistook one listing for a rename of another, it may have merged text into the wrong one.
        merged = filter(self._is_named_like_ours, self._entries("diff", "--cached", "--name-only", "--no-renames"))
        for name in sorted({_sibling(name, ".h5") for name in merged} - stores):
            with suppress(StoreError):  # The file is not in conflict, and may not be a store at all.
                if (self._repository.top / name).is_file() and self._rewrite_listing(name):
                    self._stage(_sibling(name, ".txt"))
        for name in sorted(stores):
            try:
                if name in files:
                    done = self._resolve_store(name, files[name])
                else:
                    self._rewrite_listing(name)
                    done = [name]
            except StoreError as error:
                self.errors.append(error)
                continue
            if done:
                self._stage(*done, *(_sibling(store, ".txt") for store in done))
                self._resolved.append(name)

    def lines(self) -> Iterator[str]:
        yield from (f"resolved {visible(name)}" for name in self._resolved)
        if self._kept:
            yield f"kept {counted(self._kept, 'golden')} accepted since the conflict arose"
        yield from self._losses
        yield from self._conflicts
        if self.is_undecided:
            yield f"the .txt beside each store shows both sides; {HOW_TO_DECIDE}"
        elif self._resolved and not self.errors:
            yield "the stores and their listings are staged; go on with git"
        elif not self.errors:
            yield "no store is in conflict"

    def _resolve_store(self, name: str, blobs: _Blobs) -> list[str]:
        """Merge the versions of one store. Return the stores to stage, or none while a conflict is undecided."""
        repository, conflicts_before = self._repository, len(self._conflicts)
        with ExitStack() as stack:
            versions: dict[Place, dict[int, Store]] = defaultdict(dict)
            for stage, blob in blobs.items():
                store = stack.enter_context(repository.open_blob(blob, f"{name} in {_STAGES[stage]}", _ADVICE))
                versions[_place_of(self._goldens.resolve(), repository.top / name, store.place)][stage] = store
            for place, stages in versions.items():
                self._merge_into(place, stages)
        if self._side is None and len(self._conflicts) > conflicts_before:
            return []
        return [name, *(repository.name_of(store_path(self._goldens, place)) for place in versions)]

    def _merge_into(self, place: Place, stages: Mapping[int, Store]) -> None:
        merge = merge_stores(stages.get(_BASE), stages.get(_OURS), stages.get(_THEIRS))
        sides = [store for stage, store in stages.items() if stage != _BASE]
        path = store_path(self._goldens, place)
        self._tree.require_checked_out(path)
        with ExitStack() as working:
            # Keep goldens that were accepted during the conflict. The user chose them, and they exist nowhere else.
            newer: dict[Key, Golden] = {}
            with suppress(StoreError):  # The file may be missing, or hold Git LFS pointers between conflict markers.
                now = working.enter_context(open_store(self._goldens, path))
                newer = {
                    one.key: one
                    for one in now.goldens()
                    if all(side.digest(one.key) != one.value.digest for side in sides)
                }
            merge = Merge(merge.settled | newer, {key: one for key, one in merge.conflicts.items() if key not in newer})
            both_sides = _conflict_listing(place, merge) if merge.conflicts and self._side is None else None
            with saving(self._goldens, place, merge.taking(self._side).values()):
                working.close()
        if both_sides:
            with replacing(path.with_suffix(".txt")) as out:
                out.write(both_sides.encode())
        self._conflicts += conflict_lines(place, merge, f"took {self._side}" if self._side else "conflict")
        self._kept += len(newer)

    def _rewrite_listing(self, name: str) -> bool:
        """Rewrite a listing from the store in the working tree, and return whether it changed."""
        path = self._repository.top / name
        text = path.with_suffix(".txt")
        if not path.exists():
            if self._repository.entries("ls-files", "-z", "--", name):
                raise StoreError(f"{name} is missing; bring it back with `git checkout`, or drop it with `git rm`")
            with writing(text):
                text.unlink(missing_ok=True)
            return True
        with self._repository.open_file(path, name) as store:
            content, digests = listing(store.place, store.goldens()).encode(), store.digests()
        old = text.read_bytes().replace(b"\r\n", b"\n") if text.is_file() else b""
        if old == content:
            return False
        if lost := sorted(lost_titles(old, digests)):
            lacks = f"{visible(name)} lacks {counted(len(lost), 'value')} that its listing had: {visible(some(lost))}"
            self._losses.append(f"{lacks}; if you kept only one side's store by mistake, abort and merge again")
        with replacing(text) as out:
            out.write(content)
        return True

    def _holds_goldens(self, name: str, blobs: _Blobs) -> bool:
        """Return whether a file is a store or a listing, rather than a user's own .h5 or .txt.

        An unreadable .h5 counts as a store if there is a listing beside it.
        """
        repository = self._repository
        if name.endswith(".txt"):
            return any(is_listing(repository.run("cat-file", "blob", blob)) for blob in blobs.values())
        if is_listing(repository.ask("cat-file", "blob", f":0:{_sibling(name, '.txt')}") or ""):
            return True
        for blob in blobs.values():
            with suppress(StoreError), repository.open_blob(blob, name):
                return True
        return False

    def _is_named_like_ours(self, name: str) -> bool:
        path = self._repository.top / name
        is_in_subfolder = path.parent != self._goldens.resolve()
        return path.suffix in (".h5", ".txt") and is_store(path.with_suffix(".h5")) and is_in_subfolder

    def _entries(self, *arguments: str) -> list[str]:
        """Return what a git command lists in the folder of goldens."""
        return self._repository.entries(*arguments, "-z", "--", self._repository.name_of(self._goldens))

    def _stage(self, *names: str) -> None:
        """Stage files. Unlike `git add`, this accepts a file that is in neither the index nor the working tree."""
        self._repository.run("update-index", "--add", "--remove", "--", *names)


def _place_of(goldens: Path, path: Path, held: Place) -> Place:
    """Return where a version that git filed under `path` belongs.

    It follows a renamed test file, but keeps its own hardware.
    """
    if held.hardware != path.stem or store_path(goldens, held) == path:
        return held
    return Place(f"{path.parent.relative_to(goldens).as_posix()}.py", held.hardware)


def _conflict_listing(place: Place, merge: Merge[Key, Golden]) -> str:
    sides = merge.taking("ours"), merge.taking("theirs")
    ours, theirs = (parse_listing(listing(place, side.values())) for side in sides)
    assert ours and theirs
    return with_conflict_markers(ours.head, ours.blocks, theirs.blocks)


def _sibling(name: str, suffix: str) -> str:
    return str(PurePosixPath(name).with_suffix(suffix))
