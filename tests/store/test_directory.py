"""The directory after a store's HDF5 data, which lets a run do without h5py."""

import io
import json

import h5py
import numpy as np
import pytest
from xxhash import xxh3_128_hexdigest

from snapshot.commands.verify import verify_store
from snapshot.errors import StoreError
from snapshot.store.reader import Store
from support.values import golden, save, store_bytes, without_directory

GOLDENS = [
    golden({"plain": np.arange(3.0), "twin": np.arange(3.0), "empty": np.zeros((0, 2)), "packed": np.tri(300)}, "a"),
    golden([np.int8(1)] * 2 + ["text"] + [np.int8(2)] * 31, "stacked"),
]


def read(data):
    with Store(io.BytesIO(data), "a store") as store:
        return [(one.key, leaf[:5], leaf.payload()) for one in store.goldens() for leaf in one.value.leaves]


def forged(data, change):
    """The store with a changed directory that matches its digest."""
    hdf5 = without_directory(data)
    directory = json.loads(data[len(hdf5) + 32 :])
    change(directory)
    text = json.dumps(directory).encode()
    return hdf5 + xxh3_128_hexdigest(hdf5[:48] + text).encode() + text


def entry(directory, word):
    return next(found for name, found in directory["contiguous"].items() if name.endswith(word))


def test_a_store_holds_the_same_with_and_without_it():
    data = store_bytes(GOLDENS)
    assert len(without_directory(data)) < len(data)
    assert read(data) == read(without_directory(data)) == read(forged(data, len))


@pytest.mark.parametrize("padding", [b"\n", b"\r\n", bytes(500)])
def test_padding_is_not_taken_for_it(padding):
    data = store_bytes(GOLDENS)
    assert read(without_directory(data) + padding) == read(data)


def test_a_run_reads_goldens_without_h5py(fresh_project):
    fresh_project.test("def test_it(snapshot): snapshot.check(np.arange(9.0) * float(os.environ['N']))")
    fresh_project.update(N=1)
    fresh_project.write("conftest.py", "import sys; sys.modules['h5py'] = None")
    fresh_project.pytest(N=1).expect(0, "1 passed")
    fresh_project.pytest(N=1 + 1e-15).expect(0, "1 passed")


def test_it_does_not_outlive_an_edit_of_the_hdf5_data(tmp_path):
    path = save(tmp_path, GOLDENS)
    data = path.read_bytes()
    with h5py.File(path, "r+") as file:
        file.attrs["note"] = 1
    assert path.read_bytes() == without_directory(path.read_bytes())
    assert read(path.read_bytes()) == read(data)


@pytest.mark.parametrize(
    "wrong",
    [
        ["float64", [3], -8],
        ["float64", [3], 2**70],
        ["float64", [3], "0"],
        ["float64", [3.0], 0],
        ["float64", [4], 0],
        ["float32", [3], 0],
        ["float64", [3], 0],
        ["float64"],
        None,
    ],
)
def test_a_wrong_entry_is_damage(wrong):
    def change(directory):
        name = next(name for name in directory["contiguous"] if name.endswith("plain"))
        directory["contiguous"][name] = wrong

    with pytest.raises(StoreError, match="is damaged"):
        read(forged(store_bytes(GOLDENS), change))


def test_a_newer_version_is_refused_by_name():
    with pytest.raises(StoreError, match="has format version 4"):
        read(forged(store_bytes(GOLDENS), lambda directory: directory["attributes"].update(format_version=4)))


def test_verify_finds_a_directory_that_disagrees_with_hdf5(tmp_path):
    def change(directory):
        entry(directory, "plain")[2] = entry(directory, "twin")[2]

    path = save(tmp_path, GOLDENS)
    assert not verify_store(tmp_path, path, fix=False).findings
    path.write_bytes(forged(path.read_bytes(), change))
    assert "disagree about 3-test_it-a-plain" in verify_store(tmp_path, path, fix=False).findings[0]


def test_verify_finds_damage_to_hdf5s_structure_which_a_run_does_not_read(tmp_path):
    path = save(tmp_path, GOLDENS)
    path.write_bytes(path.read_bytes().replace(b"OHDR", b"OHDS"))
    assert read(path.read_bytes())
    assert "its structure cannot be read" in verify_store(tmp_path, path, fix=False).findings[0]
