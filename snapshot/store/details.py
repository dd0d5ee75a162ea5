"""Turn the details of a store's goldens into leaves that read their data from the store."""

import json
from functools import partial
from typing import Any

import numpy as np

from snapshot.store.compressed import Chunks, CompressedSource, check_packed
from snapshot.store.layout import Layout, table_of
from snapshot.store.long_double import ForeignLeaf, is_foreign
from snapshot.store.model import Golden, Key
from snapshot.store.reader import READ_ERRORS, Store
from snapshot.store.schema import check_leaves, check_options
from snapshot.store.source import EncodedSource, FileSource
from snapshot.values.steps import is_trace
from snapshot.values.stored_form import ENCODED
from snapshot.values.tree import CONTAINERS, MAX_BYTES, Leaf, Statistics, Value, container, value_of

_PACKED = 8  # Where the entry of a compressed leaf has its packed size.


class Details:
    def __init__(self, store: Store, lines: list[str], setups: list[dict[str, str]]) -> None:
        self._store = store
        self._lines = lines
        self._setups = setups
        self._located: dict[tuple[str, str], tuple[int, tuple[int, ...]]] = {}
        self._chunked: dict[tuple[str, Layout, int], Chunks] = {}
        self._rows_read: set[int] = set()
        self._bytes_left = store.size

    def golden(self, key: Key, row: int, digest: str) -> Golden:
        """Return the golden in a row of the index. A damaged one raises one of READ_ERRORS."""
        details = json.loads(self._lines[row])
        leaves = [self._leaf(key, entry) for entry in details["leaves"]]
        check_leaves(leaves)
        value = value_of(leaves)
        if value.digest != digest:
            raise ValueError(f"the leaves of {key.test} {key.name} do not match its digest")
        self._count_bytes(row, value, details["leaves"])
        options = tuple(map(dict, details["options"]))
        if options:
            check_options(options)
        return Golden(key, value, self._setups[details["setup"]], options)

    def _count_bytes(self, row: int, value: Value, entries: list[list[Any]]) -> None:
        """Count a value's size against the size of the file.

        Otherwise leaves could share their data, and a small file could cost any amount of time and disk space.
        """
        if row in self._rows_read:
            return
        unpacked, sizes = 0, []
        for leaf, entry in zip(value.leaves, entries, strict=True):
            unpacked += (nbytes := leaf.nbytes)
            sizes.append(entry[_PACKED] if len(entry) > _PACKED else nbytes)
        if unpacked > MAX_BYTES:
            raise ValueError(f"a value in it is larger than {MAX_BYTES >> 30} GiB")
        if is_trace(value):  # Its identical leaves share their data.
            sizes = [size for _, size in {(leaf.content, size) for leaf, size in zip(value.leaves, sizes, strict=True)}]
        if (nbytes := sum(sizes)) > self._bytes_left:
            raise ValueError("its index describes more data than the file holds")
        self._bytes_left -= nbytes
        self._rows_read.add(row)

    def _locate(self, name: str, kind: str) -> tuple[int, tuple[int, ...]]:
        if (name, kind) not in self._located:
            with self._store.structure() as structure:
                offset, shape = structure.locate(name, kind)
            if offset + Layout(kind, shape).nbytes > self._store.size:
                raise ValueError(f"the data of {name} is not in the file")
            self._located[name, kind] = offset, shape
        return self._located[name, kind]

    def _leaf(self, key: Key, entry: list[Any]) -> Leaf:
        path, kind, shape, *data = entry
        if kind in CONTAINERS:
            return container(path, kind, tuple(shape), *map(tuple, data))
        length, digest, dataset, row, statistics, *packed = data
        shape = tuple(shape)
        layout = Layout(kind, (length,) if kind in ENCODED else shape)
        what = f"{key.test} {key.name} {path}".rstrip()
        if packed:
            check_packed(layout, row, *packed)
            chunks = partial(self._chunks, dataset, layout, *packed)
            source: FileSource = CompressedSource(self._store, chunks, kind, length, digest, what)
        else:
            source = FileSource(self._store, partial(self._offset, dataset, row, layout), kind, length, digest, what)
        statistics = None if statistics is None else Statistics(*statistics)
        leaf = (ForeignLeaf if is_foreign(kind) else Leaf)(path, kind, shape, length, digest, source, statistics)
        if kind in ENCODED and kind != "bytes":
            return leaf._replace(source=EncodedSource(self._store, leaf, what))
        return leaf

    def _offset(self, dataset: str, row: int | None, layout: Layout) -> int:
        try:
            offset, found = self._locate(dataset, layout.kind)
            if row is None and found == layout.dimensions:
                return offset
            if type(row) is int and 0 <= row < found[0] and found[1:] == layout.shape:
                return offset + row * layout.nbytes
            raise ValueError(f"{dataset} does not have the shape that the index gives")
        except READ_ERRORS as error:
            raise self._store.unreadable(error) from None

    def _chunks(self, dataset: str, layout: Layout, packed: int) -> Chunks:
        if (dataset, layout, packed) not in self._chunked:
            try:
                with self._store.structure() as structure:
                    shuffle = structure.is_shuffled(dataset, layout)
                name, table_layout = table_of(dataset, layout)
                offset, table = self._offset(name, None, table_layout), np.zeros(table_layout.shape, "<i8")
                self._store.read_into(table, offset)
                chunks = Chunks(layout.grid, shuffle, table)
                chunks.check(dataset, packed, self._store.size)
            except READ_ERRORS as error:
                raise self._store.unreadable(error) from None
            self._chunked[dataset, layout, packed] = chunks
        return self._chunked[dataset, layout, packed]
