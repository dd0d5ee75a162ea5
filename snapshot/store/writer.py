"""Write goldens in the format of docs/store-format.md. The same goldens give the same bytes.

A store holds no times or hosts. Another build of HDF5, such as one with zlib-ng, may still pack a leaf differently.
Digests, listings and verdicts do not depend on that.
"""

import re
import sys
import traceback
import zlib
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
from h5py import h5a, h5d, h5f, h5p, h5s, h5t
from xxhash import xxh3_128_hexdigest

from snapshot.errors import StoreError
from snapshot.store.hdf5 import file_access
from snapshot.store.layout import MAX_RANK, Layout, hdf5_type
from snapshot.store.model import FORMAT_VERSION, MAX_COMPRESSED_TEXT, MAX_INDEX, Golden, Key, Place, stored_name
from snapshot.text import to_json
from snapshot.values.statistics import statistics_of
from snapshot.values.steps import is_trace
from snapshot.values.stored_form import BYTE, ENCODED, Array
from snapshot.values.tree import BLOCK, CONTAINERS, Leaf, Value, leaf_of

# A dataset costs about 0.1 ms to create or open, however small. So where a store has this many small arrays
# of one dtype and shape, they are the rows of one dataset. Nobody browses a pending file, so there two suffice.
_STACK_FROM, _STACK_PENDING_FROM = 32, 2

_GZIP_LEVEL = 6
_SMALL = 64 << 10  # In bytes. A leaf of up to this size is not worth compressing.
_SHRINKS = 4  # Nor is one whose sample shrinks fewer times than this.
# The share of a leaf that each sample takes, its largest size, and gzip's level. The first only turns noise away.
_SAMPLES = (64, 64 << 10, 1), (8, 512 << 10, _GZIP_LEVEL)
_SAMPLE_PARTS = 8


@dataclass
class _Dataset:
    """A dataset that is yet to be written."""

    name: str
    layout: Layout
    leaves: list[Leaf]  # One, or the rows of a stack.
    filters: tuple[str, ...] = ()
    attributes: Mapping[str, Array] = field(default_factory=dict)


def write_store(
    out: IO[bytes], place: Place, goldens: Sequence[Golden], pending: Mapping[str, Any] | None = None
) -> None:
    """Write a store into an empty stream, which must also be readable. `goldens` must be sorted by key.

    Data that comes from another store is checked against its digest as it is copied.
    """
    datasets, locations = _arrange(goldens, _STACK_FROM if pending is None else _STACK_PENDING_FROM)
    setups: dict[tuple[tuple[str, str], ...], int] = {}
    details = []
    for golden in goldens:
        setup = setups.setdefault(tuple(sorted(golden.provenance.items())), len(setups))
        leaves = [_entry(leaf, locations.get((golden.key, leaf.path))) for leaf in golden.value.leaves]
        entry: dict[str, object] = {"setup": setup, "options": golden.options, "leaves": leaves}
        if samples := golden.value.samples:
            entry["samples"] = [[*one[:-1], b64encode(one.data).decode()] for one in samples]
        details.append(to_json(entry))
    index = {
        "file": stored_name(place.file),
        "hardware": place.hardware,
        "setups": [dict(setup) for setup in setups],
        "goldens": [[*golden.key, golden.value.digest] for golden in goldens],
        **({} if pending is None else {"pending": pending}),
    }
    texts = {"index": to_json(index), "details": b"\n".join(details)}
    if max(map(len, texts.values())) > MAX_INDEX:
        raise StoreError(f"the goldens of {place.file} have too many leaves for one store; split the test file")
    attributes = {
        "format_version": np.array(FORMAT_VERSION, "<i8"),
        **{f"{name}_digest": np.array(xxh3_128_hexdigest(text), "S32") for name, text in texts.items()},
    }
    for name, text in texts.items():
        leaf = leaf_of("", "bytes", np.frombuffer(text, BYTE))
        datasets.append(_Dataset(name, _layout(leaf), [leaf], attributes=attributes if name == "index" else {}))
    _write_file(out, attributes, datasets)


def _arrange(goldens: Sequence[Golden], stack_from: int) -> tuple[list[_Dataset], dict[tuple[Key, str], list[Any]]]:
    """Choose the datasets. Also return the dataset, row and statistics of each leaf with data, by its key and path."""
    stored = [
        (golden.key, twins, _layout(twins[0]), _choose_filters(twins[0]))
        for golden in goldens
        for twins in _sharing_data(golden.value)
    ]
    counts = Counter(layout for _, _, layout, filters in stored if not filters)
    datasets: list[_Dataset] = []
    stacks: dict[Layout, _Dataset] = {}
    locations = {}
    for key, twins, layout, filters in stored:
        leaf = twins[0]
        if not filters and counts[layout] >= stack_from and leaf.length <= BLOCK and len(layout.shape) < MAX_RANK:
            if layout not in stacks:
                name = _dataset_name(len(datasets), "stack", leaf.kind, *map(str, layout.shape))
                stacks[layout] = _Dataset(name, Layout(leaf.kind, (counts[layout], *layout.shape)), [])
                datasets.append(stacks[layout])
            dataset, row = stacks[layout], len(stacks[layout].leaves)
            dataset.leaves.append(leaf)
        else:
            dataset, row = _Dataset(_dataset_name(len(datasets), *key, leaf.path), layout, [leaf], filters), None
            datasets.append(dataset)
        location = [dataset.name, row, statistics_of(leaf)]
        locations.update({(key, twin.path): location for twin in twins})
    return datasets, locations


