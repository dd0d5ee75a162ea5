"""A golden, an actual value, and the right verdict."""

import ml_dtypes
import numpy as np
import pytest

from support.values import passes, report, stored, value, verdict

f32 = np.float32


def test_three_changes_in_a_million_are_counted_and_listed():
    golden = np.random.default_rng(0).normal(size=(1000, 1000)).astype(f32)
    actual = golden.copy()
    actual[500, 499:502] += 1
    text = report(golden, actual)
    assert "3 of 1,000,000 elements" in text
    assert all(f"[500, {column}]" in text for column in (499, 500, 501))


def test_integers_are_exact_beyond_float_precision():
    assert "9007199254740993" in report(np.int64(2**53), np.int64(2**53 + 1))
    assert not passes(2**200, 2**200 + 1, rtol=1e-3)
    assert not passes(np.uint64(2**64 - 1), np.uint64(0), atol=1e18)
    assert not passes(np.int8(-128), np.int8(127), atol=254)
    assert passes(np.int8(-128), np.int8(127), atol=255)


@pytest.mark.parametrize("options", [{"rtol": 1e-3}, {"atol": 5}, {"outliers": 1}, {"ulps": 4}])
@pytest.mark.parametrize("pack", [lambda token: {"token": token, "logits": f32([1, 2])}, lambda token: [token, 0.5]])
def test_a_tolerance_for_floats_does_not_reach_a_token_id_beside_them(pack, options):
    assert not passes(pack(128000), pack(128001), **options)


def test_small_is_not_the_same_as_equal():
    assert not passes([1e-9, 2e-9], [5e-9, 2e-9])
    assert not passes(f32([1e-9, 2e-9]), f32([5e-9, 2e-9]))


def test_nan_matches_only_nan_in_the_same_place():
    assert "no tolerance would pass" in report([1.0, 2.0], [np.nan, 2.0])
    assert not passes([1.0, 2.0], [np.nan, 2.0], outliers=2)
    assert not passes([np.nan, 2.0], [2.0, np.nan])
    assert passes([np.nan, 2.0], [np.nan, 2.0])
    assert passes([np.nan, 2.0], [-np.nan, 2.0], exact=True)


def test_an_infinity_matches_only_itself():
    assert not passes(np.finfo(f32).max, f32(np.inf), ulps=4)
    assert not passes(f32(np.inf), np.finfo(f32).max, rtol=1)
    assert not passes(np.inf, -np.inf, atol=1e300)
    assert passes([np.inf, 1.0], [np.inf, 1.5], atol=1)


def test_zeros_of_either_sign_match_unless_exact():
    assert passes(0.0, -0.0)
    assert not passes(0.0, -0.0, exact=True)


def test_ulps_are_counted_exactly():
    golden, actual = f32(9.9160003662109375), f32(9.9159955978393555)
    assert passes(golden, actual, ulps=5)
    assert "5 ULP" in report(golden, actual, ulps=4)


def test_ulps_do_not_wrap_around_at_zero():
    tiny = np.finfo(f32).smallest_subnormal
    assert passes(tiny, -tiny, ulps=2)
    assert "2 ULP" in report(tiny, -tiny, ulps=1)


@pytest.mark.parametrize(
    ("golden", "actual"),
    [(np.zeros(0), 0.0), (np.zeros(3), np.zeros((1, 3))), (np.zeros((2, 3)), np.zeros((3, 2)))],
)
def test_nothing_broadcasts(golden, actual):
    text = report(golden, actual, atol=1)
    assert "another shape" in text
    assert str(golden.shape) in text


def test_another_dtype_fails_and_names_both():
    text = report(f32([1, 2]), np.float16([1, 2]))
    assert "the golden is float32 (2,), the actual float16 (2,)" in text


def test_atol_holds_from_the_call_the_marker_or_a_rule(project):
    project.configure('[[tool.snapshot.tolerance]]\ntest = "*::test_rule"\natol = 1')
    project.test("""
        VALUE = [float(os.environ["VALUE"])]
        def test_call(snapshot): snapshot.check(VALUE, atol=1)
        @pytest.mark.golden(atol=1)
        def test_marker(snapshot): snapshot.check(VALUE)
        def test_rule(snapshot): snapshot.check(VALUE)
        def test_none(snapshot): snapshot.check(VALUE)
    """)
    project.update(VALUE=0.0)
    project.pytest(VALUE=0.5).expect(1, "1 failed, 3 passed", "FAILED test_it.py::test_none")
    project.pytest(VALUE=1.5).expect(1, "4 failed", "(the call)", "(the marker)", "(pyproject.toml, rule 1)")


@pytest.mark.parametrize("mask", [-1e9, -1e4, -np.inf, np.finfo(f32).min, 1e9])
@pytest.mark.parametrize("added", [False, True])
def test_a_mask_does_not_hide_a_moved_score(mask, added):
    golden = np.random.default_rng(0).normal(size=1000).astype(f32)
    golden[100:] = golden[100:] * added + f32(mask)
    actual = golden.copy()
    actual[7] *= 1.01
    assert not passes(golden, actual)
    actual[7] = np.nextafter(golden[7], f32(9))
    assert passes(golden, actual)


