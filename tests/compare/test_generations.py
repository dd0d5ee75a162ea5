from dataclasses import replace

import numpy as np
import pytest

from snapshot import Generation
from support.values import passes, report


def cat(margin=0.01, **fields):
    """Its third token is 3, and 4 is `margin` behind."""
    generation = Generation(
        "The cat sat down",
        tokens=[1, 2, 3, 5],
        logprobs=[-0.1, -0.2, -1.0, -0.3],
        top_tokens=[[1, 8], [2, 9], [3, 4], [5, 6]],
        top_logprobs=[[-0.1, -3.0], [-0.2, -2.0], [-1.0, -1.0 - margin], [-0.3, -2.0]],
    )
    return replace(generation, **fields)


def flipped(margin=0.01, **fields):
    generation = Generation(
        "The cat ran off",
        tokens=[1, 2, 4, 7],
        logprobs=[-0.1, -0.2, -1.0, -0.9],
        top_tokens=[[1, 8], [2, 9], [4, 3], [7, 5]],
        top_logprobs=[[-0.1, -3.0], [-0.2, -2.0], [-1.0, -1.0 - margin], [-0.9, -1.5]],
    )
    return replace(generation, **fields)


def test_a_flip_between_close_tokens_fails_and_is_called_a_near_tie():
    assert report(cat(0.0078125), flipped(0.015625)).splitlines() == [
        "the generation diverges at token 2, after 2 shared tokens",
        '  shared  "The cat "',
        '  golden  "sat down"  (id 3; margin 0.00781 from its best to id 4)',
        '  actual  "ran off"  (id 4; margin 0.0156 from its best to id 3)',
        "a near tie, which noise can flip; would pass with near_tie=0.016",
    ]


def test_the_shared_text_ends_before_the_word_that_differs():
    assert 'shared  "The cat "\n  golden  "sat down"' in report(cat(), flipped(text="The cat saw it"))


def test_near_tie_must_cover_the_margin_of_both_sides():
    assert passes(cat(), flipped(), near_tie=0.05)
    assert not passes(cat(), flipped(), near_tie=0.005)
    assert not passes(cat(), flipped(0.5), near_tie=0.05)
    assert not passes(cat(0.5), flipped(), near_tie=0.05)
    assert "near tie" not in report(cat(0.5), flipped())


def test_near_tie_needs_each_token_in_the_top_list_of_the_other():
    assert not passes(cat(), flipped(top_tokens=[[1, 8], [2, 9], [4, 99], [7, 5]]), near_tie=100)
    assert not passes(Generation("a", tokens=[1]), Generation("b", tokens=[2]), near_tie=100)
    assert not passes(cat(), flipped(np.nan), near_tie=100)


def test_near_tie_never_applies_to_sampled_text():
    text = report(cat(sampled=True), flipped(sampled=True), near_tie=0.05)
    assert "near_tie never applies to sampled text" in text
    assert "a near tie" not in text
    assert not passes(cat(), flipped(sampled=True), near_tie=0.05)


def test_a_near_tie_does_not_excuse_what_moved_before_it():
    moved = flipped(logprobs=[-0.1, -0.4, -1.0, -0.9])
    assert "logprobs: 1 of 3 elements" in report(cat(), moved, near_tie=0.05)
    assert "near_tie alone would not pass" in report(cat(), moved)


@pytest.mark.parametrize("text", ["The dog ran off", "A cat ran off", "The  cat ran off", "", "unrelated"])
def test_a_near_tie_does_not_excuse_other_text_for_the_shared_tokens(text):
    for pair in ((cat(), flipped(text=text)), (flipped(text=text), cat())):
        assert "the text differs" in report(*pair, near_tie=0.05)
        assert "near tie" not in report(*pair, near_tie=0.05)


def test_a_near_tie_compares_text_that_has_no_spaces():
    assert passes(cat(text="猫が座った"), flipped(text="猫が走った"), near_tie=0.05)
    assert not passes(cat(text="abcd"), flipped(text="xyef"), near_tie=0.05)


def test_a_near_tie_does_not_excuse_what_moved_at_its_own_token():
    less_sure = [[-0.1, -3.0], [-0.2, -2.0], [-4.0, -4.01], [-0.9, -1.5]]
    assert "top_logprobs: 2 of 6" in report(cat(), flipped(top_logprobs=less_sure), near_tie=0.05)
    assert "logprobs: 1 of 3" in report(cat(), flipped(logprobs=[-0.1, -0.2, -4.0, -0.9]), near_tie=0.05)


def test_a_near_tie_is_wider_in_half_precision():
    assert "near tie" not in report(cat(0.125), flipped(0.125), dtype="float32")
    assert "near tie" in report(cat(0.125), flipped(0.125), dtype="bfloat16")


def test_equal_text_with_moved_log_probabilities_fails():
    assert passes(cat(), cat(logprobs=[-0.1001, -0.2, -1.0, -0.3]))
    moved = cat(logprobs=[-0.1, -0.2, -1.0, -0.38])
    assert "logprobs: 1 of 4 elements (25%) is outside" in report(cat(), moved)
    assert passes(cat(), moved, atol=0.1)
    assert not passes(cat(), cat(0.2))


def test_candidates_may_swap_places_only_if_they_are_close():
    def top(tokens, logprobs):
        return Generation("a", tokens=[1], top_tokens=[tokens], top_logprobs=[logprobs])

    close, apart = [-0.1, -2.0, -2.0001], [-0.1, -2.0, -3.0]
    assert passes(top([1, 2, 3], close), top([1, 3, 2], close))
    assert passes(top([1, 2, 3], apart), top([1, 2, 4], apart))
    assert not passes(top([1, 2, 3], apart), top([1, 3, 2], apart))
    assert not passes(top([1, 2, 3], apart), top([1, 4, 3], apart))


def test_text_and_tokens_must_both_be_equal_whatever_the_tolerance():
    assert "the text differs from character 4 on" in report(cat(), cat(text="The dog sat down"), atol=9, near_tie=9)
    assert "diverges at token 3" in report(cat(), cat(tokens=[1, 2, 3, 6]), atol=9)


@pytest.mark.parametrize("tokens", [[], [1], [1, 2, 3]])
def test_a_generation_that_ends_sooner_or_later_fails(tokens):
    was = Generation("a", tokens=[1, 2], logprobs=[-1.0, -1.0])
    now = Generation("a", tokens=tokens, logprobs=[-1.0] * len(tokens))
    assert "(ends here)" in report(was, now, near_tie=9)


def test_settings_and_parts_must_be_the_same():
    assert report(cat(seed=1), cat(seed=2), atol=9).startswith("seed: ")
    assert report(cat(), cat(sampled=True)).startswith("sampled: ")
    assert report(cat(), cat(logprobs=None)).startswith("logprobs: gone")
    assert report(cat(tokens=None), cat()).startswith("tokens: new")
    assert "another structure" in report("The cat sat down", cat())


def test_each_generation_of_a_list_is_judged():
    assert report([cat(), cat()], [cat(), flipped()]).startswith("[1] (item 1): the generation diverges")
    assert not passes([cat(), cat()], [flipped(), cat(text="other")], near_tie=0.05)


def test_invisible_characters_are_escaped():
    assert '"ran\\x1b[2J\\n"' in report(cat(), flipped(text="The cat ran\x1b[2J\n"))
    assert "U+0020 against U+00A0" in report("a b", "a\xa0b")


def test_a_change_far_down_a_long_text_is_shown():
    lines = "\n" * 500
    assert '+ "new"' in report(f"{lines}old{lines}", f"{lines}new{lines}")
