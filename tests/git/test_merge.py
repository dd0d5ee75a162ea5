import io
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snapshot.git.merge import merge_listings, merge_places, merge_stores, parse_listing, with_conflict_markers
from snapshot.store.listing import listing
from snapshot.store.model import Place
from snapshot.store.reader import Store
from support.values import PLACE, golden, store_bytes


def merged(*sides):
    return merge_stores(*(Store(io.BytesIO(store_bytes(side)), "a store") for side in sides))


def text_of(goldens):
    return listing(PLACE, sorted(goldens, key=lambda one: one.key))


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "result"),
    [
        (1, 1, 1, 1),
        (1, 2, 1, 2),
        (1, 2, 2, 2),
        (1, None, 1, None),
        (1, None, None, None),
        (None, 2, None, 2),
        (None, 2, 2, 2),
        (1, 2, 3, "conflict"),
        (1, 2, None, "conflict"),
        (None, 2, 3, "conflict"),
    ],
)
def test_each_case_of_one_golden_either_way_round(base, ours, theirs, result):
    for sides in ((base, ours, theirs), (base, theirs, ours)):
        merge = merged(*([] if side is None else [golden(side)] for side in sides))
        assert len(merge.conflicts) == (result == "conflict")
        expected = [] if result in (None, "conflict") else [golden(result).value.digest]
        assert [one.value.digest for one in merge.settled.values()] == expected


def test_renewed_provenance_is_kept_but_conflicts_with_nothing():
    old, changed = golden(1.0, provenance={"numpy": "1"}), golden(2.0, provenance={"numpy": "1"})
    renewed = replace(old, provenance={"numpy": "2"})
    for other, expected in (([old], [renewed]), ([changed], [changed]), ([], [])):
        for merge in (merged([old], [renewed], other), merged([old], other, [renewed])):
            assert not merge.conflicts
            assert store_bytes(merge.settled.values()) == store_bytes(expected)


def test_a_renamed_file_is_followed_but_other_hardware_is_not():
    moved, elsewhere = PLACE._replace(file="test_new.py"), PLACE._replace(file="test_other.py")
    assert merge_places(PLACE, moved, PLACE) == merge_places(PLACE, PLACE, moved) == moved
    assert merge_places(PLACE, moved, elsewhere) is None
    assert merge_places(PLACE, Place(PLACE.file, "cpu-arm64"), PLACE) is None


WORDS = st.sampled_from(["a", "a b", "b", "a!", "a\n", "a\\n", "a [x]", "== a  00", "é", "\ud800", "\U0001f600"])
VALUES = st.sampled_from([None, 1.0, [1.0, 2.0], "x\n\n== y  0a\n<<<<<<<", {"": {}}])


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.tuples(WORDS, WORDS, st.sampled_from(["", "float16"])), st.tuples(*[VALUES] * 3), max_size=5))
def test_merged_text_is_the_listing_of_the_merged_store(table):
    sides = [
        [golden(row[side], name, test, dtype) for (test, name, dtype), row in table.items() if row[side] is not None]
        for side in range(3)
    ]
    stores = merged(*sides)
    head, blocks = merge_listings(*(parse_listing(text_of(side)) for side in sides))
    assert len(blocks.conflicts) == len(stores.conflicts)
    for side in ("ours", "theirs"):
        assert with_conflict_markers(head, blocks.taking(side), blocks.taking(side)) == text_of(
            stores.taking(side).values()
        )


def test_goldens_that_share_a_title_are_merged_as_one():
    def side(first, second):
        return text_of([golden(first, "c", "a b"), golden(second, "b c", "a")])

    head, blocks = merge_listings(*map(parse_listing, [side(1, 2), side(1, 2), side(1, 3)]))
    assert with_conflict_markers(head, blocks.settled, blocks.settled) == side(1, 3)
    assert merge_listings(*map(parse_listing, [side(1, 2), side(4, 2), side(1, 3)]))[1].conflicts
