"""Values that wait to be accepted. Each test and hardware gets one file, in the format of a store.

Every file has a unique name, so folders from several runs and machines can be merged.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest

from snapshot.errors import StoreError
from snapshot.store.files import make_pending_folder, refuse_links_out, replacing, writing
from snapshot.store.model import Golden, Place, Recorded, folder_of
from snapshot.store.reader import Store
from snapshot.store.schema import Digest
from snapshot.store.writer import write_store
from snapshot.text import encode

_GitId = Annotated[str, msgspec.Meta(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})\Z")]


class Commit(NamedTuple):
    id: _GitId | None  # None before the first commit.
    digest: Digest | None  # That of its code with the changes applied. None if the clone lacked the commit.


class Code(NamedTuple):
    """What a pending file remembers of the code that made its values."""

    # HEAD comes last. If that was a pull request's merge, its head comes first.
    commits: Annotated[tuple[Commit, ...], msgspec.Meta(min_length=1, max_length=2)]
    changes: tuple[tuple[str, _GitId | None], ...]  # Each uncommitted file, with git's id of it, or None if it is gone.
    untracked: tuple[str, ...]  # A digest of the name of each file and folder that git neither tracked nor ignored.
    checkout: Digest | None = None  # It tells the working tree of the run from any other.
    imported: tuple[tuple[Digest, _GitId], ...] = ()  # The name's digest and git's id of each untracked, imported file.


class _Metadata(msgspec.Struct):
    """What a pending file's index holds beyond a store's."""

    node: str
    replaces: list[Digest | None]
    code: Any = msgspec.UNSET


def _node_hash(node: str) -> str:
    return xxh3_64_hexdigest(encode(node))


class Leftovers:
    """The pending files of one test file, by the test that left them."""

    def __init__(self, folder: Path, file: str) -> None:
        self._paths: dict[str, list[Path]] = defaultdict(list)
        for path in (folder / folder_of(file)).glob("*.*.*.h5"):
            self.add(path)

    def add(self, path: Path) -> None:
        self._paths[path.name.rsplit(".", 3)[1]].append(path)

    def has(self, node: str) -> bool:
        return _node_hash(node) in self._paths

    def clear(self, node: str, hardware: Collection[str]) -> None:
        for path in self._paths.get(_node_hash(node), ()):
            if path.name.rsplit(".", 3)[0] in hardware:
                with writing(path):
                    path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Pending:
    place: Place
    golden: Golden
    node: str  # The node id of the test that left it.
    replaces: str | None  # The digest of this hardware's own golden at that time.
    path: Path | None = None  # None until it is written.
    code: Code | None = None  # The code that made it. None outside git, and in format 1.
    has_true_statistics: bool = False  # Whether they come from a file that nobody but this run has had.

    @property
    def recorded(self) -> Recorded:
        return Recorded(self.place, self.golden)


def write_pending(folder: Path, values: Sequence[Pending]) -> Path:
    """Write the values of one test on one hardware."""
    place, node = values[0].place, values[0].node
    path = folder / folder_of(place.file) / f"{place.hardware}.{_node_hash(node)}.{os.urandom(6).hex()}.h5"
    with writing(folder):
        make_pending_folder(folder)
    refuse_links_out(path.parent, folder)
    _write(path, values)
    return path


def _write(path: Path, values: Sequence[Pending]) -> None:
    values = sorted(values, key=lambda value: value.golden.key)
    metadata: dict[str, object] = {"node": values[0].node, "replaces": [value.replaces for value in values]}
    if code := values[0].code:
        metadata["code"] = code._asdict()
    with replacing(path, sync=False) as out:  # Syncing is not needed: damage is detected, and a rerun remakes it.
        write_store(out, values[0].place, [value.golden for value in values], metadata)


def is_pending_name(name: str) -> bool:
    """Return whether a name is that of a pending file. Hidden files are unfinished writes or macOS metadata."""
    return name.endswith(".h5") and not name.startswith(".")


def pending_files(folder: Path) -> list[Path]:
    """Return the pending files at any depth, since artifacts are unpacked into subfolders."""
    return [path for path in sorted(folder.rglob("*.h5")) if is_pending_name(path.name)]


def read_pending_file(path: Path, origin: str | None = None, *, trust_statistics: bool = False) -> Iterator[Pending]:
    with Store.open(path, origin, "delete it, or run `snapshot reject`, and run its test again") as store:
        goldens = store.goldens()
    try:
        metadata = msgspec.convert(store.pending, _Metadata)
        replaced = list(zip(goldens, metadata.replaces, strict=True))
    except (msgspec.ValidationError, ValueError):
        advice = "give the goldens-pending folder of a run"
        raise StoreError(f"{store.origin} holds no pending values; {advice}") from None
    code = None
    if metadata.code is not msgspec.UNSET:
        try:
            fields = Code._field_defaults | metadata.code
            code = msgspec.convert([fields[name] for name in Code._fields], Code)
        except (msgspec.ValidationError, TypeError, KeyError):
            raise store.damaged("what it says of the code that made it is malformed") from None
    for golden, digest in replaced:
        yield Pending(store.place, golden, metadata.node, digest, path, code, trust_statistics)


def read_pending(folder: Path, *, skip_unreadable: bool = False) -> list[Pending]:
    values: list[Pending] = []
    for path in pending_files(folder):
        with suppress(StoreError) if skip_unreadable else nullcontext():
            values += read_pending_file(path)
    return values


def copy_pending(folder: Path, values: Iterable[Pending]) -> None:
    """Write values that were read from pending files into `folder`, grouped as they were."""
    by_file: dict[Path | None, list[Pending]] = defaultdict(list)
    for value in values:
        by_file[value.path].append(value)
    for group in by_file.values():
        write_pending(folder, group)


def drop(done: Iterable[Pending], among: Iterable[Pending]) -> None:
    """Remove the values in `done` from their files. `among` must hold every value in those files."""
    gone = {(value.path, value.golden.key) for value in done}
    left: dict[Path, list[Pending]] = {path: [] for path, _ in gone if path}
    for value in among:
        if value.path in left and (value.path, value.golden.key) not in gone:
            left[value.path].append(value)
    for path, values in left.items():
        if values:
            _write(path, values)
        else:
            with writing(path):
                path.unlink(missing_ok=True)
