"""A long double golden on a machine with the other kind of long double, as x86-64 and arm64 are to each other."""

import io
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from xxhash import xxh3_128_hexdigest

from snapshot.errors import StoreError
from snapshot.store import layout
from snapshot.store.listing import listing
from snapshot.store.long_double import ForeignLeaf, element_dtype
from snapshot.store.model import Place
from snapshot.store.reader import Store
from snapshot.values.stored_form import kind_of
from snapshot.values.tree import MemorySource, Statistics, value_of
from support.stores import datasets
from support.values import golden, save, store_bytes

X87 = Path(__file__).parents[1] / "formats/v1/x87/test_it/cpu-x86_64-avx2.h5"
NATIVE = kind_of(np.dtype("g"))
FOREIGN = "float128" if NATIVE == "float80" else "float80"
THIRD = {"float80": 0x3FFD_AAAA_AAAA_AAAA_AAAB, "float128": 0x3FFD_5555_5555_5555_5555_5555_5555_5555}[FOREIGN]
DIGITS = {"float80": "3.3333333333333333334e-01", "float128": "3.333333333333333333333333333333333e-01"}[FOREIGN]
THERE, HERE = "cpu-x86_64-avx2", "cpu-arm64"
TESTS = """
    def test_it(snapshot): snapshot.check(np.full(3, np.longdouble(1) / 3), name="out")
    def test_other(snapshot): snapshot.check(float(os.environ.get("N", 1)), name="out")
"""


def thirds(length=3):
    data = THIRD.to_bytes(16, "little") * length
    source = MemorySource("bytes", np.empty(0, "u1"))
    source._array = np.frombuffer(data, element_dtype(FOREIGN))
    statistics = Statistics(1 / 3, 1 / 3, 0.333333, 1 / 3, 0, 0)
    leaf = ForeignLeaf("", FOREIGN, (length,), length, xxh3_128_hexdigest(data), source, statistics)
    return replace(golden(0), value=value_of([leaf]))


@pytest.fixture
def path(project):
    project.test(TESTS)
    return save(project.root / "goldens", [thirds(), golden(1.0, test="test_other")], Place("test_it.py", THERE))


def test_only_that_golden_fails_and_the_job_records_its_own(project, path):
    before = path.read_bytes()
    project.pytest(hardware=HERE).expect(1, "1 failed, 1 passed", FOREIGN)
    project.snapshot("diff", "--pending").expect(0)
    project.update(hardware=HERE)
    project.pytest(hardware=HERE).expect(0, "2 passed")
    project.snapshot("list").expect(0, FOREIGN)
    assert path.read_bytes() == before


def test_accept_move_and_prune_carry_it_along(project, path):
    project.update("-k", "test_other", N=2, hardware=THERE)
    project.test(TESTS.replace("test_it", "test_new"))
    project.snapshot("move", "test_it.py::test_it", "test_it.py::test_new").expect(0)
    project.test(TESTS.replace("test_it", "test_new").replace("def test_other", "def other"))
    project.snapshot("prune", "--yes", hardware=THERE).expect(1, "1 failed", "deleted 1 unused golden")
    with Store.open(path) as store:
        (key,) = store.keys()
        assert (key.test, store.golden(key).value.leaves[0].payload()) == (
            "test_new",
            thirds().value.leaves[0].payload(),
        )
    assert f"{DIGITS} {DIGITS} {DIGITS}\n" in path.with_suffix(".txt").read_text()


def test_a_merge_carries_it_along(project, tmp_path):
    def version(*names):
        return [thirds(), *(golden(1.0, name) for name in names)]

    paths = [tmp_path / name for name in ("base", "ours", "theirs")]
    for path, names in zip(paths, ["a", "ab", "ac"], strict=True):
        path.write_bytes(store_bytes(version(*names)))
    project.module("snapshot.cli.drivers", "merge", *paths, f"goldens/test_it/{THERE}.h5").expect(0)
    assert paths[1].read_bytes() == store_bytes(version(*"abc"))


@pytest.mark.parametrize("length", [3, 20_000])
def test_its_numbers_are_refused_by_name(length):
    data = store_bytes([thirds(length), golden(1.0, "plain")])
    with Store(io.BytesIO(data), "a store") as store:
        assert store_bytes(store.goldens()) == data
        (leaf,) = store.goldens()[0].value.leaves
        for read in (leaf.numbers, lambda: leaf.numbers_at(0, 1)):
            with pytest.raises(StoreError, match=f"{FOREIGN}, which this machine lacks"):
                read()


def test_the_frozen_x87_store_is_rewritten_as_it_was(monkeypatch):
    """The types and the digits are worked out as on arm64, whichever machine this is."""
    for module in ("long_double", "layout", "reader"):
        monkeypatch.setattr(f"snapshot.store.{module}.is_foreign", lambda kind: kind in ("float80", "complex160"))
    monkeypatch.setattr(layout, "element_dtype", element_dtype.__wrapped__)
    for module in ("hdf5", "writer"):
        monkeypatch.setattr(f"snapshot.store.{module}.hdf5_type", layout.hdf5_type.__wrapped__)
    with Store.open(X87) as store:
        goldens = store.goldens()
        assert datasets(store_bytes(goldens, store.place)) == datasets(X87.read_bytes())
        assert listing(store.place, goldens) == X87.with_suffix(".txt").read_text()


def test_the_quadruple_type_is_that_of_h5py():
    assert layout._long_double_type("float128") == h5py.h5t.IEEE_F128LE


@pytest.mark.skipif(NATIVE not in ("float80", "float128"), reason="long double is only a double here")
def test_the_digits_are_those_of_numpy():
    rng, limits = np.random.default_rng(0), np.finfo("g")
    numbers = np.ldexp(rng.normal(size=300).astype("g") / 3, rng.integers(-300, 300, 300))
    edges = [0, -0.0, np.nan, -np.inf, 0.1, 1e22, 100, limits.max, limits.tiny, limits.smallest_subnormal]
    numbers = np.concatenate([numbers, np.array(edges, "g"), np.ldexp(np.longdouble(1), np.arange(-80, 80))])
    (leaf,) = golden(numbers).value.leaves
    assert list(map(str, ForeignLeaf(*leaf).array())) == [np.format_float_scientific(one, trim="-") for one in numbers]
