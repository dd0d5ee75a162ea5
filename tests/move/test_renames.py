"""Which golden that is gone a new one is taken to have been."""

import pytest

from snapshot.project.renames import GoldenDigest, find_renames
from snapshot.store.model import Key, Place


def filed(test, name="out", *, file="test_it.py", dtype="", hardware="cpu-arm64", digest="same"):
    return GoldenDigest(Place(file, hardware), Key(test, name, dtype), digest)


@pytest.mark.parametrize(
    "new",
    [filed("test_a[1]", file="test_new.py"), filed("TestIt::test_a[1]"), filed("test_b[2]"), filed("test_a[1]", "x")],
)
def test_a_file_a_class_a_test_or_a_check_may_be_renamed(new):
    assert find_renames([filed("test_a[1]")], [new]) == {new: filed("test_a[1]")}


@pytest.mark.parametrize("new", [filed("test_b", "x"), filed("test_a", dtype="float16")])
def test_the_whole_key_may_change(new):
    assert find_renames([filed("test_a")], [new]) == {new: filed("test_a")}


@pytest.mark.parametrize("other", [{"digest": "other"}, {"hardware": "any"}])
def test_another_value_or_hardware_is_no_rename(other):
    assert find_renames([filed("test_a")], [filed("test_b", **other)]) == {}


def test_among_equal_values_the_closest_pairs_come_first_and_none_is_used_twice():
    removed = [filed("test_old[1]"), filed("test_old[2]"), filed("test_old[3]")]
    added = [filed("test_other"), filed("test_new[3]"), filed("test_new[1]"), filed("test_late")]
    assert find_renames(removed, added) == {added[0]: removed[1], added[1]: removed[2], added[2]: removed[0]}