def test_a_pure_mask_gives_its_zeros_no_room():
    assert not passes(f32([0, -1e9, -1e9]), f32([0.5, -1e9, -1e9]))


@pytest.mark.parametrize("size", [1e-20, 1.0, 1e8, 1e20])
def test_the_default_scales_with_the_data(size):
    golden = (np.random.default_rng(0).normal(size=1000) * size).astype(f32)
    assert passes(golden, golden + f32(1e-6 * size))
    assert not passes(golden, golden + f32(1e-4 * size))


def test_a_ragged_list_names_its_item():
    golden = [np.ones(length) for length in range(1, 6)]
    actual = [item * (2 if number == 3 else 1) for number, item in enumerate(golden)]
    assert [failure.path for failure in verdict(golden, actual).failures] == ["[3]"]
    assert "item 3" in report(golden, actual)


def test_every_failing_leaf_is_named():
    text = report({"a": 1, "b": [1.0, "x"], "gone": None}, {"a": 2, "b": [1.0, "y", 3], "new": {"deep": 1}})
    for expected in ("a: the value", "b: another length", "b[1]: the text differs", "gone: gone", "new: new"):
        assert expected in text
    assert "deep" not in text


def test_a_count_of_outliers_is_for_the_whole_value():
    assert passes({"a": [1.0, 1.0], "b": [1.0, 1.0]}, {"a": [2.0, 1.0], "b": [1.0, 1.0]}, outliers=1)
    assert not passes({"a": [1.0, 1.0], "b": [1.0, 1.0]}, {"a": [2.0, 1.0], "b": [2.0, 1.0]}, outliers=1)


@pytest.mark.parametrize(
    ("array", "bits"),
    [
        (np.arange(2**16, dtype=np.uint16).view(ml_dtypes.bfloat16), lambda back: back.view(np.uint32) >> 16),
        (
            np.arange(256, dtype=np.uint8).view(ml_dtypes.float8_e5m2),
            lambda back: np.where(
                np.isnan(back), back.view(np.uint32) & 0xFF, back.astype(ml_dtypes.float8_e5m2).view(np.uint8)
            ),
        ),
    ],
    ids=["bfloat16", "float8"],
)
def test_every_bit_pattern_of_a_small_float_comes_back(array, bits):
    assert bits(stored(array).leaves[0].array()).tolist() == list(range(array.size))


@pytest.mark.parametrize(
    "array",
    [
        np.complex64([1 + 2j, complex(np.nan, -0.0)]),
        np.arange(70_000, dtype=f32).reshape(7, 100, 100).transpose(2, 0, 1),
        np.arange(6, dtype=">f8").reshape(2, 3),
    ],
    ids=["complex64", "transposed", "big-endian"],
)
def test_arrays_come_back_bit_for_bit(array):
    back = stored(array).leaves[0].array()
    assert back.shape == array.shape
    assert back.tobytes() == array.astype(array.dtype.newbyteorder("<")).tobytes()


TEXTS = ["a\0b\0", "\ud800", "schöner Tag", "\ud83d\ude00", "\U0001f600", ""]


def test_text_comes_back():
    assert [stored(text).leaves[0].text() for text in TEXTS] == TEXTS
    assert stored(np.array(TEXTS, dtype=object)).leaves[0].array().tolist() == TEXTS
    assert stored(np.array(TEXTS)).leaves[0].array().tolist() == np.array(TEXTS).tolist()
    assert len({value(np.array([text], dtype=object)).digest for text in TEXTS}) == len(TEXTS)


def test_invisible_characters_are_escaped_in_a_text_failure():
    text = report("a b", "a\u00a0b\x1b[31m")
    assert r'"a\xa0b\x1b[31m"' in text


def test_the_golden_is_the_value_at_the_call(project):
    project.test("""
        @pytest.mark.parametrize("size", [3, 2_000_000])
        def test_it(snapshot, size):
            array = np.ones(size)
            snapshot.check(array)
            array *= float(os.environ["LATER"])
    """)
    project.update(LATER=7)
    assert project.files()["test_it/" + project.listed()[0]["hardware"] + ".txt"].count(b"min=1 max=1") == 2
    project.pytest(LATER=1).expect(0, "2 passed")


@pytest.mark.parametrize(("wrong", "share"), [(1, "0.0000333%"), (1_500_000, "50%"), (2_999_999, "over 99.9%")])
def test_a_share_has_no_exponent_and_is_not_rounded_up_to_all(wrong, share):
    places = np.arange(3_000_000)
    assert f"3,000,000 elements ({share})" in report(places < 0, places < wrong)


def test_long_texts_of_an_array_are_shown_where_they_differ():
    text = report(np.array(["x" * 200 + "was"]), np.array(["x" * 200 + "now"]))
    assert 'xwas"' in text
    assert 'xnow"' in text


def test_bytes_are_not_called_characters():
    text = report(b"a\xff", b"a\xfe")
    assert "the bytes differ from byte 1 on" in text
    assert "0xFF against 0xFE" in text
