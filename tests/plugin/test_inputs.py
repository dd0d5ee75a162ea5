"""`inputs=` shows what went into the elements that fail."""

import re

import pytest

from support.forked import CAN_FORK, Forked
from support.scratch import Scratch

SOURCE = r"""
    BUG = int(os.environ.get("BUG", 0))
    X = np.arange(6.0).reshape(2, 3) + 10

    def wrong(array):
        array = array * 2
        array[-1, ...][..., -1] += BUG
        return array

    def test_aligned(snapshot):
        inputs = {"x": X, "bias": np.array([7, 8, 9]), "rows": np.array([[40], [50]]), "alpha": 0.25}
        snapshot.check(wrong(X), inputs=inputs)

    def test_transposed(snapshot):
        assert wrong(X.T[:2]) == snapshot(inputs={"x": X.T[:2]})

    def test_unaligned(snapshot):
        snapshot.check(wrong(X), inputs={"weights": np.zeros((5, 7), "float32"), "axes": [0, 1, 2, 3]})

    def test_ragged(snapshot):
        batch = [X[:1], X + 100]
        snapshot.call(lambda: [batch[0] * 2, wrong(batch[1])], inputs={"x": batch})

    def test_odd(snapshot):
        snapshot.check(wrong(X), inputs={"model": object(), "a\x1b[2Jb": X})

    def test_only_the_inputs_change(snapshot):
        snapshot.check(X, inputs={"x": X + BUG})
"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    project = (Forked if CAN_FORK else Scratch)(tmp_path_factory.mktemp("inputs"))
    project.test(SOURCE)
    project.update()
    _, *parts = re.split(r"_{3,} (test_\w+) _{3,}", project.pytest(BUG=1).expect(1).output)
    return {name: re.sub(" +", " ", text) for name, text in zip(parts[::2], parts[1::2], strict=True)}


def test_inputs_broadcast_against_the_failing_array(reports):
    assert "index input x input bias input rows input alpha golden actual" in reports["test_aligned"]
    assert "[1, 2] 15.0 9 50 0.25 30.0 31.0" in reports["test_aligned"]


def test_a_view_is_indexed_as_the_user_sees_it(reports):
    assert "[1, 1] 14.0 28.0 29.0" in reports["test_transposed"]


def test_an_input_of_another_shape_is_described_instead(reports):
    assert "index golden actual" in reports["test_unaligned"]
    assert re.search(r"input weights: .*float32.*5, 7", reports["test_unaligned"])
    assert re.search(r"input axes: .*\[0, 1, 2, 3\]", reports["test_unaligned"])


def test_each_sample_is_shown_with_its_own_input(reports):
    assert "[1] (item 1): 1 of 6 elements" in reports["test_ragged"]
    assert "[1, 2] 115.0 230.0 231.0" in reports["test_ragged"]


def test_an_odd_input_neither_hides_the_failure_nor_controls_the_terminal(reports):
    assert "[1, 2] 15.0 30.0 31.0" in reports["test_odd"]
    assert r"input a\x1b[2Jb" in reports["test_odd"]


def test_inputs_are_no_part_of_the_golden(reports):
    assert "test_only_the_inputs_change" not in reports


def test_inputs_must_have_names_even_when_nothing_fails(project):
    project.test("def test_a(snapshot): snapshot.check(1, inputs=[1])")

    project.snapshot("update").expect(1, 'inputs must be a mapping like {"x": x}, not a list')
