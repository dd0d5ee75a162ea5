"""What goes into a store comes out bit for bit, and the same goldens give the same bytes."""

import io
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snapshot.store.reader import Store
from snapshot.store.spool import Spool
from snapshot.values.tree import BLOCK, CONTAINERS
from support.strategies import LAYOUTS, WIDEST, from_bits, plain_arrays, quick, texts, values
from support.values import golden, save, store_bytes, stored, value


def contents(found):
    return [
        (leaf.path, leaf.kind, leaf.shape, None if leaf.kind in CONTAINERS else leaf.payload()) for leaf in found.leaves
    ]


def bits(array):
    if array.dtype.type in WIDEST:  # without their padding
        return repr([np.format_float_scientific(part) for x in array.flat for part in (x.real, x.imag)])
    return array.tobytes()


def restored(leaf, dtype):
    """As docs/store-format.md tells a reader to."""
    held = np.frombuffer(leaf.payload(), np.uint8)
    if held.size == leaf.length * dtype.itemsize:
        return held.view(dtype)
    widened = held.view("<f4")
    codes = np.where(
        np.isnan(widened), held[::4], np.nan_to_num(widened, posinf=np.inf, neginf=-np.inf).astype(dtype).view(np.uint8)
    )
    return codes.view(dtype)


@quick(400)
@given(plain_arrays(), st.sampled_from(LAYOUTS))
def test_an_array_keeps_every_bit_in_any_layout(array, layout):
    (leaf,) = stored(layout(array)).leaves
    assert leaf.shape == array.shape
    back = leaf.array().astype(array.dtype) if "int" in leaf.kind else restored(leaf, array.dtype)
    assert bits(back) == bits(array)
    assert leaf.digest == value(array).leaves[0].digest


@pytest.mark.parametrize("shape", [(BLOCK - 1,), (BLOCK,), (BLOCK + 1,), (3, BLOCK + 1), (181, 7, 53), (BLOCK + 2, 2)])
def test_so_does_one_of_several_blocks(shape):
    array = from_bits(np.dtype("f4"), np.random.default_rng(0).bytes(4 * np.prod(shape))).reshape(shape)
    for layout in LAYOUTS:
        assert stored(layout(array)).leaves[0].payload() == array.tobytes()


@quick(100)
@given(texts, st.binary(), st.lists(texts, min_size=1), st.lists(st.integers(-(2**200), 2**200)))
def test_text_bytes_and_large_integers_come_back(text, data, words, integers):
    integers = [*integers, 2**64]
    _, *leaves = stored([text, data, np.array(words, object), integers]).leaves
    assert leaves[0].text() == text
    assert leaves[1].payload() == data
    assert leaves[2].array().tolist() == words
    assert leaves[3].array().tolist() == integers


@quick(200)
@given(values)
def test_any_value_survives_the_spool_and_the_store(obj):
    before, spool = value(obj), Spool()
    for after in (spool.keep(before), stored(obj)):
        assert after.digest == before.digest
        assert contents(after) == contents(before)
    spool.close()


def test_a_value_that_lies_in_the_spool_can_be_kept_again():
    array, spool = np.arange(1_000_000.0), Spool()
    first = spool.keep(value(array))
    for kept in (spool.keep(first), first):
        assert np.array_equal(kept.leaves[0].array(), array)
    spool.close()


def written(goldens):
    """The bytes of the store and of its listing."""
    with tempfile.TemporaryDirectory() as folder:
        path = save(Path(folder), goldens)
        return path.read_bytes(), path.with_suffix(".txt").read_bytes()


@quick(40)
@given(st.dictionaries(texts, values, min_size=1, max_size=4), st.integers(0, 40), st.randoms())
def test_the_same_goldens_give_the_same_bytes(objects, alike, random):
    """Whatever their order, and whether they come from memory or from a store that held others too."""
    goldens = [golden(obj, name, provenance={"numpy": name[:1], "threads": "1"}) for name, obj in objects.items()]
    goldens += [golden(np.full(2, number), test=f"test_{number}") for number in range(alike)]
    others = [golden(np.full(2, -1), test=f"other_{number}", provenance={"a": "b"}) for number in range(16)]
    earlier = Store(io.BytesIO(store_bytes(others + goldens)), "a store")
    mixed = [earlier.golden(one.key) if random.random() < 0.7 else one for one in goldens]
    random.shuffle(mixed)
    assert written(mixed) == written(goldens)


def test_goldens_that_differ_in_one_bit_give_other_bytes():
    ones, others = (written([golden(np.float32([1, last]))]) for last in (1, 1 + 2**-23))
    assert ones[0] != others[0] and ones[1] != others[1]
