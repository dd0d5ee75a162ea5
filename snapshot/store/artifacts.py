"""Pending folders as CI hands them over: folders and zip files."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from snapshot.errors import StoreError
from snapshot.store.files import writing
from snapshot.store.pending import Pending, is_pending_name, read_pending, read_pending_file

MAX_UNPACKED = 32 << 30


@contextmanager
def opened_artifacts(sources: Iterable[Path]) -> Iterator[list[Pending]]:
    """The pending values in folders and zip files. They can be read until the context ends."""
    with tempfile.TemporaryDirectory(prefix="snapshot-") as scratch:
        values: list[Pending] = []
        for number, source in enumerate(sources):
            if source.is_dir():
                values += read_pending(source)
            else:
                for path, name in _unpack(source, Path(scratch, str(number))):
                    values += read_pending_file(path, f"{name} in {source}")
        yield values


def _unpack(source: Path, folder: Path) -> list[tuple[Path, str]]:
    """Members are written under numbers, so their names decide nothing on disk."""
    try:
        with zipfile.ZipFile(source) as archive:
            members = archive.infolist()
            for member in members:
                name = PureWindowsPath(member.filename)  # it takes both kinds of slash
                if name.anchor or ".." in name.parts:
                    raise StoreError(f"{source} names a path outside itself, {member.filename!r}; do not use it")
            # zipfile stops at the size that a member declares.
            if sum(member.file_size for member in members) > MAX_UNPACKED:
                raise StoreError(f"{source} is too large: it unpacks to more than {MAX_UNPACKED >> 30} GiB")
            wanted = [member for member in members if is_pending_name(PureWindowsPath(member.filename).name)]
            unpacked = []
            for number, member in enumerate(wanted):
                path = folder.with_name(f"{folder.name}-{number}.h5")
                with archive.open(member) as packed, writing(path), path.open("xb") as out:
                    shutil.copyfileobj(packed, out)
                unpacked.append((path, member.filename))
            return unpacked
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise StoreError(f"{source} is damaged or is not a zip file ({error}); download it again") from None
    except OSError as error:
        raise StoreError(f"cannot read {source}: {error.strerror or error}") from None
