import numpy as np
import pytest

from snapshot import Generation, SnapshotError


def test_arrays_become_lists():
    given = Generation("a", tokens=np.array([1], np.int32), logprobs=np.array([-0.5], np.float16), seed=np.int64(3))
    assert given == Generation("a", tokens=[1], logprobs=[-0.5], seed=3)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"text": b"a"}, "text must be a str"),
        ({"tokens": [1.5]}, "tokens must be a list of integers"),
        ({"tokens": ["a"]}, "tokens must be a list of integers"),
        ({"tokens": [[1]]}, "tokens must be a list of integers"),
        ({"tokens": [2**70]}, "64 bits"),
        ({"logprobs": "12"}, "logprobs must be a list of floats"),
        ({"tokens": [1, 2], "logprobs": [-1.0]}, "2 tokens, 1 logprobs"),
        ({"top_tokens": [[1]]}, "together"),
        ({"top_tokens": [[1, 2]], "top_logprobs": [[-1.0]]}, "same number of candidates"),
        ({"seed": "42"}, "seed must be a whole number"),
        ({"sampled": "no"}, "True or False"),
    ],
)
def test_bad_fields_are_refused(fields, message):
    with pytest.raises(SnapshotError, match=message):
        Generation(**{"text": "a", **fields})
