"""Settle the stores that git left in conflict, from the versions in its index. No driver is needed for that."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from snapshot.errors import StoreError
from snapshot.git.merge_listings import marked, parse_listing
from snapshot.git.merge_stores import Clash, Merge, Side, clashes, merge_stores
from snapshot.git.repository import Repository
from snapshot.store.files import replacing, saving, writing
from snapshot.store.listing import is_listing, listing
from snapshot.store.model import Golden, Key, Place, is_store, store_path
from snapshot.store.reader import Store, open_store

_BASE, _OURS, _THEIRS = 1, 2, 3  # git's stages
_STAGES = {_BASE: "the common ancestor", _OURS: "ours", _THEIRS: "theirs"}
_ADVICE = "keep one side whole with `git checkout --ours` or `--theirs`, `git add` it, and run this again"

Unmerged = Mapping[str, Mapping[int, str]]  # the blob of each stage, by git's name of the file


@dataclass
class Resolution:
    resolved: list[str] = field(default_factory=list)  # as git names them
    clashes: list[Clash] = field(default_factory=list)
    kept: int = 0  # goldens that the working tree had and neither side has
    errors: list[StoreError] = field(default_factory=list)  # one for each store that stayed as it was


def unmerged(repository: Repository, goldens: Path) -> Unmerged:
    """The stores and listings in conflict."""
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for entry in repository.entries("ls-files", "--unmerged", "-z", "--", repository.name_of(goldens)):
        about, _, name = entry.partition("\t")
        _, blob, stage = about.split()
        if _may_be_ours(repository, goldens, name):
            found[name][int(stage)] = blob
    own = {_sibling(name, ".h5") for name, blobs in found.items() if _holds_goldens(repository, name, blobs)}
    return {name: blobs for name, blobs in found.items() if _sibling(name, ".h5") in own}


def _holds_goldens(repository: Repository, name: str, blobs: Mapping[int, str]) -> bool:
    """A user's own .txt or .h5 may lie among the stores. A listing beside it vouches for an unreadable store."""
    if name.endswith(".txt"):
        return any(is_listing(repository.run("cat-file", "blob", blob)) for blob in blobs.values())
    if is_listing(repository.ask("cat-file", "blob", f":0:{_sibling(name, '.txt')}") or ""):
        return True
    for blob in blobs.values():
        with suppress(StoreError), repository.open_blob(blob, name):
            return True
    return False


def resolve_stores(repository: Repository, goldens: Path, files: Unmerged, side: Side | None) -> Resolution:
    """The caller holds the lock. Without a side, a store in which goldens clash stays unmerged in the index."""
    result = Resolution()
    stores = {_sibling(name, ".h5") for name in files}
    # git may have merged the text of a listing into another store's, where it took one for the other renamed.
    merged = repository.entries(
        "diff", "--cached", "--name-only", "--no-renames", "-z", "--", repository.name_of(goldens)
    )
    beside = {_sibling(name, ".h5") for name in merged if _may_be_ours(repository, goldens, name)} - stores
    for name in sorted(beside):
        with suppress(StoreError):  # not in conflict, and perhaps no store
            if (repository.top / name).is_file() and _relist(repository, goldens, name):
                _stage(repository, [_sibling(name, ".txt")])
    for name in sorted(stores):
        try:
            if name in files:
                paths = _settle(repository, goldens, name, files[name], side, result)
            else:
                _relist(repository, goldens, name)
                paths = [name]
        except StoreError as error:
            result.errors.append(error)
            continue
        if paths:
            _stage(repository, [*paths, *(_sibling(path, ".txt") for path in paths)])
            result.resolved.append(name)
    return result


def _settle(
    repository: Repository, goldens: Path, name: str, blobs: Mapping[int, str], side: Side | None, result: Resolution
) -> list[str]:
    """Gives the stores to stage: none while a conflict is undecided."""
    known = len(result.clashes)
    with ExitStack() as stack:
        versions: dict[Place, dict[int, Store]] = defaultdict(dict)
        for stage, blob in blobs.items():
            store = stack.enter_context(repository.open_blob(blob, f"{name} in {_STAGES[stage]}", _ADVICE))
            versions[_home(goldens.resolve(), repository.top / name, store.place)][stage] = store
        for place, stages in versions.items():
            _merge_into(repository, goldens, place, stages, side, result)
    if side is None and len(result.clashes) > known:
        return []
    return [name, *(repository.name_of(store_path(goldens, place)) for place in versions)]


def _home(goldens: Path, path: Path, held: Place) -> Place:
    """Where a version that git filed under `path` belongs: it follows a renamed test file, but keeps its hardware."""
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
        # An update or an accept during the conflict is a decision, and its values exist nowhere else.
        newer: dict[Key, Golden] = {}
        with suppress(StoreError):  # absent, or Git LFS pointers between conflict markers
            now = working.enter_context(open_store(goldens, path))
            keys = now.keys()
            newer = {key: now.golden(key) for key in keys if all(one.digest(key) != now.digest(key) for one in sides)}
        merge = Merge(merge.settled | newer, {key: one for key, one in merge.conflicts.items() if key not in newer})
        both = _both_sides(place, merge) if merge.conflicts and side is None else None
        with saving(goldens, place, merge.taking(side).values()):
            working.close()
    if both:
        with replacing(path.with_suffix(".txt")) as out:
            out.write(both.encode())
    result.clashes += clashes(place, merge)
    result.kept += len(newer)


def _both_sides(place: Place, merge: Merge[Key, Golden]) -> str:
    ours, theirs = (
        parse_listing(listing(place, _in_order(one))) for one in (merge.taking("ours"), merge.taking("theirs"))
    )
    assert ours and theirs
    return marked(ours.head, ours.blocks, theirs.blocks)


def _in_order(goldens: Mapping[Key, Golden]) -> list[Golden]:
    return [goldens[key] for key in sorted(goldens)]


def _relist(repository: Repository, goldens: Path, name: str) -> bool:
    """Derive a listing anew from the store of the working tree, and say whether that changed it."""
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
    """Unlike `git add`, this takes a file that is neither in the index nor in the working tree."""
    repository.run("update-index", "--add", "--remove", "--", *names)


def _may_be_ours(repository: Repository, goldens: Path, name: str) -> bool:
    path = repository.top / name
    return path.suffix in (".h5", ".txt") and is_store(path.with_suffix(".h5")) and path.parent != goldens.resolve()


def _sibling(name: str, suffix: str) -> str:
    return str(PurePosixPath(name).with_suffix(suffix))
