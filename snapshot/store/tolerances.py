"""The tolerances.toml beside the stores of a test file, which holds what `snapshot calibrate` measured."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from snapshot.errors import StoreError, unknown
from snapshot.hardware.ids import is_id
from snapshot.store.model import Key, Place, folder_of
from snapshot.text import visible
from snapshot.values.statistics import Deviation

FORMAT_VERSION = 1

_HEAD = f"""\
# Written by `snapshot calibrate`. Tolerances in tests and in pyproject.toml win over these.
# `same` is the bound on the setup that recorded the golden, `other` on any other, and `noise` was measured.
# Figures are of |actual - golden| / (|golden| + scale); for log-probabilities, of |actual - golden|.
format_version = {FORMAT_VERSION}
"""
ADVICE = "mend it, restore it from git, or delete it and run `snapshot calibrate`"


class Noise(NamedTuple):
    machine: str  # The hardware that the command ran on, or that an artifact came from.
    run: str  # The settings of the run. Empty for an artifact.
    same_setup: bool
    measured: Deviation

    @property
    def source(self) -> str:
        return f"{self.run} on {self.machine}" if self.run else f"an artifact of {self.machine}"


@dataclass(frozen=True)
class Entry:
    """The bounds of one array of one hardware's golden."""

    key: Key
    hardware: str
    path: str
    digest: str  # The digest of the array that was measured.
    same: Deviation
    other: Deviation
    noise: tuple[Noise, ...]

    @property
    def identity(self) -> tuple[Key, str, str]:
        return self.key, self.hardware, self.path


def tolerances_text(entries: Iterable[Entry]) -> str:
    ordered = sorted(entries, key=lambda entry: entry.identity)
    return _HEAD + "".join(f"{line}\n" for entry in ordered for line in _lines(entry))


def _lines(entry: Entry) -> Iterator[str]:
    yield "\n[[tolerance]]"
    texts = {**entry.key._asdict(), "path": entry.path, "hardware": entry.hardware, "digest": entry.digest}
    yield from (f"{name} = {_quoted(text)}" for name, text in texts.items() if text or name not in ("dtype", "path"))
    yield f"same = {{ {_figures(entry.same)} }}"
    yield f"other = {{ {_figures(entry.other)} }}"
    yield "noise = ["
    for noise in entry.noise:
        source = f"on = {_quoted(noise.machine)}" + (f", run = {_quoted(noise.run)}" if noise.run else "")
        yield f'    {{ setup = "{"same" if noise.same_setup else "other"}", {_figures(noise.measured)}, {source} }},'
    yield "]"


def _figures(figures: Deviation) -> str:
    return ", ".join(f"{name} = {figure!r}" for name, figure in figures._asdict().items() if figure is not None)


def _quoted(text: str) -> str:
    """Return text as a TOML value.

    TOML cannot hold a lone surrogate, so such text becomes a list of texts and code points.
    """
    if len(pieces := re.split("([\ud800-\udfff])", text)) > 1:
        return f"[{', '.join(str(ord(piece)) if at % 2 else _quoted(piece) for at, piece in enumerate(pieces))}]"
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    if visible(text) != text:
        text = "".join(letter if visible(letter) == letter else f"\\U{ord(letter):08x}" for letter in text)
    return f'"{text}"'


def parse_tolerances(data: bytes, origin: str) -> list[Entry]:
    import tomllib

    where = ""
    try:
        table = tomllib.loads(data.decode("utf-8-sig"))
        version = table.get("format_version")
        if type(version) is not int or version < 1:
            raise ValueError("it has no format_version")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{origin} has format version {version}, which is newer than version {FORMAT_VERSION} "
                "that this release reads; upgrade golden-snapshot"
            )
        entries = {}
        for number, given in enumerate(_list(_table(table, (), ("format_version", "tolerance")), "tolerance"), 1):
            where = f"[[tolerance]] number {number}: "
            entry = _entry(given)
            if entry.identity in entries:
                raise ValueError("an earlier one is for the same array")
            entries[entry.identity] = entry
        return list(entries.values())
    except (ValueError, OverflowError, RecursionError) as error:
        raise StoreError(f"{origin} is damaged: {where}{str(error).removesuffix('?')}; {ADVICE}") from None


def _entry(given: object) -> Entry:
    table = _table(given, ("test", "name", "hardware", "digest", "same", "other", "noise"), ("dtype", "path"))
    test, name, dtype, hardware, path, digest = (
        _text(table, name) for name in ("test", "name", "dtype", "hardware", "path", "digest")
    )
    if not is_id(hardware):
        raise ValueError(f"{hardware!r} is not a hardware id")
    same, other = (_deviation(_table(table[setup], ("largest",), ("rms",))) for setup in ("same", "other"))
    return Entry(Key(test, name, dtype), hardware, path, digest, same, other, tuple(map(_noise, _list(table, "noise"))))


def _noise(given: object) -> Noise:
    table = _table(given, ("setup", "largest", "on"), ("rms", "run"))
    if table["setup"] not in ("same", "other"):
        raise unknown("setup", table["setup"], ("same", "other"))
    return Noise(_text(table, "on"), _text(table, "run"), table["setup"] == "same", _deviation(table))


def _deviation(table: Mapping[str, Any]) -> Deviation:
    for name in Deviation._fields:
        if type(figure := table.get(name, 0)) not in (int, float) or not 0 <= figure < math.inf:
            raise ValueError(f"{name} must be a finite number that is 0 or more, not {figure!r}")
    return Deviation(*(float(table[name]) for name in Deviation._fields if name in table))


def _table(given: object, needed: tuple[str, ...], optional: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ValueError(f"{given!r} stands where a table with {', '.join(needed)} belongs")
    for name in given:
        if name not in needed and name not in optional:
            raise unknown("key", name, needed + optional)
    for name in needed:
        if name not in given:
            raise ValueError(f"{name} is missing")
    return given


def _list(table: Mapping[str, Any], name: str) -> list[object]:
    if not isinstance(given := table.get(name, []), list):
        raise ValueError(f"{name} must be a list of tables")
    return given


def _text(table: Mapping[str, Any], name: str) -> str:
    given = table.get(name, "")
    if isinstance(given, list) and all(type(piece) in (str, int) for piece in given):
        return "".join(piece if isinstance(piece, str) else chr(piece) for piece in given)
    if not isinstance(given, str):
        raise ValueError(f"{name} must be text, not {given!r}")
    return given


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
