"""Write goldens in the format of docs/store-format.md. The same goldens give the same bytes."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any

import numpy as np
from xxhash import xxh3_128_hexdigest

from snapshot.errors import StoreError
from snapshot.store.chunks import choose_shuffle, cut, pack
from snapshot.store.compressed import CompressedSource
from snapshot.store.hdf5 import lay_out
from snapshot.store.layout import MAX_RANK, Layout, Packing, table_of
from snapshot.store.long_double import element_dtype
from snapshot.store.model import FORMAT_VERSION, MAX_INDEX, Golden, Key, Place, stored_name
from snapshot.store.source import EncodedSource
from snapshot.text import to_json
from snapshot.values.statistics import statistics_of
from snapshot.values.steps import is_trace
from snapshot.values.stored_form import BYTE, ENCODED
from snapshot.values.tree import BLOCK, CONTAINERS, Leaf, Value

# A dataset costs about 0.1 ms to create or open, however small. So where a store has this many small arrays
# of one dtype and shape, they are the rows of one dataset. Nobody browses a pending file, so there two suffice.
_STACK_FROM, _STACK_PENDING_FROM = 32, 2
_PACKED_IN_MEMORY = 4 << 20


def write_store(
    out: IO[bytes], place: Place, goldens: Sequence[Golden], pending: Mapping[str, Any] | None = None
) -> None:
    """Write a store. `goldens` must be sorted by key.

    Data that comes from another store is checked against its digest as it is copied.
    """
    # The sizes of compressed chunks decide the layout, so the chunks wait in a temporary file until that is known.
    with tempfile.SpooledTemporaryFile(_PACKED_IN_MEMORY) as packed:
        _write(out, place._replace(file=stored_name(place.file)), goldens, pending, packed)


def _write(
    out: IO[bytes], place: Place, goldens: Sequence[Golden], pending: Mapping[str, Any] | None, packed: IO[bytes]
) -> None:
    stored = [(leaf, _compress(leaf, packed)) for golden in goldens for leaf in _stored_leaves(golden.value)]
    layout_counts = Counter(_layout(leaf) for leaf, packing in stored if not packing)
    stack_from = _STACK_FROM if pending is None else _STACK_PENDING_FROM
    upcoming = (packing for _, packing in stored)  # `describe` meets the leaves in the same order.
    packings: dict[str, Packing] = {}
    datasets: dict[str, Layout] = {}
    stacks: dict[Layout, str] = {}
    rows: Counter[str] = Counter()
    placed: list[tuple[Leaf, str, int]] = []

    def describe(key: Key, leaf: Leaf) -> list[Any]:
        packing = next(upcoming)
        if leaf.kind in CONTAINERS:
            return [leaf.path, leaf.kind, leaf.shape]
        layout = _layout(leaf)
        is_stacked = layout_counts[layout] >= stack_from and leaf.length <= BLOCK and len(layout.shape) < MAX_RANK
        if is_stacked and not packing:
            if layout not in stacks:
                stacks[layout] = _dataset_name(len(datasets), "stack", leaf.kind, *map(str, layout.shape))
                datasets[stacks[layout]] = Layout(leaf.kind, (layout_counts[layout], *layout.shape))
            name = stacks[layout]
            row = rows[name]
            rows[name] += 1
        else:
            name, row = _dataset_name(len(datasets), *key, leaf.path), None
            datasets[name] = layout
        entry = [leaf.path, leaf.kind, leaf.shape, leaf.length, leaf.digest, name, row, statistics_of(leaf)]
        if packing:
            packings[name] = packing
            datasets.update([table_of(name, layout)])
            return [*entry, sum(packing.sizes)]
        placed.append((leaf, name, (row or 0) * leaf.nbytes))
        return entry

    setups: dict[tuple[tuple[str, str], ...], int] = {}
    lines = []
    for golden in goldens:
        setup = setups.setdefault(tuple(sorted(golden.provenance.items())), len(setups))
        if is_trace(golden.value):
            shared = {leaf.content: describe(golden.key, leaf)[1:] for leaf in _stored_leaves(golden.value)}
            leaves = [[leaf.path, *shared[leaf.content]] for leaf in golden.value.leaves]
        else:
            leaves = [describe(golden.key, leaf) for leaf in golden.value.leaves]
        for entry, leaf in zip(leaves, golden.value.leaves, strict=True):
            entry += [leaf.order] if leaf.order else []
        lines.append(to_json({"setup": setup, "options": golden.options, "leaves": leaves}))
    index = {
        **place._asdict(),
        "setups": [dict(setup) for setup in setups],
        "goldens": [[*golden.key, golden.value.digest] for golden in goldens],
        **({} if pending is None else {"pending": pending}),
    }
    texts = {"index": to_json(index), "details": b"\n".join(lines)}
    if max(map(len, texts.values())) > MAX_INDEX:
        raise StoreError(f"the goldens of {place.file} have too many leaves for one store; split the test file")
    datasets |= {name: Layout("bytes", (len(text),)) for name, text in texts.items()}
    digests = {f"{name}_digest": xxh3_128_hexdigest(text) for name, text in texts.items()}
    offsets = lay_out(out, {"format_version": FORMAT_VERSION, **digests}, datasets, packings)

    for name, text in texts.items():
        out.seek(offsets[name][0])
        out.write(text)
    packed.seek(0)
    for name, packing in packings.items():
        table = list(zip(offsets[name], packing.sizes, strict=True))
        out.seek(offsets[table_of(name, datasets[name])[0]][0])
        out.write(np.array(table, "<i8").tobytes())
        for offset, size in table:
            out.seek(offset)
            out.write(packed.read(size))
    position = -1
    for leaf, name, start in placed:
        if position != offsets[name][0] + start:  # Seeking for every row would flush the buffer each time.
            position = out.seek(offsets[name][0] + start)
        for block in leaf.source.blocks():
            position += out.write(block.view(BYTE).data)


def _compress(leaf: Leaf, packed: IO[bytes]) -> Packing | None:
    """Append a leaf's chunks to `packed`, if it is worth compressing. One that comes compressed keeps its chunks."""
    source = leaf.source.checked() if isinstance(leaf.source, EncodedSource) else leaf.source
    if isinstance(source, CompressedSource):
        return Packing(source.chunks().shuffle, list(map(packed.write, source.packed())))
    if (shuffle := choose_shuffle(leaf)) is None:
        return None
    chunks = cut(source.blocks(), _layout(leaf).grid, element_dtype(leaf.kind))
    return Packing(shuffle, [packed.write(pack(chunk, shuffle)) for chunk in chunks])


def _stored_leaves(value: Value) -> Iterable[Leaf]:
    """Return the leaves whose data is written. Identical leaves of a trace share theirs."""
    return {leaf.content: leaf for leaf in value.leaves}.values() if is_trace(value) else value.leaves


def _layout(leaf: Leaf) -> Layout:
    return Layout(leaf.kind, (leaf.length,) if leaf.kind in ENCODED else leaf.shape)


def _dataset_name(number: int, *words: str) -> str:
    """Return a dataset's name. The number makes it unique, and the words only help someone who browses the file."""
    return "-".join([str(number), *re.findall(r"\w+", " ".join(words), re.ASCII)])[:80]
