"""A sketch is part of the store format, so these literal values never change."""

import io
import math
import struct

import ml_dtypes
import numpy as np
import pytest
from xxhash import xxh3_128_hexdigest

from snapshot.errors import StoreError
from snapshot.store.model import Golden, Key
from snapshot.store.reader import Store
from snapshot.values.sketches import groups_of, sample_positions, sketch_of, sketched
from snapshot.values.tree import leaf_of, value_of
from support.values import store_bytes, value

ARRAY = ((np.arange(70_000) * 7919 % 10_007 - 5003) / 64).reshape(70, 1000)


def splitmix64(counter):
    mixed = (counter + 1) * 0x9E3779B97F4A7C15 % 2**64
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB % 2**64
    return mixed ^ mixed >> 31


def sketch(obj):
    return sketched(value(obj), lambda _: True, sketch_of)


def h(counter):
    return splitmix64(counter) >> 1


def term(number, floor):
    if floor == math.inf:
        return max(-(2.0**960), min(number, 2.0**960))
    share = 0.5 if floor > 2.0**960 else 1
    high, low = struct.unpack("2q", struct.pack("2d", abs(number) * share + floor * share, floor * share))
    return math.copysign((high - low) / 2**52, number)


def described_sums(reals, floors):
    total = np.zeros((4, 1031))
    for block, start in enumerate(range(0, len(reals), 32768)):
        shift, *turns = (h(65536 + 5 * block + draw) for draw in range(5))
        sums = [[0.0] * 1031 for _ in floors]
        for offset, number in enumerate(reals[start : start + 32768]):
            sign = (-1) ** (h(shift % 32768 + offset) % 2)
            for row, floor, turn, groups in zip(sums, floors, turns, (1013, 1019, 1021, 1031), strict=True):
                row[(turn + offset) % groups] += sign * term(number, floor)
        total += sums
    return total


