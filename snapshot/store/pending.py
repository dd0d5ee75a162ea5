"""Values that wait to be accepted. Each test and hardware gets one file, in the format of a store.

Every file has a unique name, so folders from several runs and machines can be merged.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from snapshot.errors import StoreError
from snapshot.store.files import make_pending_folder, refuse_links_out, replacing, writing
from snapshot.store.model import Golden, Place, Recorded, folder_of
from snapshot.store.reader import Store
from snapshot.store.schema import is_digest
from snapshot.store.writer import write_store
from snapshot.text import encode

_GIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class Commit(NamedTuple):
    id: str | None  # None before the first commit.
    digest: str | None  # That of its code with the changes applied. None if the clone lacked the commit.


class Code(NamedTuple):
    commits: tuple[Commit, ...]  # HEAD comes last. If that was a pull request's merge, its head comes first.
    changes: tuple[tuple[str, str | None], ...]  # Each uncommitted file, with git's id of its content, or None if gone.
    untracked: tuple[str, ...]  # The files and folders that git neither tracked nor ignored.


def parse_code(stored: Any) -> Code:
    """Return the code that a pending file describes. Raise ValueError, TypeError or KeyError if it is malformed."""
    code = Code(
        tuple(map(Commit._make, stored["commits"])),
        tuple((name, content) for name, content in stored["changes"]),
        tuple(stored["untracked"]),
    )
    git_ids = [*(commit.id for commit in code.commits), *(content for _, content in code.changes)]
    well_formed = (
        0 < len(code.commits) <= 2
        and all(commit.digest is None or is_digest(commit.digest) for commit in code.commits)
        and all(git_id is None or _GIT_ID.fullmatch(git_id) for git_id in git_ids)
        and all(type(name) is str for name in (*dict(code.changes), *code.untracked))
    )
    if not well_formed:
        raise ValueError("the code is malformed")
    return code


def node_hash(node: str) -> str:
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
        return node_hash(node) in self._paths

    def clear(self, node: str, hardware: Collection[str]) -> None:
        for path in self._paths.get(node_hash(node), ()):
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
    path = folder / folder_of(place.file) / f"{place.hardware}.{node_hash(node)}.{os.urandom(6).hex()}.h5"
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
        goldens = list(map(store.detached, store.keys()))
    match store.pending:
        case {"node": str(node), "replaces": list(replaces)} if len(replaces) == len(goldens) and all(
            digest is None or is_digest(digest) for digest in replaces
        ):
            try:
                code = parse_code(store.pending["code"]) if "code" in store.pending else None
            except (ValueError, TypeError, KeyError):
                raise store.damaged("what it says of the code that made it is malformed") from None
            for golden, digest in zip(goldens, replaces, strict=True):
                yield Pending(store.place, golden, node, digest, path, code, trust_statistics)
        case _:
            raise StoreError(f"{store.origin} holds no pending values; give the goldens-pending folder of a run")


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
