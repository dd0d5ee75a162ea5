"""What a store holds, and where stores lie."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

from snapshot.errors import StoreError
from snapshot.hardware.ids import is_id
from snapshot.values.statistics import statistics_of
from snapshot.values.tree import Value

FORMAT_VERSION = 1


class Place(NamedTuple):
    """Which store."""

    file: str  # the test file, from the project's root, with forward slashes
    hardware: str


class Key(NamedTuple):
    """Which golden of a store."""

    test: str
    name: str
    dtype: str  # empty where the test gives none


@dataclass(frozen=True)
class Golden:
    key: Key
    value: Value
    provenance: Mapping[str, str] = field(default_factory=dict)
    # What the call and the markers gave when it was recorded, the call's first. It lets a review weigh a
    # change; a test run takes its options from the test.
    options: tuple[Mapping[str, Any], ...] = ()

    @property
    def dtype(self) -> str:
        return self.key.dtype or self.value.label


class Recorded(NamedTuple):
    """A golden, or a value that may become one, with the store that it belongs in."""

    place: Place
    golden: Golden

    def has_setup(self, hardware: str, provenance: Mapping[str, str]) -> bool:
        """Whether it was recorded on the *same setup*: that hardware, with an equal provenance."""
        return self.place.hardware == hardware and self.golden.provenance == provenance


def measured_afresh(golden: Golden) -> Golden:
    """With statistics from its data. Those in a file set the default tolerance, and could be anything."""
    leaves = tuple(
        leaf._replace(statistics=statistics_of(leaf._replace(statistics=None))) for leaf in golden.value.leaves
    )
    return replace(golden, value=Value(leaves, golden.value.digest))


def is_inner_path(text: str) -> bool:
    """Whether a path stays below the folder that it starts from, on every system."""
    parts = text.replace("\\", "/").split("/")
    return "\0" not in text and not PureWindowsPath(text).drive and all(part.strip(". ") for part in parts)


def folder_of(file: str) -> PurePosixPath:
    """The folder of a test file's stores, below the folder of all goldens."""
    folder = file.removesuffix(".py")
    if not is_inner_path(folder):
        raise StoreError(f"the test file {file!r} lies outside the project; run pytest with a --rootdir above it")
    return PurePosixPath(folder)


def store_path(goldens: Path, place: Place) -> Path:
    return goldens / folder_of(place.file) / f"{place.hardware}.h5"


def is_store(path: PurePosixPath | Path) -> bool:
    return path.suffix == ".h5" and is_id(path.stem)


def hardware_in(goldens: Path, file: str) -> list[str]:
    """The hardware that a test file has stores for."""
    folder = goldens / folder_of(file)
    try:
        return sorted(path.stem for path in folder.iterdir() if is_store(path))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise StoreError(f"cannot read {folder}: {error.strerror}; check its permissions") from None


def all_stores(goldens: Path) -> Iterator[Path]:
    return (path for path in sorted(goldens.glob("*/**/*.h5")) if is_store(path) and not path.is_dir())