def _sharing_data(value: Value) -> Iterable[list[Leaf]]:
    """Return the leaves with data, in groups that are stored once. Only the identical leaves of a trace share."""
    groups: dict[object, list[Leaf]] = {}
    for leaf in value.leaves:
        if leaf.kind not in CONTAINERS:
            groups.setdefault(leaf.content if is_trace(value) else leaf.path, []).append(leaf)
    return groups.values()


def _entry(leaf: Leaf, location: list[Any] | None) -> list[Any]:
    if location:
        return [leaf.path, leaf.kind, leaf.shape, leaf.length, leaf.digest, *location]
    return [leaf.path, leaf.kind, leaf.shape, *([leaf.order] if leaf.order else [])]


def _layout(leaf: Leaf) -> Layout:
    return Layout(leaf.kind, (leaf.length,) if leaf.kind in ENCODED else leaf.shape)


def _dataset_name(number: int, *words: str) -> str:
    """Return a dataset's name. The number makes it unique, and the words only help someone who browses the file."""
    return "-".join([str(number), *re.findall(r"\w+", " ".join(words), re.ASCII)])[:80]


def _choose_filters(leaf: Leaf) -> tuple[str, ...]:
    """Return the filters that pack a sample of a leaf best, or none if it is not worth compressing.

    Shuffle helps numbers that change smoothly, and hurts pictures, which repeat whole pixels.

    Noise is stored as it is. Compressing it saves little, costs much time, and keeps git from packing one version
    against the next. A long text is not compressed, since it is decoded whole.
    """
    if leaf.nbytes <= _SMALL or (leaf.kind in ENCODED and leaf.nbytes > MAX_COMPRESSED_TEXT):
        return ()
    for share, most, level in _SAMPLES:
        sample = _sample(leaf, min(leaf.nbytes // share, most))
        rows = sample.view(BYTE).reshape(-1, sample.itemsize)
        plain, shuffled = (len(zlib.compress(data.tobytes(), level)) for data in (rows, rows.T))
        if min(plain, shuffled) * _SHRINKS > sample.nbytes:
            return ()
    return ("shuffle", "gzip") if shuffled < plain else ("gzip",)


def _sample(leaf: Leaf, nbytes: int) -> Array:
    """Take some of each part of the leaf. Even steps could meet the same columns each time, so these vary."""
    part, taken = leaf.length // _SAMPLE_PARTS, nbytes * leaf.length // leaf.nbytes // _SAMPLE_PARTS
    starts = (number * part + (part - taken) * (number * 618 % 1000) // 1000 for number in range(_SAMPLE_PARTS))
    return np.concatenate([leaf.source.read(start, start + taken) for start in starts])


def _write_file(out: IO[bytes], attributes: Mapping[str, Array], datasets: Iterable[_Dataset]) -> None:
    access = file_access(out)
    access.set_libver_bounds(h5f.LIBVER_V110, h5f.LIBVER_V110)  # This is the oldest whose chunk index has checksums.
    # Without a cache, a chunk is written at once. HDF5 crashes if a write fails while it closes a dataset.
    access.set_cache(0, 0, 0, 0)
    creation = h5p.create(h5p.FILE_CREATE)
    creation.set_obj_track_times(False)
    outer_error = sys.exception()
    try:
        file = h5f.create(b"store", h5f.ACC_TRUNC, creation, access)
        try:
            _write_attributes(file, attributes)
            for dataset in datasets:
                _write_dataset(file, dataset)
        finally:
            file.close()
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)  # They may hold a half-made file, which must close before `out`.
        # HDF5 goes on using a stream that has failed, which buries a full disk or a Ctrl-C under other errors.
        first = error
        while first.__context__ not in (None, outer_error) and not isinstance(first, StoreError):
            first = first.__context__
        raise first from None


def _write_attributes(holder: Any, attributes: Mapping[str, Array]) -> None:
    for name, given in attributes.items():
        stored = h5t.py_create(given.dtype)
        h5a.create(holder, name.encode(), stored, h5s.create(h5s.SCALAR)).write(given, stored)


def _write_dataset(file: Any, dataset: _Dataset) -> None:
    layout, stored = dataset.layout, hdf5_type(dataset.layout.kind)
    storage = h5p.create(h5p.DATASET_CREATE)
    storage.set_obj_track_times(False)
    if "shuffle" in dataset.filters:
        storage.set_shuffle()
    if "gzip" in dataset.filters:
        storage.set_chunk(layout.piece_shape)
        storage.set_deflate(_GZIP_LEVEL)
    if not layout.length:  # Otherwise `h5repack -f` would try chunks of no elements, and fail.
        # Older formats do not chunk an empty dataset, so for those it needs `-m 1`.
        storage.set_chunk((1,) * len(layout.dimensions))
    created = h5d.create(file, dataset.name.encode(), stored, h5s.create_simple(layout.dimensions), storage)
    _write_attributes(created, dataset.attributes)
    for start, piece in _pieces((block for leaf in dataset.leaves for block in leaf.source.blocks()), layout):
        created.write(*layout.spaces(start), piece, stored)


def _pieces(blocks: Iterable[Array], layout: Layout) -> Iterator[tuple[int, Array]]:
    """Gather blocks into pieces, and yield each with its start. One is valid only until the next is requested."""
    piece, done = np.empty(layout.piece_shape, layout.dtype).reshape(-1), 0
    for block in blocks:
        while block.size:
            start, stop = layout.piece_around(done)
            taken, block = block[: stop - done], block[stop - done :]
            piece[done - start : done - start + taken.size] = taken
            done += taken.size
            if done == stop:
                yield start, piece[: stop - start]
