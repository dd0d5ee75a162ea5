import datetime
import uuid

import numpy as np
import pytest

from snapshot import Generation
from snapshot.compare.suspicious import suspicions
from snapshot.report.leaves import suspicion_text
from snapshot.values.flatten import Raised
from support.values import stored, value

SENTENCE = "The cat sat on the mat, and the dog lay by the door."
STORY = " ".join(f"word{number}" for number in range(300))


def flags(old, new):
    return [(found.path, found.sign) for found in suspicions(None if old is None else stored(old), value(new))]


def causal(size):
    return np.where(np.tri(size, dtype=bool), np.arange(size), -np.inf)


@pytest.mark.parametrize(
    ("old", "new", "sign"),
    [
        (SENTENCE, "", "empty"),
        (SENTENCE, " \n", "empty"),
        (SENTENCE, "the the the the", "repeats"),
        (SENTENCE, "He said: I am sorry, I am sorry, I am sorry, I am sor", "repeats"),
        (SENTENCE, "!" * 20, "repeats"),
        (SENTENCE, "今日は" + "とても" * 8, "repeats"),
        (STORY, STORY + " and so on" * 20, "repeats"),
        (np.array(["a", "b"]), np.array(["a", ""]), "empty"),
        ([1.0, 2.0], [np.nan, 2.0], "nan"),
        ([1.0, np.nan], [np.nan, np.nan], "nan"),
        ([1.0, np.nan], [np.nan] * 3, "nan"),
        ([1.0, 2.0], [1.0, 2.0, -np.inf], "infinite"),
        ([1.0, 2.0], [0.0, 0.0], "constant"),
        ([4, 5, 6], [7, 7, 7], "constant"),
        ([1j, -1j], [1j, 1j], "constant"),
        (None, "", "empty"),
        (None, "the the the the", "repeats"),
        (None, [np.nan, np.nan], "nan"),
        (None, [1.0, np.inf], "infinite"),
        (None, [-np.inf, -np.inf], "infinite"),
    ],
)
def test_flagged(old, new, sign):
    assert flags(old, new) == [("", sign)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (SENTENCE, "It was very, very, very cold."),
        (SENTENCE, f"{SENTENCE}\n{'-' * 20}"),
        ("no no no no", "ha ha ha ha"),
        ([1.0, np.nan], [2.0, np.nan]),
        ([0.0, 0.0], [1.0, 1.0]),
        ([1.0, 2.0], [3.0]),
        ([1 + 0j, 2 + 0j], [1j, -1j]),
        (causal(3), causal(5)),
        (None, causal(3)),
        (None, np.zeros(4)),
        (None, np.array(["a", ""])),
        (None, Raised("KeyError", "")),
        ([1.0, 2.0], np.zeros(0)),
    ],
)
def test_not_flagged(old, new):
    assert flags(old, new) == []


def test_masked_candidates_of_a_generation_are_not_flagged():
    def generation(second):
        return Generation("a", tokens=[1], logprobs=[-0.1], top_tokens=[[1, 2]], top_logprobs=[[-0.1, second]])

    assert flags(None, generation(-np.inf)) == flags(generation(-3.0), generation(-np.inf)) == []


def test_the_path_is_named():
    old = {"stories": [Generation(SENTENCE, logprobs=[-1.0])], "loss": 0.5}
    new = {"stories": [Generation("", logprobs=[np.nan])], "loss": 0.5}
    assert flags(old, new) == [("stories[0].logprobs", "nan"), ("stories[0].text", "empty")]


def test_a_sign_is_given_once_for_a_value():
    (found,) = suspicions(None, value([np.ones(1), np.full(2, np.nan), np.full(3, np.nan)]))
    assert suspicion_text(found) == "there are new NaN in [1] (item 1) and 1 more"


def test_an_update_and_diff_flag_a_loop_and_nan(project):
    project.test(f"""
        def test_model(snapshot):
            broken = "BROKEN" in os.environ
            snapshot.check("the the the the" if broken else {SENTENCE!r}, name="story")
            snapshot.check(np.array([np.nan if broken else 1.0, 2.0]), name="logits")
    """)
    assert "suspicious" not in project.update().output
    project.git("init").expect(0)
    project.git("add", ".").expect(0)
    project.git("commit", "-m", "Record").expect(0)
    for result in (project.update(BROKEN=1), project.snapshot("diff").expect(0)):
        result.expect(0, "suspicious", "the text now repeats itself", "there are new NaN")


def test_dates_and_uuids_are_no_text_that_repeats_itself():
    midnight = datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC)
    assert suspicions(None, value({"at": midnight, "id": uuid.UUID(int=0)})) == []
