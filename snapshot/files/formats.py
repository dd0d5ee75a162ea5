"""Read and write values in the format that a file's suffix names, and bring two files' floats to the same dtypes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from snapshot.compare.options import Options, OptionSet
from snapshot.errors import SnapshotError
from snapshot.files import readers, tables, writers
from snapshot.files.plain import array_of, dtype_of
from snapshot.store.reader import LFS_POINTER
from snapshot.values.dtypes import COMPLEX_PARTS, FLOATS, LARGEST_EXACT
from snapshot.values.flatten import flatten
from snapshot.values.stored_form import kind_of
from snapshot.values.tree import Value, leaf_of, value_of

_DISTRIBUTIONS = {"PIL": "pillow", "ruamel": "ruamel.yaml"}  # Those whose name is not that of their module.
# These endings mark a reference, as in energies.csv.ref, and say nothing about its format.
_MARKS = (".ref", ".reference", ".expected", ".gold", ".golden", ".baseline", ".orig")
_NUMBERS, _UNTYPED = Options(numbers=True), Options(whole_as_floats=True)
_OF_A_TABLE = Options(numbers=True, whole_as_floats=True)


class Format(NamedTuple):
    read: Callable[[Path], object]
    write: Callable[[Value, IO[bytes]], object] | None = None
    options: Options = Options()  # How files of this format are compared.


FORMATS = {
    ".npy": Format(readers.read_npy, writers.write_npy),
    ".npz": Format(readers.read_npz, writers.write_npz),
    ".safetensors": Format(readers.read_safetensors, writers.write_safetensors),
    ".json": Format(readers.read_json, writers.write_json, _UNTYPED),
    ".csv": Format(partial(tables.read_csv, separators=tables.SEPARATORS[".csv"]), writers.write_csv, _OF_A_TABLE),
    ".tsv": Format(partial(tables.read_csv, separators=tables.SEPARATORS[".tsv"]), options=_OF_A_TABLE),
    ".png": Format(readers.read_png, writers.write_png),
    ".txt": Format(readers.read_text, writers.write_text),
    **dict.fromkeys((".h5", ".hdf5"), Format(readers.read_hdf5)),
    **dict.fromkeys((".yml", ".yaml"), Format(readers.read_yaml, options=_UNTYPED)),
    ".fits": Format(readers.read_fits),
    **dict.fromkeys((".nc", ".nc4"), Format(readers.read_netcdf)),
    ".mat": Format(readers.read_matlab, options=_UNTYPED),  # MATLAB saves doubles as integers if they are all whole.
    ".parquet": Format(readers.read_parquet),
}
WITHOUT_DTYPES = (".csv", ".tsv", ".json", ".yml", ".yaml")  # Their numbers are read as int64 or float64.


def unmarked(path: Path) -> Path:
    """Return the path without an ending like .ref, if the suffix of a format comes before that."""
    inner = path.with_suffix("") if path.suffix.lower() in _MARKS else path
    return inner if inner.suffix.lower() in FORMATS else path


def suffix_of(path: Path) -> str:
    return unmarked(path).suffix.lower()


def options_of(path: Path, given: Sequence[OptionSet] = ()) -> tuple[OptionSet, ...]:
    """Return the options that the user gave, followed by those that a file's format brings along."""
    options = _format_of(path, given).options
    return (*given, OptionSet(options, "the file's format")) if options.given() else tuple(given)


def read_file(path: Path, given: Sequence[OptionSet] = ()) -> object:
    """Return what a file holds, as an object that can be checked. `given` are the user's options for that."""
    with reading(path):
        return _format_of(path, given).read(path)


def _format_of(path: Path, given: Sequence[OptionSet]) -> Format:
    suffix, options = suffix_of(path), [one.options for one in given if one.path is None]
    if suffix == ".txt" and any(one.sets_bound and not one.exact for one in options):
        return Format(readers.read_text, options=_NUMBERS)
    if suffix in tables.SEPARATORS and any(one.numbers or one.ignore_lines for one in options):
        return Format(readers.read_text, options=_NUMBERS)
    return FORMATS.get(suffix, Format(_read_unknown, options=_NUMBERS))


def _read_unknown(path: Path) -> str:
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := readers.read_text(path)):
            return text
    raise ValueError(f"it is not text in UTF-8, and its name ends in none of {', '.join(FORMATS)}")


def read_value(path: Path, given: Sequence[OptionSet] = ()) -> Value:
    """Return what a file holds. A checkpoint stays on disk, and is read a block at a time."""
    if suffix_of(path) == ".safetensors":
        with reading(path):
            return readers.safetensors_on_disk(path)
    obj = read_file(path, given)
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
            if leaf.kind == "int64" and np.any((numbers > LARGEST_EXACT) | (numbers < -LARGEST_EXACT)):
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
