from dataclasses import replace

import numpy as np
import pytest

from snapshot.store.model import Place
from snapshot.values.statistics import statistics_of
from support.branches import diverge
from support.commands import command
from support.repository import commit, start
from support.values import golden, save

NUMBERS = np.linspace(1, 2, 10_000, dtype="float32")
TEXT = "a line\r\nand another " * 3000


@pytest.fixture
def stores(project):
    goldens = [golden(NUMBERS), golden({"text": TEXT, "empty": np.zeros(0), "flag": True}, name="other")]
    return [save(project.root / "goldens", goldens, Place(f"test_{name}.py", "cpu-arm64")) for name in "ab"]


def flip(path, data):
    content = bytearray(path.read_bytes())
    content[content.index(data)] ^= 1
    path.write_bytes(content)


def test_whole_stores_pass_and_nothing_is_written(project, stores):
    before = project.files("")
    command(project, "verify", cwd="goldens").expect(0, "verified 4 goldens in 2 stores: 0 findings")
    assert project.files("") == before


def test_a_project_without_goldens_passes(project):
    command(project, "verify", "--fix").expect(0, "0 goldens in 0 stores")
    assert list(project.files("")) == ["pyproject.toml"]


def test_each_damaged_golden_of_each_store_is_named(project, stores):
    flip(stores[0], NUMBERS[-8:].tobytes())
    flip(stores[0], b"and another")
    stores[1].write_bytes(b"")
    command(project, "verify").expect(1, "test_it out does not", "test_it other text does not", "empty", "3 findings")


@pytest.mark.parametrize("field", ["low", "high", "mean", "scale", "nans", "infinities"])
def test_wrong_statistics_are_found(project, field):
    true = golden(NUMBERS)
    (leaf,) = true.value.leaves
    statistics = statistics_of(leaf)
    wrong = leaf._replace(statistics=statistics._replace(**{field: getattr(statistics, field) + 1}))
    save(project.root / "goldens", [replace(true, value=true.value._replace(leaves=(wrong,)))])
    command(project, "verify", "--fix").expect(1, "wrong statistics for test_it out")


def test_a_checkout_with_crlf_passes_and_is_not_rewritten(project, stores):
    listing = stores[0].with_suffix(".txt")
    listing.write_bytes(listing.read_bytes().replace(b"\n", b"\r\n"))
    before = project.files()
    command(project, "verify").expect(0)
    command(project, "verify", "--fix").expect(0)
    assert project.files() == before


def test_fix_rewrites_missing_and_stale_listings(project, stores):
    before = project.files()
    stores[0].with_suffix(".txt").unlink()
    stores[1].with_suffix(".txt").write_bytes(before["test_b/cpu-arm64.txt"] + b"more\n")
    command(project, "verify").expect(1, "test_a/cpu-arm64.txt is missing", "test_b/cpu-arm64.txt does not match")
    command(project, "verify", "--fix").expect(0, "rewrote goldens/test_a/cpu-arm64.txt")
    assert project.files() == before


def test_fix_derives_nothing_from_a_damaged_store(project, stores):
    flip(stores[0], NUMBERS[-8:].tobytes())
    for store in stores:
        store.with_suffix(".txt").unlink()
    command(project, "verify", "--fix").expect(1, "is damaged")
    assert [store.with_suffix(".txt").exists() for store in stores] == [False, True]


def test_a_listing_without_its_store_is_found(project, stores):
    stores[0].unlink()
    project.write("goldens/test_a/notes.txt", "mine")
    command(project, "verify").expect(1, "test_a/cpu-arm64.h5 is missing", "1 finding")
    command(project, "verify", "--fix").expect(0, "removed")
    assert set(project.files("goldens/test_a")) == {"notes.txt"}


def test_a_store_in_the_place_of_another_is_found(project, stores):
    stores[1].write_bytes(stores[0].read_bytes())
    command(project, "verify").expect(1, "holds the goldens of test_a.py")


def test_damaged_tolerances_are_found(project, stores):
    project.write("goldens/test_a/tolerances.toml", "<<<<<<< HEAD")
    command(project, "verify").expect(1, "goldens/test_a/tolerances.toml is damaged")


def test_stores_behind_a_link_are_not_passed_over_in_silence(project):
    project.test("", "tests/test_a.py")
    folder = save(project.root / "goldens", [golden(1)], Place("tests/test_a.py", "cpu-arm64")).parent
    folder.symlink_to(folder.rename(project.root / "elsewhere"))
    folder.with_name("mine").symlink_to(project.root / "tests")
    command(project, "verify").expect(1, "goldens/tests/test_a is a link", "1 finding")


def test_a_merge_that_kept_one_side_of_a_store_is_named(project):
    base = dict.fromkeys("abcde", 1)
    diverge(start(project), base, base | {"a": 2}, base | {"e": 3})
    project.git("merge", "other").expect(1)
    commit(project)
    lost = "1 value that the store lacks, first test_it e"
    command(project, "verify").expect(1, lost, "snapshot resolve")
    command(project, "verify", "--fix").expect(0, lost)
