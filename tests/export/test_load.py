import datetime as dt
import sys
from collections import OrderedDict
from decimal import Decimal

import ml_dtypes
import numpy as np
import pytest

from snapshot import Generation, SnapshotError, load
from snapshot.files.plain import plain
from snapshot.hardware.devices import separation
from snapshot.store.model import Place
from snapshot.values.tree import nodes_of
from support.diffs import CPU, H100, record
from support.meanings import FAMILIES, NEEDS, Pair
from support.optional import require
from support.repository import commit, start
from support.values import golden, save, stored, value


def back(obj):
    return plain(nodes_of(stored(obj).leaves)[""])


def test_python_values_come_back_equal_and_in_order():
    keys = ["z", "a.b", 'q"]', "@x", 2, -1.5, None, True, b"k", (1, ("a,", 2)), (3,), dt.date(2024, 1, 2)]
    texts = ["a", None, b"\xff", 2**70, 1.5, 1j, True, Decimal("1.50"), {1, 2}, -dt.timedelta(seconds=1.5), {}]
    given = {**dict.fromkeys(keys, 1), "items": texts, "long": texts[:7] * 200, "ordered": OrderedDict(b=1, a=2)}
    assert repr(back(given)) == repr(given)
    generation = Generation("hi", tokens=[1, 2], logprobs=[-0.5, -1.0], seed=3)
    assert back(generation) == generation


@pytest.mark.parametrize(
    "array",
    [
        *(np.arange(4).reshape(2, 2).astype(dtype) for dtype in ("?", "u1", "f2", "g", "c8", "M8[D]", "m8[ns]")),
        *(np.array([1, -2]).astype(getattr(ml_dtypes, name)) for name in ("bfloat16", "float8_e5m2", "int4")),
        np.float32(1.5),
        np.zeros((0, 3)),
        np.ma.MaskedArray([1.5, 0], [False, True]),
        np.array([(1, (2.5, 3))], [("z", "i2"), ("a", "f4", 2)]),
    ],
    ids=lambda array: str(array.dtype),
)
def test_arrays_come_back_in_their_dtype(array):
    found = back(array)
    assert (type(found), found.dtype, found.shape) == (type(array), array.dtype, array.shape)
    assert value(found).digest == value(array).digest


@pytest.mark.parametrize("family", FAMILIES)
def test_every_kind_of_value_loads_and_keeps_what_is_compared(family):
    require(*NEEDS[family])
    base, changed, _ = FAMILIES[family](np.random.default_rng(0))
    for one in changed.values():
        for obj in one if isinstance(one, Pair) else [one]:
            root = nodes_of(value(obj).leaves)[""]
            plain(root, libraries=False)
            plain(root)
    loaded = back(base)
    if family in ("xarray", "scipy"):
        assert value(loaded).digest == value(base).digest


def test_a_frame_comes_back_as_a_frame_or_as_its_columns(monkeypatch):
    require("pandas")
    import pandas as pd

    frame = FAMILIES["pandas"](np.random.default_rng(0))[0].drop(columns=["bin", "year"])
    assert value(back(frame)).digest == value(frame).digest
    pd.testing.assert_series_equal(back(frame["lo"]), frame["lo"])
    counts = pd.DataFrame([[1, 2]], columns=pd.CategoricalIndex([*"ab"], [*"ba"], name="size"))
    pd.testing.assert_frame_equal(back(counts), counts)
    root = nodes_of(stored(frame).leaves)[""]
    monkeypatch.setitem(sys.modules, "pandas", None)
    columns = plain(root)
    assert (columns["@index"].tolist(), columns["count"].tolist()) == ([10, 20, 30], [0, None, 2])


@pytest.fixture
def recorded(project, monkeypatch):
    monkeypatch.setenv("SNAPSHOT_HARDWARE", CPU)
    keys = [("test_a[8]", "out", "float32"), ("test_a[8]", "out", "float16"), ("test_b", "x", ""), ("test_b", "y", "")]
    for hardware, offset in ((CPU, 0), (H100, 10)):
        goldens = [golden(at + offset, name, test, dtype) for at, (test, name, dtype) in enumerate(keys)]
        save(project.root / "goldens", goldens, Place("tests/test_it.py", hardware))
    return project


def test_the_usual_lookup(recorded, monkeypatch):
    root = recorded.root
    assert load("tests/test_it.py::test_a[cpu-float16-8]", root=root) == 1
    assert load("tests/test_it.py::test_a", dtype=np.float32, root=str(root)) == 0
    assert load("tests/test_it.py::test_b", "y", dtype="int64", hardware="cuda-sm100-b200", root=root) == 13
    (root / "tests").mkdir()
    monkeypatch.chdir(root / "tests")
    assert load("test_it.py::test_b", "x") == load("tests/test_it.py::test_b", "x") == 2


@pytest.mark.parametrize(
    ("test", "options", "message"),
    [
        ("tests/test_it.py::test_a[8]", {}, r"several goldens fit.*\n.*out \[float16\]\n.*out \[float32\]$"),
        ("tests/test_it.py::test_b", {"name": "z"}, r"no golden fits.*\n  test_b x\n  test_b y$"),
        ("tests/test_it.py::test_b", {"name": "x", "hardware": "mps-m2"}, f"one of {CPU}, {H100}"),
        ("test_b", {}, "test_b has no goldens"),
        ("tests/test_it.py::test_b", {"dtype": "flaot32"}, "did you mean 'float32'"),
    ],
)
def test_a_key_that_is_ambiguous_or_missing_lists_the_choices(recorded, test, options, message):
    with pytest.raises(SnapshotError, match=message):
        load(test, root=recorded.root, **options)


def test_goldens_that_are_kept_apart_by_system(project, monkeypatch):
    monkeypatch.setenv("SNAPSHOT_HARDWARE", CPU)
    project.configure('separate_by = ["os"]')
    record(project, out=1)
    record(project, CPU + separation(["os"]), out=2)
    assert load("test_it.py::test_it", root=project.root) == 2


def test_an_older_golden(project):
    record(start(project), out=1.5)
    commit(project)
    record(project)
    assert load("test_it.py::test_it", rev="HEAD", hardware=CPU, root=project.root) == 1.5
