"""A sketch is part of the store format, so these literal values never change."""

import io
import math
import struct

import ml_dtypes
import numpy as np
import pytest

from snapshot.errors import StoreError
from snapshot.store.model import Golden, Key
from snapshot.store.reader import Store
from snapshot.values.sketches import groups_of, sample_positions, sketch_of, sketched
from snapshot.values.tree import value_of
from support.values import store_bytes, value

ARRAY = ((np.arange(70_000) * 7919 % 10_007 - 5003) / 64).reshape(70, 1000)


def splitmix64(counter):
    mixed = (counter + 1) * 0x9E3779B97F4A7C15 % 2**64
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB % 2**64
    return mixed ^ mixed >> 31


def sketch(obj):
    return sketched(value(obj), lambda _: True)


def test_the_sums_follow_their_description():
    assert splitmix64(0) == 0xE220A8397B1DCDAF
    made = sketch_of(value(ARRAY).leaves[0])
    assert made.floors.array().tolist() == [2.0**-1022, 64, 32, math.inf]
    expected = np.zeros((4, 1031))
    for position, number in enumerate(ARRAY.reshape(-1).tolist()):
        block, offset = divmod(position, 32768)
        shift, *turns = (splitmix64(65536 + 5 * block + draw) >> 1 for draw in range(5))
        sign = (-1) ** (splitmix64(shift % 32768 + offset) >> 1 & 1) * math.copysign(1, number)
        for table, (floor, groups) in enumerate(zip(made.floors.array(), (1013, 1019, 1021, 1031), strict=True)):
            high, low = struct.unpack("2q", struct.pack("2d", abs(number) + floor, floor))
            term = abs(number) if floor == math.inf else (high - low) / 2**52
            expected[table, (turns[table] + offset) % groups] += sign * term
    assert np.array_equal(made.sums.array(), expected)  # These sums are exact, in any order.


def test_groups_and_sample_are_fixed():
    assert groups_of(np.array([0, 32768, 10**9])).tolist() == [
        [590, 569, 730, 968],
        [6, 849, 17, 80],
        [712, 322, 949, 283],
    ]
    assert sample_positions(70_000)[[0, 1, -1]].tolist() == [31, 74, 69956]


@pytest.mark.parametrize(
    ("dtype", "digest"),
    [
        (np.float64, "39cc6cce7559ced3a81e0cd775d97742"),
        (np.float32, "9777869648af80279d483846370e3618"),
        (np.float16, "ceae045a7a7df4f7ac7192959e60fbf5"),
        (ml_dtypes.bfloat16, "3b42d33aca7970453768233b678cbe2f"),
        (np.complex64, "9ca17dd9efb84cf7a3b64912dc69f5d6"),
        (np.int32, "ad1f57f565956166b200b24900f26933"),
    ],
)
def test_digests_are_fixed(dtype, digest):
    array = (ARRAY / 3).astype(dtype)
    assert sketch(array).digest == sketch(np.asfortranarray(array)).digest == digest


def test_a_sketch_is_small_and_a_small_array_stays_whole():
    assert sketch(ARRAY.astype(np.complex128)).nbytes <= 64_000
    small = ARRAY[:16].astype(np.float32)
    assert sketch(small).digest == value(small).digest


@pytest.mark.parametrize("missing", range(1, 9))
def test_a_sketch_without_a_part_is_refused(missing):
    leaves = list(sketch(ARRAY).leaves)
    del leaves[missing]
    data = store_bytes([Golden(Key("test_it", "out", ""), value_of(leaves), {})])
    with pytest.raises(StoreError, match="a sketch in it is malformed"):
        Store(io.BytesIO(data), "a store").goldens()
