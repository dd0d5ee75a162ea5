"""Read pending values from CI artifacts, which are folders or zip files."""

import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path, PureWindowsPath

from snapshot.errors import StoreError
from snapshot.output import warn
from snapshot.store.files import writing
from snapshot.store.pending import Pending, is_pending_name, pending_files, read_pending_file
from snapshot.text import visible

MAX_UNPACKED = 32 << 30
_ADVICE = "give the goldens-pending folder of a run, or a zip of it"
# zipfile unpacks the other methods without a bound on memory: a kilobyte of bzip2 can hold gigabytes.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OverflowError, RuntimeError, ValueError)


def values_in(sources: Sequence[Path], stack: ExitStack) -> list[Pending]:
    """Return the pending values in folders and zip files. They can be read until `stack` is closed."""
    found = {source: _read(source, stack) for source in dict.fromkeys(sources)}
    empty = ", ".join(visible(str(source)) for source, values in found.items() if not values)
    if not any(found.values()):
        raise StoreError(f"no pending values in {empty}; {_ADVICE}")
    if empty:  # A shard that passed leaves nothing.
        warn(f"warning: no pending values in {empty}")
    return [value for values in found.values() for value in values]


def _read(source: Path, stack: ExitStack) -> list[Pending]:
    if source.is_dir():
        files = [(path, str(path)) for path in pending_files(source)]
        _check_size(source, sum(path.stat().st_size for path, _ in files if path.is_file()))
    elif source.is_file():
        files = _unpack(source, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="snapshot-"))))
    else:  # Opening a pipe would hang.
        raise StoreError(f"{source} is neither a folder nor a zip file; {_ADVICE}")
    return [value for path, origin in files for value in read_pending_file(path, origin)]


def _check_size(source: Path, size: int) -> None:
    if size > MAX_UNPACKED:
        raise StoreError(
            f"{source} is too large: unpacked, it is more than {MAX_UNPACKED >> 30} GiB; split the run into shards"
        )


def _unpack(source: Path, folder: Path) -> list[tuple[Path, str]]:
    """Unpack the pending files of a zip, and return each one's path and its name for messages.

    The files are numbered, so a name in the archive cannot affect where they are written.
    """
    try:
        with zipfile.ZipFile(source) as archive:
            _check_members(source, archive.infolist())
            unpacked = []
            for number, member in enumerate(archive.infolist()):
                # Opening a member compares the zip's two copies of its name, so a damaged name cannot hide a value.
                with archive.open(member) as packed:
                    if is_pending_name(PureWindowsPath(member.filename).name) and not member.is_dir():
                        path = folder / f"{number}.h5"
                        with writing(path), path.open("xb") as out:
                            shutil.copyfileobj(packed, out)
                        unpacked.append((path, f"{member.filename} in {source}"))
            return unpacked
    except _ZIP_ERRORS as error:
        raise StoreError(f"{source} is damaged or is not a zip file ({error}); {_ADVICE}") from None
    except OSError as error:
        raise StoreError(f"cannot read {source}: {error.strerror or error}; download it again") from None


def _check_members(source: Path, members: list[zipfile.ZipInfo]) -> None:
    for member in members:
        name = PureWindowsPath(member.filename)  # This accepts both kinds of slash.
        if name.anchor or ".." in name.parts:
            raise StoreError(f"{source} names a path outside itself, {member.filename!r}; do not use it")
        if member.flag_bits & 1 or member.compress_type not in _METHODS:
            raise StoreError(f"{source} is encrypted, or not compressed with deflate; unpack it, and give the folder")
        if b"PK\x01\x02" in member.comment:  # A comment with a wrong length swallows the entries after it.
            raise zipfile.BadZipFile("its table of contents is broken")
    # The declared sizes can be trusted, because zipfile stops reading a member at its declared size.
    _check_size(source, sum(member.file_size for member in members))
