"""`snapshot resolve`: settle the stores that git left in conflict, from the versions in its index."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import click

from snapshot.errors import StoreError
from snapshot.git.merge import Clash, Merge, Side, clashes, marked, merge_stores, parse_listing
from snapshot.git.repository import Repository, find_repository
from snapshot.output import say, warn
from snapshot.project.config import Config, find_config
from snapshot.store.files import locked, replacing, saving, writing
from snapshot.store.listing import full_title, is_listing, listing
from snapshot.store.model import Golden, Key, Place, is_store, store_path
from snapshot.store.reader import Store, open_store
from snapshot.text import counted, visible

_BASE, _OURS, _THEIRS = 1, 2, 3  # The stages of git's index.
_STAGES = {_BASE: "the common ancestor", _OURS: "ours", _THEIRS: "theirs"}
_ADVICE = "keep one side whole with `git checkout --ours` or `--theirs`, `git add` it, and run this again"

Unmerged = Mapping[str, Mapping[int, str]]  # The blob of each stage, by git's name for the file.


@dataclass
class Resolution:
    resolved: list[str] = field(default_factory=list)  # The stores, as git names them.
    clashes: list[Clash] = field(default_factory=list)
    kept: int = 0  # The number of goldens kept from the working tree that neither side has.
    errors: list[StoreError] = field(default_factory=list)  # One for each store that was left unchanged.


def unmerged(repository: Repository, goldens: Path) -> Unmerged:
    """Return the stores and listings that are in conflict."""
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for entry in repository.entries("ls-files", "--unmerged", "-z", "--", repository.name_of(goldens)):
        about, _, name = entry.partition("\t")
        _, blob, stage = about.split()
        if _is_store_or_listing_name(repository, goldens, name):
            found[name][int(stage)] = blob
    own = {_sibling(name, ".h5") for name, blobs in found.items() if _holds_goldens(repository, name, blobs)}
    return {name: blobs for name, blobs in found.items() if _sibling(name, ".h5") in own}


def _holds_goldens(repository: Repository, name: str, blobs: Mapping[int, str]) -> bool:
    """Return whether a file is a store or a listing, rather than a user's own .h5 or .txt.

    An unreadable .h5 counts as a store if there is a listing beside it.
    """
    if name.endswith(".txt"):
        return any(is_listing(repository.run("cat-file", "blob", blob)) for blob in blobs.values())
    if is_listing(repository.ask("cat-file", "blob", f":0:{_sibling(name, '.txt')}") or ""):
        return True
    for blob in blobs.values():
        with suppress(StoreError), repository.open_blob(blob, name):
            return True
    return False


def resolve_stores(repository: Repository, goldens: Path, files: Unmerged, side: Side | None) -> Resolution:
    """Resolve and stage the stores in `files`. The caller holds the lock.

    Without a `side`, a store with conflicting goldens stays unmerged in the index.
    """
    result = Resolution()
    stores = {_sibling(name, ".h5") for name in files}
    # If git mistook one listing for a rename of another, it may have merged text into the wrong one.
    merged = repository.entries(
        "diff", "--cached", "--name-only", "--no-renames", "-z", "--", repository.name_of(goldens)
    )
    not_in_conflict = {
        _sibling(name, ".h5") for name in merged if _is_store_or_listing_name(repository, goldens, name)
    } - stores
    for name in sorted(not_in_conflict):
        with suppress(StoreError):  # The file is not in conflict, and may not be a store at all.
            if (repository.top / name).is_file() and _rewrite_listing(repository, goldens, name):
                _stage(repository, [_sibling(name, ".txt")])
    for name in sorted(stores):
        try:
            if name in files:
                paths = _resolve_store(repository, goldens, name, files[name], side, result)
            else:
                _rewrite_listing(repository, goldens, name)
                paths = [name]
        except StoreError as error:
            result.errors.append(error)
            continue
        if paths:
            _stage(repository, [*paths, *(_sibling(path, ".txt") for path in paths)])
            result.resolved.append(name)
    return result


def _resolve_store(
    repository: Repository, goldens: Path, name: str, blobs: Mapping[int, str], side: Side | None, result: Resolution
) -> list[str]:
    """Merge the versions of one store. Return the stores to stage, or none while a conflict is undecided."""
    clashes_before = len(result.clashes)
    with ExitStack() as stack:
        versions: dict[Place, dict[int, Store]] = defaultdict(dict)
        for stage, blob in blobs.items():
            store = stack.enter_context(repository.open_blob(blob, f"{name} in {_STAGES[stage]}", _ADVICE))
            versions[_place_of(goldens.resolve(), repository.top / name, store.place)][stage] = store
        for place, stages in versions.items():
            _merge_into(repository, goldens, place, stages, side, result)
    if side is None and len(result.clashes) > clashes_before:
        return []
    return [name, *(repository.name_of(store_path(goldens, place)) for place in versions)]


def _place_of(goldens: Path, path: Path, held: Place) -> Place:
    """Return where a version that git filed under `path` belongs.

    It follows a renamed test file, but keeps its own hardware.
    """
    if held.hardware != path.stem or store_path(goldens, held) == path:
        return held
    return Place(f"{path.parent.relative_to(goldens).as_posix()}.py", held.hardware)


def _merge_into(
    repository: Repository,
    goldens: Path,
    place: Place,
    stages: Mapping[int, Store],
    side: Side | None,
    result: Resolution,
) -> None:
    merge = merge_stores(stages.get(_BASE), stages.get(_OURS), stages.get(_THEIRS))
    sides = [store for stage, store in stages.items() if stage != _BASE]
    path = store_path(goldens, place)
    with ExitStack() as working:
        # Keep goldens that were accepted during the conflict. The user chose them, and they exist nowhere else.
        newer: dict[Key, Golden] = {}
        with suppress(StoreError):  # The file may be missing, or hold Git LFS pointers between conflict markers.
            now = working.enter_context(open_store(goldens, path))
            keys = now.keys()
            newer = {key: now.golden(key) for key in keys if all(one.digest(key) != now.digest(key) for one in sides)}
        merge = Merge(merge.settled | newer, {key: one for key, one in merge.conflicts.items() if key not in newer})
        both = _conflict_listing(place, merge) if merge.conflicts and side is None else None
        with saving(goldens, place, merge.taking(side).values()):
            working.close()
    if both:
        with replacing(path.with_suffix(".txt")) as out:
            out.write(both.encode())
    result.clashes += clashes(place, merge)
    result.kept += len(newer)


def _conflict_listing(place: Place, merge: Merge[Key, Golden]) -> str:
    sides = merge.taking("ours"), merge.taking("theirs")
    ours, theirs = (parse_listing(listing(place, [side[key] for key in sorted(side)])) for side in sides)
    assert ours and theirs
    return marked(ours.head, ours.blocks, theirs.blocks)


def _rewrite_listing(repository: Repository, goldens: Path, name: str) -> bool:
    """Rewrite a listing from the store in the working tree, and return whether it changed."""
    path = repository.top / name
    text = path.with_suffix(".txt")
    if not path.exists():
        if repository.entries("ls-files", "-z", "--", name):
            raise StoreError(f"{name} is missing; bring it back with `git checkout`, or drop it with `git rm`")
        with writing(text):
            text.unlink(missing_ok=True)
        return True
    with repository.open_file(path, name) as store:
        content = listing(store.place, store.goldens()).encode()
    if text.is_file() and text.read_bytes().replace(b"\r\n", b"\n") == content:
        return False
    with replacing(text) as out:
        out.write(content)
    return True


def _stage(repository: Repository, names: Iterable[str]) -> None:
    """Stage files. Unlike `git add`, this accepts a file that is in neither the index nor the working tree."""
    repository.run("update-index", "--add", "--remove", "--", *names)


def _is_store_or_listing_name(repository: Repository, goldens: Path, name: str) -> bool:
    path = repository.top / name
    return path.suffix in (".h5", ".txt") and is_store(path.with_suffix(".h5")) and path.parent != goldens.resolve()


def _sibling(name: str, suffix: str) -> str:
    return str(PurePosixPath(name).with_suffix(suffix))


HOW_TO_DECIDE = "keep one side with `snapshot resolve --ours` or `--theirs`, then run the tests"


def clash_lines(clashes: Sequence[Clash], label: str = "conflict") -> Iterator[str]:
    """Yield a line for every conflict. The list is never shortened, since the user must decide each one."""
    for place, key, digests in clashes:
        if digests.ours and digests.theirs:
            how = "changed" if digests.base else "added"
            what = f"{how} on both sides (ours {digests.ours[:12]}, theirs {digests.theirs[:12]})"
        else:
            what = "changed in ours, deleted in theirs" if digests.ours else "deleted in ours, changed in theirs"
        yield f"{label}: {full_title(place, key)}: {what}"


def resolution_lines(result: Resolution, side: Side | None) -> Iterator[str]:
    yield from (f"resolved {visible(name)}" for name in result.resolved)
    if result.kept:
        yield f"kept {counted(result.kept, 'golden')} accepted since the conflict arose"
    yield from clash_lines(result.clashes, f"took {side}" if side else "conflict")
    if result.clashes and not side:
        yield f"the .txt beside each store shows both sides; {HOW_TO_DECIDE}"
    elif result.resolved and not result.errors:
        yield "the stores and their listings are staged; go on with git"
    elif not result.errors:
        yield "no store is in conflict"


def resolve(config: Config, side: Side | None) -> int:
    """Resolve the stores that are in conflict, and return the exit code."""
    repository = find_repository(config.goldens)
    result = Resolution()
    if files := unmerged(repository, config.goldens):
        with locked(config.pending):
            result = resolve_stores(repository, config.goldens, files, side)
    say(*resolution_lines(result, side))
    warn(*(visible(str(error)) for error in result.errors))
    return 2 if result.errors else 1 if result.clashes and not side else 0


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

    \b
    Example:
      git merge main || snapshot resolve
    """
    if ours and theirs:
        raise click.UsageError("give --ours or --theirs, not both")
    raise SystemExit(resolve(find_config(), "ours" if ours else "theirs" if theirs else None))
