"""The tests, and so the expected values, of the stores beside this file. Neither is ever recorded again."""

import os

import ml_dtypes
import numpy as np
import pytest

from snapshot import Generation

SPECIAL = [[0.0, -0.0, 1.5], [np.inf, -np.inf, np.nan]]
ARRAYS = {
    **{name: np.array(SPECIAL, name) for name in ("float16", "float32", "float64")},
    **{name: np.array([1.5 - 2j, 0.25j], name) for name in ("complex64", "complex128")},
    **{
        name: np.array([0.5, 1, 2]).astype(getattr(ml_dtypes, name))
        for name in ("bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float4_e2m1fn", "int4", "uint2")
    },
    **{
        name: np.array([np.iinfo(name).min, np.iinfo(name).max], name)
        for name in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
    },
    "float8_nan": np.array([0x7F, 0xFF], np.uint8).view(ml_dtypes.float8_e4m3fn),
    "bool": np.array([True, False]),
    "date": np.array(["2001-02-03", "NaT"], "datetime64[D]"),
    "duration": np.array([-1, 2], "timedelta64[ms]"),
    "scalar": np.float32(0.1),
    "empty": np.zeros((0, 3), "int32"),
    "two_blocks": (np.arange(33_000) % 251).astype("uint8"),
    "scores": np.array([-1e9, -1e9, 0.0, 0.5, 2.0, 3.0], "float32"),
    "texts": np.array([["schöner Tag", ""], ["a\0b", "\ud800"]], object),
    "byte_strings": np.array([b"\xff\0", b""], object),
    "masked": np.ma.MaskedArray([1.0, 2.0], [False, True]),
    "record": np.array([(1, 2.5)], [("id", "int16"), ("x y", "float32")]),
}


def refuse():
    raise ValueError("not today")


def test_arrays(snapshot):
    for name, array in ARRAYS.items():
        snapshot.check(array, name=name)


def test_others(snapshot):
    snapshot.check('two\r\nlines, "schön" \0 \udc80')
    snapshot.check(b"\0\xff")
    snapshot.check([-(2**70), 1])
    snapshot.check({"list": [1.5, "a", None], "a b": {}, 3: [], (1, "x"): [[1, 2], [3, 4]]})
    snapshot.call(refuse, name="error", raises=ValueError)
    lists = {"logprobs": [-0.5, -1.0], "top_tokens": [[7, 8], [9, 7]], "top_logprobs": [[-0.5, -1.5], [-1.0, -2.0]]}
    snapshot.check(Generation("a b", tokens=[7, 9], seed=42, **lists), name="generation", near_tie=0.05)


def test_stacked(snapshot):
    snapshot.check({f"row{number}": np.full((1, 2), number, "int16") for number in range(32)})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_changes(snapshot, dtype):
    """The pending values are from a run with N=2."""
    snapshot.check(np.arange(4, dtype=dtype) * int(os.environ.get("N", "1")), name="out", atol=0.25)
    if "N" in os.environ:
        snapshot.check("new", name="added")


def test_calibrated(snapshot):
    """Calibrated on other hardware with NOISE=1e-3."""
    snapshot.check(np.arange(1.0, 9.0) * (1 + float(os.environ.get("NOISE", "0"))))
