"""The types that describe a store's contents, and the paths of stores."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

from snapshot.errors import StoreError
from snapshot.hardware.ids import is_id
from snapshot.values.statistics import statistics_of
from snapshot.values.tree import Value

FORMAT_VERSION = 3  # The one that is written. Every older one is read too.
MAX_INDEX = 1 << 30  # In bytes. This is enough for several million leaves.
MAX_COMPRESSED_TEXT = 16 << 20  # In bytes.


class Place(NamedTuple):
    """Identifies a store by its test file and hardware."""

    file: str  # The test file, relative to the project's root, with forward slashes.
    hardware: str


class Key(NamedTuple):
    """Identifies a golden within a store."""

    test: str
    name: str
    dtype: str  # Empty if the test gives no dtype.


@dataclass(frozen=True)
class Golden:
    key: Key
    value: Value
    provenance: Mapping[str, str] = field(default_factory=dict)
    # The options of the call, then those of the markers, at the time of recording. A review uses them to judge a
    # change. A test run takes its options from the test instead.
    options: tuple[Mapping[str, Any], ...] = ()

    @property
    def dtype(self) -> str:
        return self.key.dtype or self.value.label


class Recorded(NamedTuple):
    """A golden, or a value that may become one, with the store that it belongs in."""

    place: Place
    golden: Golden

    def has_setup(self, hardware: str, provenance: Mapping[str, str]) -> bool:
        """Return whether it was recorded on the *same setup*: this hardware, with an equal provenance."""
        return self.place.hardware == hardware and self.golden.provenance == provenance


def with_fresh_statistics(golden: Golden) -> Golden:
    """Return the golden with its statistics recomputed from its data.

    Statistics set the default tolerance, so those read from a file cannot be trusted.
    """
    leaves = tuple(
        leaf._replace(statistics=statistics_of(leaf._replace(statistics=None))) for leaf in golden.value.leaves
    )
    return replace(golden, value=golden.value._replace(leaves=leaves))


def is_inner_path(text: str) -> bool:
    """Return whether a path stays below the folder that it starts from, on every operating system."""
    parts = text.replace("\\", "/").split("/")
    return "\0" not in text and not PureWindowsPath(text).drive and all(part.strip(". ") for part in parts)


def folder_of(file: str) -> PurePosixPath:
    """Return the folder of a test file's stores, relative to the goldens folder."""
    folder = file.removesuffix(".py")
    if not is_inner_path(folder):
        raise StoreError(f"the test file {file!r} lies outside the project; run pytest with a --rootdir above it")
    return PurePosixPath(folder)


def store_path(goldens: Path, place: Place) -> Path:
    return goldens / folder_of(place.file) / f"{place.hardware}.h5"


def is_store(path: PurePosixPath | Path) -> bool:
    return path.suffix == ".h5" and is_id(path.stem)


def hardware_in(goldens: Path, file: str) -> list[str]:
    """Return the hardware that a test file has stores for."""
    folder = goldens / folder_of(file)
    try:
        return sorted(path.stem for path in folder.iterdir() if is_store(path))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise StoreError(f"cannot read {folder}: {error.strerror}; check its permissions") from None


def all_stores(goldens: Path) -> Iterator[Path]:
    return (path for path in sorted(goldens.glob("*/**/*.h5")) if is_store(path) and not path.is_dir())


# Under LC_ALL=C without UTF-8 mode, Python gives each byte of a non-ASCII file name as a lone surrogate.


def stored_name(file: str) -> str:
    """Return the name with such bytes decoded as UTF-8."""
    return re.sub("[\udc80-\udcff]+", lambda found: _bytes_of(found[0]).decode("utf-8", "surrogateescape"), file)


def local_name(file: str) -> str:
    """Return a stored name as this process gets it from the file system."""
    return os.fsdecode(_bytes_of(file)) if sys.getfilesystemencoding() == "ascii" else stored_name(file)


def _bytes_of(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")
