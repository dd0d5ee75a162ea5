"""Line up the entries of two sparse arrays, so that one that only one side has is compared with zero."""

import numpy as np

from snapshot.values.kinds import in_c_order
from snapshot.values.nodes import Node
from snapshot.values.statistics import statistics_of
from snapshot.values.stored_form import Array, kind_of, stored_dtype
from snapshot.values.tree import Leaf, leaf_of


def aligned(golden: Node, actual: Node) -> tuple[Array, Leaf, Leaf]:
    """Return the indices that either side has, and each side's numbers at them."""
    (g_indices, g_data), (a_indices, a_data) = golden.children.values(), actual.children.values()
    both = np.concatenate([g_indices.leaf.array(), a_indices.leaf.array()])
    order, is_first = in_c_order(both, golden.leaf.shape)
    places = np.empty(len(both), np.int64)
    places[order] = np.cumsum(is_first) - 1
    indices, split = both[order[is_first]], g_data.leaf.length
    g = _spread(g_data.leaf, places[:split], len(indices))._replace(statistics=statistics_of(g_data.leaf))
    return indices, g, _spread(a_data.leaf, places[split:], len(indices))


def _spread(data: Leaf, places: Array, length: int) -> Leaf:
    stored = np.zeros(length, stored_dtype(data.kind))
    stored[places] = np.frombuffer(data.payload(), stored.dtype)
    # It is in the stored form already, so it is read as the dtype that holds it.
    return leaf_of(data.path, kind_of(stored.dtype) or data.kind, stored)._replace(kind=data.kind)
