"""A store may come from anyone, so parts that do not fit their container are refused or passed over."""

import numpy as np
import pytest

from snapshot import SnapshotError
from snapshot.store.listing import value_lines
from snapshot.store.schema import check_leaves
from snapshot.values.kinds import Composite, Texts, column, parts, table, wrapped
from support.values import report, stored


@pytest.mark.parametrize("order", [(0, 0), (1,), (0, 2), ("1", "0"), (True, False)])
def test_an_order_that_does_not_fit_is_refused(order):
    root, *rest = stored({"a": 1, "b": 2}).leaves
    with pytest.raises(ValueError, match=r"order|cannot exist"):
        check_leaves([root._replace(order=order), *rest])


@pytest.mark.parametrize(
    "forged",
    [
        Composite("sparse", (2, 2), []),
        Composite("sparse", (2, 2), parts(indices=np.zeros((1, 3), "int64"), data=np.ones(1))),
        Composite("sparse", (2, 2), parts(indices=np.zeros((1, 2), "int64"), data=np.ones(2))),
        Composite("table", (2,), []),
    ],
)
def test_a_malformed_container_is_named_as_damage(forged):
    with pytest.raises(SnapshotError, match="a store is damaged"):
        stored(forged)


@pytest.mark.parametrize(
    "around",
    [
        lambda x: table(1, [("a", x)], index=np.arange(1)),
        lambda x: table(3, [("a", x)], index=[np.arange(2), None], index_names=[1]),
        lambda x: wrapped("series", (), x, index=np.arange(3)),
        lambda x: wrapped("labelled", (3,), x, dims=Texts(["a", "b"]), coords=1),
        lambda x: wrapped("labelled", (1,), x, dims=Texts(["a"]), coords={"a": np.arange(1)}),
        lambda x: wrapped("image", (3,), x),
        lambda x: wrapped("quantity", (3,), x, unit=1),
        lambda x: table(3, [("a", column(3, x, np.zeros(1, bool), codes=np.full(3, 9), categories=np.arange(2)))]),
        lambda x: table(3, [("a", Composite("mixed", (3,), [*parts(types=Texts(["x"] * 3)), ("float", x)]))]),
    ],
)
def test_labels_that_do_not_fit_hide_no_failure(around):
    assert "3 of 3 elements" in report(around(np.ones(3)), around(np.zeros(3)))
    assert "float64 (3,)" in "\n".join(value_lines(stored(around(np.ones(3))), whole=True))
