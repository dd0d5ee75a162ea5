"""The file formats that values are read from."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from snapshot.errors import SnapshotError


def _read_npz(path: Path) -> object:
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


_READERS: dict[str, Callable[[Path], object]] = {
    ".npy": lambda path: np.load(path, allow_pickle=False),
    ".npz": _read_npz,
    ".json": lambda path: json.loads(path.read_bytes()),
    ".txt": lambda path: path.read_text("utf-8-sig"),
}


def read_file(path: Path) -> object:
    """Return what a file holds, as an object that can be checked. Its suffix names the format."""
    if not (read := _READERS.get(path.suffix.lower())):
        raise SnapshotError(f"cannot read {path}: its name must end in one of {', '.join(_READERS)}")
    try:
        return read(path)
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise SnapshotError(f"cannot read {path}: {error}") from error
