"""Stores as other programs see them: through the reader in docs/store-format.md, and through h5dump."""

import re
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from support.optional import require_program
from support.values import golden, save

DTYPES = [
    *"?bBhHiIqQefdgFDG",
    *(getattr(ml_dtypes, name) for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn", "int4")),
]


@pytest.fixture(scope="module")
def read():
    page = (Path(__file__).parents[2] / "docs/store-format.md").read_text("utf-8")
    names = {"__name__": "read"}
    exec(re.search(r'title="read.py"\n(.*?)```', page, re.DOTALL)[1], names)
    return lambda path: {key[1]: data[""] for key, data in names["read"](path)}


@pytest.mark.parametrize("copies", [1, 40], ids=["single", "stacked"])
def test_plain_h5py_reads_every_array_without_loss(tmp_path, read, copies):
    rng = np.random.default_rng(0)
    arrays = {
        f"{number}-{shape}-{copy}": np.asarray(rng.uniform(0, 6, shape)).astype(dtype)
        for number, dtype in enumerate(DTYPES)
        for shape in [(), (0, 2), (2, 3)]
        for copy in range(copies)
    }
    found = read(save(tmp_path, [golden(array, name) for name, array in arrays.items()]))
    for name, array in arrays.items():
        assert np.shape(found[name]) == array.shape
        assert np.array_equal(found[name], array.astype(found[name].dtype))
        assert np.array_equal(found[name].astype(array.dtype), array)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_plain_h5py_reads_every_number_of_a_small_float(tmp_path, read, name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    array = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
    np.random.default_rng(0).shuffle(array.view(f"u{dtype.itemsize}"))
    with np.errstate(invalid="ignore"):
        expected = array.astype(np.float32)
    assert np.array_equal(read(save(tmp_path, [golden(array)]))["out"], expected, equal_nan=True)


def test_h5dump_reads_a_store(tmp_path):
    path = save(tmp_path, [golden(np.array([1.5, -2.25], ml_dtypes.bfloat16))])
    assert "1.5, -2.25" in subprocess.check_output([require_program("h5dump"), path], text=True)
