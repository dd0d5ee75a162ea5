"""Stores that an accident has changed: none passes a wrong value, and `verify` finds each."""

import io

import h5py
import numpy as np
import pytest

from snapshot.commands.verify import verify_store
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.errors import StoreError
from snapshot.store.reader import Store
from snapshot.values.tree import BLOCK
from support.stores import contents, repacked
from support.values import golden, save, store_bytes, value

HERE = "cpu-x86_64-avx2"
GOLDENS = [
    golden({"floats": np.arange(3, dtype="f4"), "text": "schöner Tag", "big": 2**70}, "a", provenance={"numpy": "2"}),
    golden([np.int8(1)] * 2 + [None] + [np.int8(2)] * 31, "stacked"),
]


def read(data):
    """All that a store holds, or None if it is refused."""
    try:
        return contents(data)
    except StoreError:
        return None


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]


# h5repack writes the oldest form of HDF5, whose metadata has no checksums.
EITHER_STRUCTURE = pytest.mark.parametrize("form", [bytes, repacked])


@EITHER_STRUCTURE
def test_a_flip_in_any_byte_is_refused_or_changes_nothing(form):
    data = form(store_bytes(GOLDENS))
    whole = read(data)
    assert whole
    for at in range(len(data)):
        assert read(flipped(data, at)) in (None, whole), at


def test_a_reader_without_digests_takes_such_a_flip_for_data():
    data = store_bytes(GOLDENS)
    damaged = flipped(data, data.index(np.arange(3, dtype="f4").tobytes()) + 5)
    with h5py.File(io.BytesIO(data)) as whole, h5py.File(io.BytesIO(damaged)) as file:
        assert sum(not np.array_equal(whole[name], file[name]) for name in whole) == 1
    assert read(damaged) is None


@EITHER_STRUCTURE
def test_a_flip_in_a_compressed_store_is_refused_or_changes_nothing(form):
    data = form(store_bytes([golden(np.arange(70_000, dtype="f4") % 3)]))
    whole = read(data)
    assert whole
    assert len(data) < 10_000
    for at in range(0, len(data), 3):
        assert read(flipped(data, at)) in (None, whole), at
    assert not any(read(data[:size]) for size in range(0, len(data), 97))


def test_all_of_the_metadata_that_we_write_has_checksums():
    """These are the marks of HDF5's structures that have none."""
    data = store_bytes([golden(np.tri(600), str(number)) for number in range(10)])
    marks = (b"TREE", b"SNOD", b"HEAP", b"GCOL")
    assert not any(mark in data for mark in marks)
    assert all(mark in repacked(data) for mark in marks[:3])


def test_verify_names_a_damaged_chunk(tmp_path):
    path = save(tmp_path, [golden({"mask": np.tri(600)})])
    data = path.read_bytes()
    with h5py.File(path) as file:
        dataset = file["0-test_it-out-mask"].id
        chunks = list(map(dataset.get_chunk_info, range(dataset.get_num_chunks())))
    assert len(chunks) == 3
    for _, _, offset, size in chunks:
        for at in (offset, offset + size // 2, offset + size - 1):
            path.write_bytes(flipped(data, at))
            assert "is damaged: the data of test_it out mask" in verify_store(tmp_path, path, fix=True).findings[0]


def test_verify_finds_a_flip_in_any_byte_of_a_value(tmp_path):
    path = save(tmp_path, GOLDENS)
    data = path.read_bytes()
    assert not verify_store(tmp_path, path, fix=False).findings
    with h5py.File(path) as file:
        spans = [(file[name].id.get_offset(), file[name].nbytes) for name in file.keys() - {"index", "details"}]
    assert len(spans) == 4
    for at in (start + step for start, size in spans for step in range(size)):
        path.write_bytes(flipped(data, at))
        assert "does not match its digest" in verify_store(tmp_path, path, fix=True).findings[0]


@EITHER_STRUCTURE
def test_a_store_cut_anywhere_is_refused(form):
    data = form(store_bytes(GOLDENS))
    assert not any(read(data[:size]) for size in [*range(100), *range(100, len(data), 37), len(data) - 1])


@pytest.mark.parametrize("at", [0, BLOCK, 2 * BLOCK + 4])
def test_damage_that_makes_a_golden_equal_a_wrong_value_is_no_pass(at):
    right = np.random.default_rng(0).normal(size=2 * BLOCK + 5)  # Noise is stored as it is.
    wrong = right.copy()
    wrong[at] = -7
    data = store_bytes([golden(right)]).replace(right.tobytes(), wrong.tobytes())
    with Store(io.BytesIO(data), "a store") as store, pytest.raises(StoreError, match="does not match its digest"):
        compare(store.goldens()[0].value, value(wrong), Policy())


def newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 4


def foreign(path):
    with h5py.File(path, "w") as file:
        file["weights"] = [1.0]


def swapped_with(other):
    return lambda path: path.write_bytes((path.parents[1] / other).read_bytes())


BAD_STORES = {
    "Git LFS pointer": lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"),
    "it is empty": lambda path: path.write_bytes(b""),
    "it is cut short": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "format version 4": newer,
    "did not write it": foreign,
    "not an HDF5 file": lambda path: path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n")),
    "is missing or is not a file": lambda path: (path.unlink(), path.symlink_to("nowhere")),
    "holds the goldens of test_other.py": swapped_with(f"test_other/{HERE}.h5"),
    "on cpu-arm64, which belong elsewhere": swapped_with("test_it/cpu-arm64.h5"),
}


@pytest.mark.parametrize("cause", BAD_STORES)
def test_a_bad_store_fails_with_its_cause_and_is_not_overwritten(project, cause):
    """Though the value is right, and another store that could be borrowed from has it too."""
    for name in ("test_it.py", "test_other.py"):
        project.test("def test_it(snapshot): snapshot.check(int(os.environ['N']))", name)
    project.update(N=1, hardware=HERE)
    project.update("--all", N=1, hardware="cpu-arm64")
    project.update("--pending", "test_it.py", N=2, hardware=HERE)
    path = project.root / f"goldens/test_it/{HERE}.h5"
    BAD_STORES[cause](path)
    before = project.files()

    project.snapshot("accept", "--force").expect(2, cause)
    project.pytest(N=1, hardware=HERE).expect(1, cause, "1 failed, 1 passed")
    project.snapshot("update", "--all", "test_it.py", N=2, hardware=HERE).expect(1, cause)
    project.snapshot("verify", "--fix").expect(1, cause)
    assert project.files() == before

    path.unlink()
    project.update("test_it.py", N=2, hardware=HERE)
    project.snapshot("verify").expect(0)


def test_a_rewrite_does_not_bless_a_damaged_neighbour(project):
    project.test("def test_it(snapshot): snapshot.check('the neighbour'); snapshot.check(os.environ['N'])")
    project.update(N=1, hardware=HERE)
    path = project.root / f"goldens/test_it/{HERE}.h5"
    path.write_bytes(path.read_bytes().replace(b"the neighbour", b"the neighbous"))
    before = project.files()
    project.snapshot("update", N=2, hardware=HERE).expect(1, "#1 does not match its digest")
    assert project.files() == before
    assert len(project.pending()) == 1


def test_a_damaged_pending_value_is_not_accepted(project):
    project.test("def test_it(snapshot): snapshot.check('a new value')")
    project.pytest().expect(1)
    path = project.pending()[0].path
    path.write_bytes(path.read_bytes().replace(b"a new value", b"a new valve"))
    project.snapshot("accept").expect(2, "does not match its digest", "snapshot reject")
    assert not project.files()
    project.snapshot("reject").expect(0)
    assert not project.pending()
