"""The kind and shape of a dataset, and how it is compressed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from snapshot.store.chunks import Grid
from snapshot.store.long_double import element_dtype

MAX_RANK = 32


class Layout(NamedTuple):
    """The kind and shape of one dataset."""

    kind: str
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * element_dtype(self.kind).itemsize

    @property
    def dimensions(self) -> tuple[int, ...]:
        return self.shape if len(self.shape) <= MAX_RANK else (math.prod(self.shape),)

    @property
    def grid(self) -> Grid:
        return Grid.of(self.dimensions, element_dtype(self.kind).itemsize)


class Packing(NamedTuple):
    """How a dataset is compressed."""

    shuffle: bool
    sizes: Sequence[int]  # The packed size of each chunk.


def table_of(name: str, layout: Layout) -> tuple[str, Layout]:
    """Return the dataset that holds the offset and the packed size of each chunk of a compressed one."""
    return f"{name}.chunks", Layout("int64", (layout.grid.total, 2))
