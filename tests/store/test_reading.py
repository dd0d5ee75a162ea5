"""Reading a store: side by side, in threads, after it is closed, and while it is replaced."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

from snapshot.errors import StoreError
from snapshot.store.reader import Store
from snapshot.values.tree import BLOCK
from support.values import golden, save, store_bytes

LENGTH = (5 << 17) + 3  # As float32, this is two and a half pieces.
NOISE = np.random.default_rng(0).random(LENGTH, np.float32)
ARRAYS = {"a": NOISE, "b": NOISE[::-1].copy(), "packed": np.arange(LENGTH, dtype=np.int32) // 1000}


@pytest.fixture
def path(tmp_path):
    return save(tmp_path, [golden(ARRAYS)])


def leaves(store):
    return store.goldens()[0].value.leaves[1:]


def test_leaves_of_one_store_can_be_read_side_by_side(path):
    with Store.open(path) as store:
        found, start = leaves(store), 0
        for blocks in zip(*(leaf.numbers() for leaf in found), strict=True):
            for leaf, block in zip(found, blocks, strict=True):
                assert np.array_equal(block, ARRAYS[leaf.path][start : start + BLOCK])
                assert leaf.numbers_at(7, 8) == ARRAYS[leaf.path][7]
            start += blocks[0].size
    assert start == LENGTH


def test_threads_can_read_a_store_while_another_closes_it(path):
    with ThreadPoolExecutor(4) as threads, Store.open(path) as store:
        reads = [(leaf.path, threads.submit(leaf.array)) for leaf in leaves(store) * 8]
        reads[3][1].result()
    assert all(np.array_equal(read.result(), ARRAYS[name]) for name, read in reads)


def test_the_rows_of_a_stack_come_back_in_any_order():
    rows = np.random.default_rng(0).random((150, 1999))  # 2.4 MB, so it is cut into pieces.
    data = store_bytes([golden(row, f"{number:03}") for number, row in enumerate(rows)])
    with h5py.File(io.BytesIO(data)) as file:
        assert len(file) == 3
    with Store(io.BytesIO(data), "a store") as store:
        goldens = store.goldens()
        for number in np.random.default_rng(0).permutation(len(rows)):
            assert np.array_equal(goldens[number].value.leaves[0].array(), rows[number])


def test_a_few_elements_do_not_keep_their_piece_in_memory(path):
    with Store.open(path) as store:
        assert leaves(store)[0].numbers_at(5, 9).base is None


def test_damage_is_found_before_the_last_block(path):
    damaged = bytearray(path.read_bytes())
    damaged[damaged.index(NOISE[:8].tobytes())] ^= 1
    sizes = []
    with Store(io.BytesIO(damaged), "a store") as store, pytest.raises(StoreError, match="does not match its digest"):
        sizes.extend(block.size for block in leaves(store)[0].numbers())
    assert 0 < sum(sizes) < LENGTH


def test_goldens_can_be_read_after_closing_and_leave_nothing_open(path):
    before = h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE)
    with Store.open(path) as store:
        found = leaves(store)
    assert all(np.array_equal(leaf.array(), ARRAYS[leaf.path]) for leaf in found)
    assert h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE) <= before


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not replace an open file")
def test_a_replaced_store_keeps_its_goldens_while_it_is_open_and_is_not_called_damaged_later(tmp_path, path):
    with Store.open(path) as store:
        save(tmp_path, [golden(1.0)])
        first, second, _ = leaves(store)
        assert np.array_equal(first.array(), NOISE)
    with pytest.raises(StoreError, match="replaced or removed while it was in use; run this again"):
        second.array()


def test_a_store_that_is_never_closed_does_not_crash_the_exit(path):
    program = """if True:
        import ctypes, pathlib, sys
        from snapshot.store.reader import Store
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(Store.open(pathlib.Path(sys.argv[1]))))
    """
    subprocess.run([sys.executable, "-c", program, path], check=True)
