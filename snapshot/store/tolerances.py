"""The tolerances.toml beside the stores of a test file, which holds what `snapshot calibrate` measured."""

import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec

from snapshot.errors import StoreError
from snapshot.hardware.ids import is_id
from snapshot.store.files import refuse_links_out, remove_empty_folders, replacing, writing
from snapshot.store.model import Key, Place, folder_of
from snapshot.text import visible
from snapshot.values.statistics import Deviation

_NAME = "tolerances.toml"
_FORMAT_VERSION = 1
_HEAD = f"""\
# Written by `snapshot calibrate`. Tolerances in tests and in pyproject.toml win over these.
# `same` is the bound on the setup that recorded the golden, `other` on any other, and `noise` was measured.
# Figures are of |actual - golden| / (|golden| + scale); for log-probabilities, of |actual - golden|.
format_version = {_FORMAT_VERSION}
"""
_ADVICE = "mend it, restore it from git, or delete it and run `snapshot calibrate`"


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


def tolerances_path(goldens: Path, file: str) -> Path:
    return goldens / folder_of(file) / _NAME


def all_tolerances(goldens: Path) -> list[Path]:
    return sorted(goldens.glob(f"*/**/{_NAME}"))


def tolerances_origin(goldens: Path, path: Path) -> str:
    return path.relative_to(goldens.parent).as_posix()


def read_tolerances(goldens: Path, path: Path) -> list[Entry]:
    """Return the entries of a tolerances.toml. A missing file has none."""
    origin = tolerances_origin(goldens, path)
    try:
        if path.is_file():
            return parse_tolerances(path.read_bytes(), origin)
        if path.exists() or path.is_symlink():
            raise StoreError(f"{origin} is not a file; {_ADVICE}")
    except OSError as error:
        raise StoreError(f"cannot read {origin}: {error.strerror}; check its permissions") from None
    return []


def write_tolerances(goldens: Path, path: Path, entries: Iterable[Entry]) -> None:
    """Write a tolerances.toml, or delete it if there are no entries. The caller holds the lock."""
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


# The tables of the file, as msgspec validates them.

_Figure = Annotated[float, msgspec.Meta(ge=0, le=sys.float_info.max)]
_Text = str | list[str | int]  # TOML cannot hold a lone surrogate, so such text is a list of texts and code points.


class _BoundTable(msgspec.Struct, forbid_unknown_fields=True):
    largest: _Figure
    rms: _Figure | None = None

    def deviation(self) -> Deviation:
        return Deviation(self.largest, self.rms)


class _NoiseTable(_BoundTable, kw_only=True):
    setup: Literal["same", "other"]
    on: _Text
    run: _Text = ""


class _EntryTable(msgspec.Struct, forbid_unknown_fields=True):
    test: _Text
    name: _Text
    hardware: str
    digest: str
    same: _BoundTable
    other: _BoundTable
    noise: list[_NoiseTable]
    dtype: _Text = ""
    path: _Text = ""


class _File(msgspec.Struct, forbid_unknown_fields=True):
    format_version: Annotated[int, msgspec.Meta(ge=1)]
    tolerance: list[object] = []  # Each is validated apart, so that an error can give its number.


def parse_tolerances(data: bytes, origin: str) -> list[Entry]:
    where, entries = "", {}
    try:
        document = tomllib.loads(data.decode("utf-8-sig"))
        if isinstance(version := document.get("format_version"), int) and version > _FORMAT_VERSION:
            raise StoreError(
                f"{origin} has format version {version}, which is newer than version {_FORMAT_VERSION} "
                "that this release reads; upgrade golden-snapshot"
            )
        for number, table in enumerate(msgspec.convert(document, _File).tolerance, 1):
            where = f"[[tolerance]] number {number}: "
            entry = _entry(msgspec.convert(table, _EntryTable))
            if entry.identity in entries:
                raise ValueError("an earlier one is for the same array")
            entries[entry.identity] = entry
    except (msgspec.ValidationError, ValueError, OverflowError, RecursionError) as error:
        raise StoreError(f"{origin} is damaged: {where}{error}; {_ADVICE}") from None
    return list(entries.values())


def _entry(table: _EntryTable) -> Entry:
    if not is_id(table.hardware):
        raise ValueError(f"{table.hardware!r} is not a hardware id")
    key = Key(_text(table.test), _text(table.name), _text(table.dtype))
    noise = tuple(Noise(_text(one.on), _text(one.run), one.setup == "same", one.deviation()) for one in table.noise)
    same, other = table.same.deviation(), table.other.deviation()
    return Entry(key, table.hardware, _text(table.path), table.digest, same, other, noise)


def _text(given: _Text) -> str:
    return given if isinstance(given, str) else "".join(one if isinstance(one, str) else chr(one) for one in given)


def tolerances_text(entries: Iterable[Entry]) -> str:
    """Lay the file out for a reviewer and for git's merge: one line for each bound and each measurement.

    The writers of TOML would spread these over sub-tables, and would not escape invisible characters.
    """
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
    """Return text as the TOML of a `_Text`."""
    if len(pieces := re.split("([\ud800-\udfff])", text)) > 1:
        return f"[{', '.join(str(ord(piece)) if at % 2 else _quoted(piece) for at, piece in enumerate(pieces))}]"
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    if visible(text) != text:
        text = "".join(letter if visible(letter) == letter else f"\\U{ord(letter):08x}" for letter in text)
    return f'"{text}"'
