import collections
import dataclasses
import enum

import ml_dtypes
import numpy as np
import pytest

from snapshot import SnapshotError
from snapshot.values.flatten import flatten_step
from support.values import passes, stored, value


@dataclasses.dataclass
class Point:
    x: float
    y: list


class Wrapped:
    def __array__(self, dtype=None, copy=None):
        return np.arange(3)


class Colour(enum.IntEnum):
    RED = 1


def forms(obj):
    return [(leaf.path, leaf.kind, leaf.shape) for leaf in stored(obj).leaves]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([[1.0, 2.0], [3.0, 4.0]], np.array([[1.0, 2.0], [3.0, 4.0]])),
        ((1, 2), range(1, 3)),
        ([np.float32(1), np.float32(2)], np.float32([1, 2])),
        ([1.0, np.float64(2)], [1.0, 2.0]),
        (Point(1.0, ["a"]), Point(1.0, ("a",))),
        (collections.defaultdict(int, b=1, a=2), {"a": 2, "b": 1}),
        (Wrapped(), [0, 1, 2]),
        (bytearray(b"ab"), b"ab"),
        (np.array(["a"], "U9"), np.array(["a"], object)),
        (np.ma.array([1.0, 2.0], mask=[0, 1]), np.ma.array([1.0, 9.0], mask=[0, 1])),
        (np.array([2, 0], np.uint8).view(bool), [True, False]),
        (np.broadcast_to(1.0, (3, 2)), np.ones((3, 2), order="F")),
        (np.array([(1, 2.0)], [("a", ">i4"), ("b", "f8")]), np.array([(1, 2.0)], [("a", "<i4"), ("b", "f8")])),
        (np.ones(3, np.longdouble) * 3, np.full(3, 3, np.longdouble)),
    ],
)
def test_the_same_content_has_the_same_digest(first, second):
    assert value(first).digest == value(second).digest


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (1, True),
        (Colour.RED, 1),
        (1, 1.0),
        (Point(1.0, []), {"x": 1.0, "y": []}),
        ("a", b"a"),
        (None, []),
        ([], {}),
        ({1: "a"}, {"1": "a"}),
        ({"a.b": 1}, {"a": {"b": 1}}),
        ({0: "a"}, ["a"]),
        (["ab", "c"], ["a", "bc"]),
        (np.ma.array([0.0], mask=[1]), np.ma.array([0.0], mask=[0])),
        (np.ma.array([0.0]), np.array([0.0])),
        (np.array([1], "M8[s]"), np.array([1], "M8[ms]")),
        (np.array([1], "m8[s]"), np.array([2], "m8[s]")),
        (np.zeros((0, 3)), np.zeros((0, 4))),
        (np.zeros(2, ml_dtypes.float8_e4m3fn), np.zeros(2, ml_dtypes.float8_e5m2)),
        (np.array([1], ml_dtypes.int4), np.array([1], np.int8)),
    ],
)
def test_other_content_fails(first, second):
    assert not passes(first, second)


def test_paths_are_spelled_as_rules_select_them():
    assert forms({"layers": [{"a b": 1.0}, None], (1, "x"): "t"}) == [
        ("", "mapping", (2,)),
        ('[(1,"x")]', "text", ()),
        ("layers", "sequence", (2,)),
        ("layers[0]", "mapping", (1,)),
        ('layers[0]["a b"]', "float64", ()),
        ("layers[1]", "none", ()),
    ]


def test_integers_of_any_size_come_back():
    numbers = [10**5000, -(2**63) - 1, 0]
    assert stored(numbers).leaves[0].array().tolist() == numbers


def test_a_structured_array_has_a_tolerance_for_each_field():
    dtype = [("id", "i8"), ("score", "f4", (2,))]
    golden = np.array([(1, [1, 2])], dtype)
    assert passes(golden, np.array([(1, [1, 2.1])], dtype), atol=1)
    assert not passes(golden, np.array([(2, [1, 2])], dtype), atol=1)


@pytest.mark.parametrize(
    ("obj", "expected"),
    [
        ({"a": [1, slice(2)]}, r"at a\[1\]: its type slice is not supported"),
        (np.array([None, object()]), r"at \[1\]: its type object"),
        ({object(): 1}, "a key of type object"),
        (Point, "its type type"),
        (iter([1]), "list_iterator"),
    ],
)
def test_an_unsupported_value_is_refused_with_its_path_and_type(obj, expected):
    with pytest.raises(SnapshotError, match=expected):
        value(obj)


def test_64_levels_are_taken_and_65_are_not():
    nested = "leaf"
    for _ in range(64):
        nested = {"k": nested}
    assert len(stored(nested).leaves) == 65
    with pytest.raises(SnapshotError, match="64 levels"):
        value([nested])


def test_a_value_that_holds_itself_is_refused():
    loop = []
    loop += [loop, loop]
    with pytest.raises(SnapshotError, match="64 levels"):
        value(loop)


def test_100_000_leaves_are_taken_and_more_are_not():
    assert len(value([None] * 100_000).leaves) == 100_001
    with pytest.raises(SnapshotError, match="100,000 leaves"):
        value([None] * 100_001)


def test_a_modules_output_keeps_only_its_numbers():
    point, x = collections.namedtuple("Point", "x y"), np.ones(2)
    for output, kept in [
        ((x, object(), "text"), [x, None, None]),
        (collections.OrderedDict(b=point(x, object()), a={1}), {"b": point(x, None), "a": None}),
        ([1.5, "text"] * 600, [1.5, None] * 600),
        ([np.ma.array(x, mask=[0, 1]), np.array(["a"])],) * 2,
    ]:
        assert flatten_step(output, None, "output").value.digest == value(kept).digest


def test_lists_of_more_than_ten_million_texts_are_refused():
    with pytest.raises(SnapshotError, match="10,000,000 items"):
        value([""] * 10_000_001)


@pytest.mark.parametrize("obj", [np.broadcast_to(1.0, (2**40,)), [np.broadcast_to(1.0, (2**29,))] * 3, range(2**40)])
def test_more_than_8_gib_is_refused_before_it_is_read(obj):
    with pytest.raises(SnapshotError, match="8 GiB"):
        value(obj)


def test_ml_dtypes_is_not_imported_for_other_values(fresh_project):
    fresh_project.test("""
        import sys
        def test_it(snapshot):
            snapshot.check(np.float32([float(os.environ["X"])]), dtype="bfloat16")
            assert "ml_dtypes" not in sys.modules
    """)
    fresh_project.update(X=1)
    fresh_project.pytest(X=1.001).expect(0)
