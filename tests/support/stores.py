"""Look at the bytes of a store through our reader, through plain h5py, and through HDF5's own programs."""

import io
import json
import subprocess
import tempfile
from pathlib import Path

import h5py
import numpy as np

from snapshot.store.model import with_fresh_statistics
from snapshot.store.reader import Store
from snapshot.values.tree import CONTAINERS
from support.doctor import DATASET, STATISTICS
from support.optional import require_program
from support.values import store_bytes


def contents(data):
    """Return all that a store holds."""
    with Store(io.BytesIO(data), "a store") as store:
        leaves = [
            (one.key, one.provenance, one.options, leaf[:5], leaf[6:], leaf.kind in CONTAINERS or leaf.payload())
            for one in store.goldens()
            for leaf in one.value.leaves
        ]
        return store.place, store.pending, leaves


def repacked(data, options=""):
    with tempfile.TemporaryDirectory() as folder:
        old, new = Path(folder, "old.h5"), Path(folder, "new.h5")
        old.write_bytes(data)
        subprocess.run([require_program("h5repack"), *options.split(), old, new], check=True)
        return new.read_bytes()


def datasets(data):
    """Return a store's index, and each leaf's entry with its dataset in place of the name, which means nothing."""

    def described(dataset):
        stored = dataset.id.get_type()
        raw = np.zeros(dataset.size * stored.get_size(), np.uint8)
        dataset.id.read(h5py.h5s.ALL, h5py.h5s.ALL, raw, stored)
        return stored.encode(), dataset.shape, dataset.compression, dataset.shuffle, raw.tobytes()

    with h5py.File(io.BytesIO(data)) as file:
        details = [json.loads(line) for line in file["details"][()].tobytes().split(b"\n")]
        for entry in (entry for golden in details for entry in golden["leaves"] if len(entry) > DATASET):
            entry[DATASET] = described(file[entry[DATASET]])
            del entry[STATISTICS + 1 :]
        return file["index"][()].tobytes(), [(one["setup"], one["options"], one["leaves"]) for one in details]


def assert_rewritten_whole(path):
    """Check that the writer gives an old store's index and datasets again."""
    with Store.open(path) as store:
        written = store_bytes(map(with_fresh_statistics, store.goldens()), store.place)
    assert datasets(written) == datasets(path.read_bytes())
    with h5py.File(io.BytesIO(written)) as file:
        assert file.attrs["format_version"] == 3


def assert_identical(project, hardware, keyword, count):
    """An update of everything would change a golden whose digest is not that of its value."""
    before = {(one["test"], one["name"]): one["digest"] for one in project.listed()}
    project.pytest("-k", keyword, hardware=hardware).expect(0, f"{count} passed")
    project.update("--all", "-k", keyword, hardware=hardware)
    assert {(one["test"], one["name"]): one["digest"] for one in project.listed()} == before
