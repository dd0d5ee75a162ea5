import numpy as np

from snapshot.store.spool import Spool
from support.values import value


def test_a_value_that_lies_in_the_spool_can_be_kept_again():
    array, spool = np.arange(100_000.0), Spool()
    first = spool.keep(value(array))
    for kept in (spool.keep(first), first):
        assert (kept.leaves[0].array() == array).all()
    spool.close()
