"""Read and write values in the format that a file's suffix names, and bring two files' floats to the same dtypes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from snapshot.errors import SnapshotError
from snapshot.files import readers, tables, writers
from snapshot.files.plain import array_of, dtype_of
from snapshot.store.reader import LFS_POINTER
from snapshot.values.dtypes import COMPLEX_PARTS, FLOATS
from snapshot.values.flatten import flatten
from snapshot.values.stored_form import kind_of
from snapshot.values.tree import Value, leaf_of, value_of

_DISTRIBUTIONS = {"PIL": "pillow", "yaml": "pyyaml"}  # Those whose name is not that of their module.


class Format(NamedTuple):
    read: Callable[[Path], object]
    write: Callable[[Value, IO[bytes]], object] | None = None


FORMATS = {
    ".npy": Format(readers.read_npy, writers.write_npy),
    ".npz": Format(readers.read_npz, writers.write_npz),
    ".safetensors": Format(readers.read_safetensors, writers.write_safetensors),
    ".json": Format(readers.read_json, writers.write_json),
    ".csv": Format(tables.read_csv, writers.write_csv),
    ".png": Format(readers.read_png, writers.write_png),
    ".txt": Format(readers.read_text, writers.write_text),
    **dict.fromkeys((".h5", ".hdf5"), Format(readers.read_hdf5)),
    **dict.fromkeys((".yml", ".yaml"), Format(readers.read_yaml)),
    ".fits": Format(readers.read_fits),
}
WITHOUT_DTYPES = (".csv", ".json", ".yml", ".yaml")  # Their numbers are read as int64 or float64.


def read_file(path: Path) -> object:
    """Return what a file holds, as an object that can be checked."""
    with reading(path):
        if not (found := FORMATS.get(path.suffix.lower())):
            raise ValueError(f"its name must end in one of {', '.join(FORMATS)}")
        return found.read(path)


def read_value(path: Path) -> Value:
    """Return what a file holds. A checkpoint stays on disk, and is read a block at a time."""
    if path.suffix.lower() == ".safetensors":
        with reading(path):
            return readers.safetensors_on_disk(path)
    obj = read_file(path)
    with _explained(f"cannot read {path}"):
        return flatten(obj)[0]


def write_file(path: Path, value: Value, out: IO[bytes]) -> None:
    """Write a value to `out`, in the format of `path`."""
    with _explained(f"cannot write {path}"):
        if not (found := FORMATS.get(path.suffix.lower())) or not found.write:
            writable = ", ".join(suffix for suffix, one in FORMATS.items() if one.write)
            raise ValueError(f"its name must end in one of {writable}")
        found.write(value, out)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong while a file is read into an error that names the file and the cause."""
    with _explained(f"cannot read {path}"):
        if not path.is_file():  # Opening a pipe would hang.
            raise ValueError("it is not a file" if path.exists() else "there is no such file")
        with path.open("rb") as stream:
            if stream.read(len(LFS_POINTER)) == LFS_POINTER:
                raise ValueError("it is a Git LFS pointer, not the file itself; run `git lfs pull`")
        yield


@contextmanager
def _explained(heading: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        module = str(error.name).partition(".")[0]
        needed = _DISTRIBUTIONS.get(module, module)
        raise SnapshotError(f"{heading}: that format needs {needed}; run: pip install {needed}") from None
    except UnicodeDecodeError as error:
        raise SnapshotError(f"{heading}: byte {error.start:,} is not UTF-8; save it in that encoding") from None
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise SnapshotError(f"{heading}: {str(error) or type(error).__name__}") from None


def in_floats_of(other: Value, written: Value) -> Value:
    """Give numbers that were written as text the other file's float dtypes, since text has none: 1 may be a float."""
    kinds = _float_kinds(other)
    leaves = list(written.leaves)
    for at, leaf in enumerate(leaves):
        if leaf.kind in ("int64", "float64") and (kind := kinds.get(leaf.path, leaf.kind)) != leaf.kind:
            numbers = array_of(leaf)
            if leaf.kind == "int64" and np.any((numbers > readers.LARGEST_EXACT) | (numbers < -readers.LARGEST_EXACT)):
                continue
            with np.errstate(all="ignore"):
                floats = numbers.astype(dtype_of(kind))
            if np.array_equal(np.isfinite(floats), np.isfinite(numbers)):
                leaves[at] = leaf_of(leaf.path, kind, floats)
    return value_of(leaves)


def common_floats(first: Value, second: Value) -> dict[str, str]:
    """Return, for each path where the two have floats of different dtypes, a dtype that holds both exactly."""
    others, common = _float_kinds(second), {}
    for path, kind in _float_kinds(first).items():
        if (other := others.get(path, kind)) != kind and (kind in COMPLEX_PARTS) == (other in COMPLEX_PARTS):
            both = (np.promote_types(dtype_of(one), np.float32) for one in (kind, other))
            common[path] = kind_of(np.promote_types(*both)) or kind
    return common


def widened(value: Value, kinds: Mapping[str, str]) -> Value:
    return value_of(
        [
            leaf
            if (kind := kinds.get(leaf.path, leaf.kind)) == leaf.kind
            else leaf_of(leaf.path, kind, array_of(leaf).astype(dtype_of(kind)))
            for leaf in value.leaves
        ]
    )


def _float_kinds(value: Value) -> dict[str, str]:
    return {leaf.path: leaf.kind for leaf in value.leaves if leaf.kind in FLOATS}