def described_peaks(sizes, floor):
    width = sizes.shape[-1] if sizes.ndim > 1 else 256
    rows = sizes.reshape(-1)[: sizes.size // width * width].reshape(-1, width)
    found = np.zeros((2, 2, 384))
    for axis, peaks in enumerate([rows.max(axis=1), rows.max(axis=0)]):
        for number, peak in enumerate(peaks.tolist()):
            band = 384 * number // peaks.size
            is_first = number == 0 or 384 * (number - 1) // peaks.size != band
            found[0, axis, band] = peak if is_first else min(peak, found[0, axis, band])
            found[1, axis, band] += term(peak, floor)
    return found


def with_specials(array):
    array[[5, 6, 7, 8]] = np.nan, np.inf, -np.inf, -0.0
    return array


@pytest.mark.parametrize(
    ("array", "floors"),
    [
        (ARRAY / 3, [2.0**-1022, 16, 8]),
        (ARRAY[:9] * 2e306, [2.0**-1022, 2.0**1022, 2.0**1023]),
        (with_specials(ARRAY.reshape(-1)[:40_000] / 3).astype(np.float16), [2.0**-22, 16, 8]),
        ((ARRAY[:20] / 3 + 1j * (ARRAY[50:] / 7)).astype(np.complex64).reshape(4, 500, 10), [2.0**-126, 16, 8]),
        (ARRAY > 3, [2.0**-126, 2.0**-126, 2.0**-125]),
    ],
)
def test_a_sketch_follows_its_description_bit_for_bit(array, floors):
    """Most of these sums are inexact, so their order counts."""
    assert splitmix64(0) == 0xE220A8397B1DCDAF
    made, floors = sketch_of(value(array).leaves[0]), [*floors, math.inf]
    parts = np.stack([array.real, array.imag] if array.dtype.kind == "c" else [array], axis=-1).astype(np.float64)
    places = (np.isnan(parts) + 2 * (parts == np.inf) + 3 * (parts == -np.inf)).astype(np.uint8)
    reals = np.where(places, 0, parts)
    starts = [k * array.size // 1024 for k in range(1025)]
    sample = array.reshape(-1)[[starts[k] + h(k) % (starts[k + 1] - starts[k]) for k in range(1024)]]

    assert made.digest.text() == xxh3_128_hexdigest(array.tobytes())
    assert made.not_finite.text() == xxh3_128_hexdigest(places.tobytes() if places.any() else b"")
    assert made.zeros.array() == np.count_nonzero(reals == 0)
    assert made.floors.array().tolist() == floors
    assert made.sums.payload() == described_sums(reals.reshape(-1).tolist(), floors).tobytes()
    assert made.peaks.payload() == described_peaks(np.abs(reals).max(axis=-1), floors[0]).tobytes()
    assert made.sample.payload() == sample.tobytes()


def test_the_statistics_do_not_depend_on_the_order_of_a_sum():
    half = ARRAY.reshape(-1)[:5000] / 3
    centred = np.concatenate([half, -half])  # Its mean is nothing but rounding.
    found = [sketch_of(value(one).leaves[0]).statistics.array().tolist() for one in (centred, np.sort(centred))]
    sizes = np.unique(np.abs(half[half != 0]))
    assert found[0] == found[1] == [-sizes[-1], sizes[-1], sizes[(sizes.size - 1) // 2], 0, 0]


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
        (np.float64, "51bde1853e98db9e0722eea0c4eb83a0"),
        (np.float32, "a75cc6044b797a2ad1317329667dfc26"),
        (np.float16, "13f8e21e1ef36b0c0304dfeb9944e6d2"),
        (ml_dtypes.bfloat16, "4f489253fb98f54a3bd8134664124d42"),
        (np.complex64, "81a941624e6e86e8507235ef1496480a"),
        (np.int32, "bb977f50eb415a67a08b9b533ed9d12f"),
    ],
)
def test_digests_are_fixed(dtype, digest):
    array = (ARRAY / 3).astype(dtype)
    assert sketch(array).digest == sketch(np.asfortranarray(array)).digest == digest


def test_a_sketch_is_small_and_a_small_array_stays_whole():
    assert sketch(ARRAY.astype(np.complex128)).nbytes <= 64_000
    small = ARRAY[:16].astype(np.float32)
    assert sketch(small).digest == value(small).digest


def read_back(leaves):
    data = store_bytes([Golden(Key("test_it", "out", ""), value_of(leaves), {})])
    return Store(io.BytesIO(data), "a store").goldens()


@pytest.mark.parametrize("missing", range(1, 9))
def test_a_sketch_without_a_part_is_refused(missing):
    leaves = list(sketch(ARRAY).leaves)
    del leaves[missing]
    with pytest.raises(StoreError, match="a sketch in it is malformed"):
        read_back(leaves)


@pytest.mark.parametrize(
    ("name", "index", "number"),
    [
        ("digest", 0, ord("\n")),
        ("not_finite", 0, ord("x")),
        ("statistics", 0, 1e9),
        ("statistics", 1, np.inf),
        ("statistics", 2, 1),
        ("statistics", 3, -1),
        ("statistics", 4, 1e9),
        ("zeros", 0, 10**9),
        ("floors", 0, 0),
        ("floors", 1, np.nan),
        ("sums", 2000, np.nan),
        ("peaks", 0, np.nan),
        ("peaks", 0, -1),
    ],
)
def test_a_part_that_no_array_can_have_is_refused(name, index, number):
    made = sketch_of(value(ARRAY).leaves[0])
    part = getattr(made, name)
    data = part.source.read(0, part.length).copy()
    data[index] = number
    doctored = leaf_of(part.path, part.kind, data if part.kind == "text" else data.reshape(part.shape), part.shape)
    with pytest.raises(StoreError, match="a sketch in it is malformed"):
        read_back(made._replace(**{name: doctored}))


@pytest.mark.parametrize(
    "array",
    [
        np.full(9000, np.nan),
        np.zeros(9000),
        np.full(9000, 5e-324),
        np.full(9000, -np.finfo(np.float64).max),
        np.full(9000, complex(np.inf, np.nan)),
        np.full(9000, 1e308 + 1.7e308j),
        np.full(9000, np.iinfo(np.int64).min),
        np.full(9000, np.iinfo(np.uint64).max),
        np.full(70_000, -128, np.int8),
        ARRAY > 0,
        ARRAY.astype(ml_dtypes.float8_e4m3fn),
    ],
)
def test_the_sketch_of_an_extreme_array_is_read_back(array):
    made = sketch_of(value(array).leaves[0])
    assert [golden.value.digest for golden in read_back(made)] == [value_of(made).digest]
