"""A large leaf is read and hashed in another thread."""

import io
import threading
from unittest import mock

import numpy as np
import pytest

from snapshot.errors import StoreError
from snapshot.store.reader import Store
from snapshot.store.spool import Spool
from snapshot.values.tree import BLOCK
from support.values import golden, store_bytes, value, without_directory

LENGTH = (5 << 19) + 3  # As float32, this is five slabs and a bit.


@pytest.fixture(scope="module")
def arrays():
    noise = np.random.default_rng(0).random(LENGTH, np.float32)
    return {"a": noise, "b": noise[::-1].copy(), "packed": np.arange(LENGTH, dtype=np.int32) // 1000}


@pytest.fixture(scope="module")
def data(arrays):
    return store_bytes([golden(arrays)])


def leaves(data):
    return Store(io.BytesIO(data), "a store").goldens()[0].value.leaves[1:]


@pytest.mark.parametrize("written", [bytes, without_directory])
def test_leaves_of_one_store_can_be_read_side_by_side(arrays, data, written):
    before, found, start = threading.enumerate(), leaves(written(data)), 0
    for blocks in zip(*(leaf.numbers() for leaf in found), strict=True):
        for leaf, block in zip(found, blocks, strict=True):
            assert np.array_equal(block, arrays[leaf.path][start : start + BLOCK])
            assert leaf.numbers_at(7, 8) == arrays[leaf.path][7]
        start += blocks[0].size
    assert start == LENGTH
    assert set(threading.enumerate()) <= set(before)


def test_damage_is_found_before_the_last_block(arrays, data):
    damaged = bytearray(data)
    damaged[data.index(arrays["a"][:8].tobytes())] ^= 1
    sizes = []
    with pytest.raises(StoreError, match="does not match its digest"):
        sizes.extend(block.size for block in leaves(damaged)[0].numbers())
    assert 0 < sum(sizes) < LENGTH


def test_a_reader_that_stops_early_leaves_no_thread(data):
    before, blocks = set(threading.enumerate()), leaves(data)[0].source.blocks()
    next(blocks)
    (thread,) = set(threading.enumerate()) - before
    del blocks
    thread.join(30)
    assert not thread.is_alive()


@pytest.mark.parametrize("name", ["threading.Thread", "concurrent.futures.ThreadPoolExecutor"])
def test_a_leaf_is_read_while_a_test_mocks_threads(arrays, data, name):
    with mock.patch(name):
        assert np.array_equal(np.concatenate([block.copy() for block in leaves(data)[0].numbers()]), arrays["a"])


def test_a_spool_copies_from_itself(arrays):
    spool = Spool()
    twice = spool.keep(spool.keep(value(arrays["a"])))
    assert np.array_equal(twice.leaves[0].array(), arrays["a"])
    spool.close()
