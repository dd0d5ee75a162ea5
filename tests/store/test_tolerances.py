from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snapshot.errors import StoreError
from snapshot.store.model import Key, Place
from snapshot.store.tolerances import (
    Entry,
    Noise,
    move_tolerances,
    parse_tolerances,
    read_tolerances,
    tolerances_path,
    tolerances_text,
    write_tolerances,
)
from snapshot.values.statistics import Deviation

NOISE = Noise("cpu-arm64", "1 thread", False, Deviation(0.01, 1e-05)), Noise("mps-m2", "", True, Deviation(1e-09))
ENTRY = Entry(Key("test_it", "out", ""), "cpu-arm64", "", "0" * 32, Deviation(0.001), Deviation(0.02, 0.003), NOISE)
TEXT = tolerances_text([ENTRY])


def parsed(text):
    return parse_tolerances(text.encode(), "the file")


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.text(st.sampled_from("a\"'\\\n\r\0\x7f\x1b\u202e\ud83d\ude00\U000e0041ö😀]#")))
def test_any_text_comes_back_and_stays_on_its_line(text):
    entry = replace(ENTRY, key=Key(text, text, "bfloat16"), path=f"x{text}", noise=(NOISE[0]._replace(run=text),))
    written = tolerances_text([entry])
    assert parsed(written) == [entry]
    assert len(written.splitlines()) == len(TEXT.splitlines()) + 1


def test_it_may_be_edited_and_checked_out_on_windows():
    edited = "\ufeff" + TEXT.replace("largest = 0.02, rms = 0.003", "largest = 0").replace("\n", " # why\r\n")
    assert parsed(edited) == [replace(ENTRY, other=Deviation(0.0))]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "missing required field `format_version`"),
        (TEXT.replace("format_version = 1", "format_version = 2"), "upgrade golden-snapshot"),
        (TEXT[: TEXT.index("noise = [")], "missing required field `noise`"),
        (TEXT[:-9], "is damaged"),
        (TEXT.replace("rms = 0.003", "rsm = 0.003"), "number 1: .* unknown field `rsm` - at .*other"),
        (TEXT.replace("run = ", "rnu = "), r"unknown field `rnu` - at .*noise\[0\]"),
        (TEXT.replace('"same"', '"mine"'), "'mine' - at .*setup"),
        (TEXT.replace('hardware = "', 'hardware = "../'), "is not a hardware id"),
        *((TEXT.replace("0.02", bad), "`float.* at .*other.largest") for bad in ("inf", "nan", "-1", "true", "'1'")),
        (TEXT.replace("0.02", "9" * 400), "is damaged"),
        (TEXT.replace('"out"', "[-1]"), "is damaged"),
        (TEXT.replace('"out"', "3"), "got `int` - at .*name"),
        (TEXT.replace("{ largest = 0.001 }", "0.001"), "Expected `object`, got `float` - at .*same"),
        (TEXT + TEXT[TEXT.index("[[") :], "number 2: an earlier one"),
        ("format_version = 1\ntolerance = 1", "Expected `array`, got `int` - at .*tolerance"),
    ],
    ids=lambda given: given[-20:],
)
def test_damage_is_named(text, cause):
    with pytest.raises(StoreError, match=cause):
        parsed(text)


def test_entries_follow_their_goldens(tmp_path):
    old, new = (tolerances_path(tmp_path, file) for file in ("test_old.py", "sub/test_new.py"))
    other = replace(ENTRY, hardware="mps-m2")
    write_tolerances(tmp_path, old, [ENTRY, other])
    key = Key("test_renamed", "out", "")
    move_tolerances(
        tmp_path, {(Place("test_old.py", "cpu-arm64"), ENTRY.key): (Place("sub/test_new.py", "cpu-arm64"), key)}
    )
    assert read_tolerances(tmp_path, old) == [other]
    assert read_tolerances(tmp_path, new) == [replace(ENTRY, key=key)]
    move_tolerances(tmp_path, {(Place("test_old.py", "mps-m2"), ENTRY.key): None})
    assert not old.parent.exists()
