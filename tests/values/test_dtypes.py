import ml_dtypes
import numpy as np
import pytest

from snapshot import SnapshotError
from snapshot.values.dtypes import REALS, dtype_name


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("bfloat16", ["bf16", "torch.bfloat16", "BFloat16", " jnp.bfloat16 ", ml_dtypes.bfloat16]),
        ("float32", ["fp32", "F32", "tf.float32", np.float32, np.dtype(">f4")]),
        ("float64", ["double", float, np.double]),
        ("bool", [bool, np.bool_, np.dtype(bool), "torch.bool"]),
        ("int64", [int, np.longlong, "torch.long"]),
        ("str", [str, np.dtype("U7")]),
        ("datetime64[M]", [np.dtype("M8[M]")]),
    ],
)
def test_spellings_agree(name, spellings):
    assert [dtype_name(spelling) for spelling in spellings] == [name] * len(spellings)


def test_an_unknown_dtype_suggests_the_nearest():
    with pytest.raises(SnapshotError, match="did you mean 'bfloat16'"):
        dtype_name("bflaot16")


def test_a_spelling_on_which_frameworks_differ_is_refused():
    with pytest.raises(SnapshotError, match="float32 or float64"):
        dtype_name("float")


@pytest.mark.parametrize(
    "name", [name for name in REALS if hasattr(ml_dtypes, name)] + ["float16", "float32", "float64"]
)
def test_float_formats_are_those_of_their_dtypes(name):
    limits = ml_dtypes.finfo(getattr(ml_dtypes, name, name))
    assert REALS[name] == (limits.nmant, limits.minexp)
