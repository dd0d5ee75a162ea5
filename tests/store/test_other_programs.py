"""A store of any format stays whole when HDF5's own programs copy it, or when a program dies with it open."""

import io
import subprocess
import sys
from pathlib import Path

import h5py
import ml_dtypes
import numpy as np
import pytest

from snapshot.commands.verify import verify_store
from snapshot.errors import StoreError
from snapshot.store.reader import Store
from support.optional import require_program
from support.stores import contents, repacked
from support.values import golden, save, store_bytes

FORMATS = Path(__file__).parents[1] / "formats"
OLD = {1: "v1/goldens/test_suite/cuda-sm90-h100.h5", 2: "v2/goldens/test_suite/cuda-sm90-h100+linux.h5"}
GOLDENS = [
    golden({"mask": np.tri(600), "noise": np.random.default_rng(0).random((50, 70)), "empty": np.zeros((0, 2))}),
    golden([np.zeros((2**40, 0), bool), ""], "nothing"),
    golden([np.arange(600).astype(dtype) for dtype in (bool, ml_dtypes.bfloat16, "c8", "g")], "kinds"),
    golden([np.full(16, number) for number in range(40)] + ["schöner Tag\n" * 100, 1.5], "stacked"),
]
KILLED = "import h5py, os, sys; file = h5py.File(sys.argv[1], 'r+'); os._exit(0)"


@pytest.fixture(scope="module", params=[1, 2, 3], ids="format {}".format)
def data(request):
    return (FORMATS / OLD[request.param]).read_bytes() if request.param in OLD else store_bytes(GOLDENS)


def rewritten(data):
    with Store(io.BytesIO(data), "a store") as store:
        return store_bytes(store.goldens(), store.place)


@pytest.mark.parametrize("options", ["", "-f GZIP=1", "-f SHUF -f GZIP=9", "-f NONE", "-l CONTI", "-L"])
def test_h5repack_leaves_a_store_whole(data, options):
    with h5py.File(io.BytesIO(data)) as file:
        if file.attrs["format_version"] == 1:
            options += " -m 1"  # h5repack must pass over this sample's empty dataset, which it fails to compress.
    assert contents(repacked(data, options)) == contents(data)


@pytest.mark.parametrize(
    ("name", "layout", "expected"),
    [("mask", "CHUNK=7x33", (7, 33)), ("mask", "CHUNK=600x600", (600, 600)), ("noise", "CHUNK=9x9", (9, 9))],
)
def test_chunks_of_any_shape_are_read_and_a_rewrite_leaves_no_trace_of_them(name, layout, expected):
    data = store_bytes(GOLDENS)
    with h5py.File(io.BytesIO(data)) as file:
        (name,) = (one for one in file if one.endswith(name))
    other = repacked(data, f"-l {name}:{layout}")
    with h5py.File(io.BytesIO(other)) as file:
        assert file[name].chunks == expected
    assert rewritten(other) == data


def test_data_in_a_datasets_header_is_read():
    data = store_bytes([golden(np.arange(300.0))])
    compact = repacked(data, "-l COMPA")
    with h5py.File(io.BytesIO(compact)) as file:
        assert file["0-test_it-out"].id.get_create_plist().get_layout() == h5py.h5d.COMPACT
    assert contents(compact) == contents(data)


def test_another_filter_is_refused_with_the_command_that_removes_it():
    data = store_bytes(GOLDENS)
    other = repacked(data, "-f FLET")
    with pytest.raises(StoreError, match="other filters") as refusal:
        contents(other)
    assert "delete" not in str(refusal.value)
    assert contents(repacked(other, str(refusal.value).split("`")[1].removeprefix("h5repack"))) == contents(data)


def h5copy(folder, data, names):
    (folder / "old.h5").write_bytes(data)
    for old, new in names.items():
        command = [require_program("h5copy"), "-i", "old.h5", "-o", "new.h5", "-s", old, "-d", new]
        subprocess.run(command, cwd=folder, check=True)
    return (folder / "new.h5").read_bytes()


def test_h5copy_of_the_root_leaves_a_store_whole(tmp_path, data):
    assert contents(h5copy(tmp_path, data, {"/": "copy"})) == contents(data)


def test_so_does_h5copy_of_each_dataset(tmp_path):
    data = store_bytes(GOLDENS)
    with h5py.File(io.BytesIO(data)) as file:
        assert contents(h5copy(tmp_path, data, {name: name for name in file})) == contents(data)


def test_bytes_after_the_end_of_the_hdf5_data_mean_nothing(data):
    assert contents(data + b'0123{"contiguous":{}}') == contents(data)


def test_a_store_is_whole_after_a_program_died_with_it_open(tmp_path, data):
    (path := tmp_path / "store.h5").write_bytes(data)
    subprocess.run([sys.executable, "-c", KILLED, path], check=True)
    assert path.read_bytes() != data
    assert contents(path.read_bytes()) == contents(data)


def test_a_reader_and_a_program_that_writes_do_not_lock_each_other_out(tmp_path):
    path = save(tmp_path, GOLDENS)
    with Store.open(path), h5py.File(path, "r+", locking=True):
        assert not verify_store(tmp_path, path, fix=False).findings
