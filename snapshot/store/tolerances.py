"""Find, read and write the tolerances.toml beside the stores of a test file."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from snapshot.errors import StoreError
from snapshot.store.model import Key, Place, folder_of
from snapshot.store.tolerances_format import ADVICE, Entry, parse_tolerances, tolerances_text

NAME = "tolerances.toml"


def tolerances_path(goldens: Path, file: str) -> Path:
    return goldens / folder_of(file) / NAME


def all_tolerances(goldens: Path) -> list[Path]:
    return sorted(goldens.glob(f"*/**/{NAME}"))


def tolerances_origin(goldens: Path, path: Path) -> str:
    return path.relative_to(goldens.parent).as_posix()


def read_tolerances(goldens: Path, path: Path) -> list[Entry]:
    """Return the entries of a tolerances.toml. A missing file has none."""
    origin = tolerances_origin(goldens, path)
    try:
        if path.is_file():
            return parse_tolerances(path.read_bytes(), origin)
        if path.exists() or path.is_symlink():
            raise StoreError(f"{origin} is not a file; {ADVICE}")
    except OSError as error:
        raise StoreError(f"cannot read {origin}: {error.strerror}; check its permissions") from None
    return []


def write_tolerances(goldens: Path, path: Path, entries: Iterable[Entry]) -> None:
    """Write a tolerances.toml, or delete it if there are no entries. The caller holds the lock."""
    from snapshot.store.files import refuse_links_out, remove_empty_folders, replacing, writing

    refuse_links_out(path.parent, goldens)
    if entries := list(entries):
        with replacing(path) as out:
            out.write(tolerances_text(entries).encode())
    else:
        with writing(path):
            path.unlink(missing_ok=True)
        remove_empty_folders(path.parent, goldens)


def move_tolerances(goldens: Path, moves: Mapping[tuple[Place, Key], tuple[Place, Key] | None]) -> None:
    """Move entries along with their goldens, and drop those whose destination is None. The caller holds the lock."""
    files = {end[0].file for move in moves.items() for end in move if end}
    old = {file: read_tolerances(goldens, tolerances_path(goldens, file)) for file in sorted(files)}
    destinations = set(moves.values())
    new: dict[str, list[Entry]] = defaultdict(list)
    for file, entries in old.items():
        for entry in entries:
            here = Place(file, entry.hardware), entry.key
            if there := moves.get(here, None if here in destinations else here):
                new[there[0].file].append(replace(entry, hardware=there[0].hardware, key=there[1]))
    # Files that gain entries are written first, so that no entry is lost if the process is killed.
    for file in sorted(old, key=lambda file: len(old[file]) - len(new[file])):
        if new[file] != old[file]:
            write_tolerances(goldens, tolerances_path(goldens, file), new[file])
