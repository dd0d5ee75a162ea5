import numpy as np
import pytest

from snapshot.values.statistics import scale_of, statistics_of
from support.values import value


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.complex64, np.longdouble])
@pytest.mark.parametrize("size", [0, 1, 100, 70_001])
@pytest.mark.parametrize("odd", [0.0, np.nan, -np.inf, -1e4])
def test_the_scale_alone_is_that_of_the_statistics(dtype, size, odd):
    array = np.random.default_rng(0).normal(size=size).astype(dtype)
    array[::3] = odd
    (leaf,) = value(array).leaves
    assert scale_of(leaf) == statistics_of(leaf).scale
