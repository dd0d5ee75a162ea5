"""Pending values made without a test run."""

import zipfile

from snapshot.store.model import Place, all_stores
from snapshot.store.pending import Pending, write_pending
from snapshot.store.reader import open_store
from support.values import PLACE, golden, value


def leave(folder, test, *, hardware=PLACE.hardware, file=PLACE.file, was=None, **named):
    """What a failing test leaves in a pending folder. `was` is the golden that its values were compared with."""
    folder.mkdir(parents=True, exist_ok=True)
    replaces = None if was is None else value(was).digest
    place = Place(file, hardware)
    return write_pending(
        folder, [Pending(place, golden(obj, name, test), f"{file}::{test}", replaces) for name, obj in named.items()]
    )


def zipped(folder, path, method=zipfile.ZIP_DEFLATED, prefix=""):
    with zipfile.ZipFile(path, "w", method) as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, prefix + file.relative_to(folder).as_posix())
    return path


def held(project, folder="goldens"):
    """Every golden, a scalar or a list, by hardware, test and name."""
    found = {}
    for path in all_stores(project.root / folder):
        with open_store(project.root / folder, path) as store:
            for one in store.goldens():
                found[store.place.hardware, one.key.test, one.key.name] = one.value.leaves[0].array().tolist()
    return found
