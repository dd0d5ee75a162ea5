"""The .txt beside a store: one block for each golden, for a pull request's diff view.

It is here, not in `report`, because every write of a store writes it too.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from snapshot.store.file_names import stored_name
from snapshot.store.listing_lines import leaf_head, node_lines
from snapshot.store.model import Golden, Key, Place
from snapshot.text import visible
from snapshot.values.nodes import nodes_of
from snapshot.values.steps import is_trace, steps_of
from snapshot.values.tree import Leaf, Value, value_of

HEAD_LINE = re.compile(r"# (.+) on (\S+)\. Derived from \2\.h5; do not edit\.")
TITLE_LINE = re.compile(r"== (.*)  [0-9a-f]+")


def listing(place: Place, goldens: Iterable[Golden]) -> str:
    head = f"# {visible(stored_name(place.file))} on {place.hardware}. Derived from {place.hardware}.h5; do not edit.\n"
    # Sort by title rather than by key, because the merge driver must find the same order from the text alone.
    ordered = sorted(goldens, key=lambda golden: (title(golden.key), golden.key))
    return "\n".join([head, *map(block, ordered)])


def title(key: Key) -> str:
    return visible(f"{key.test} {key.name}" + (f" [{key.dtype}]" if key.dtype else ""))


def full_title(place: Place, key: Key) -> str:
    """Name a golden in a message, like: tests/test_model.py::test_layer out [float32] on cpu-arm64."""
    return f"{visible(place.file)}::{title(key)} on {place.hardware}"


def block(golden: Golden) -> str:
    return "".join(f"{line}\n" for line in block_lines(golden))


def block_lines(golden: Golden, *, whole: bool = False) -> Iterator[str]:
    """Yield the lines of one golden. With `whole`, list every element, however many there are."""
    yield f"== {title(golden.key)}  {golden.value.digest[:12]}"
    yield from (f"  {line}" for line in value_lines(golden.value, whole=whole))


def value_lines(value: Value, *, whole: bool = False) -> Iterator[str]:
    leaves: Sequence[Leaf] = value.leaves
    if is_trace(value) and not whole:  # It may have thousands of steps, so each but the result gets one line.
        *steps, result = steps_of(value)
        yield leaf_head(leaves[0])
        yield from (f"{leaf_head(one.leaves[0])}  {value_of(one.leaves).digest[:12]}" for one in steps)
        leaves = result.leaves
    yield from node_lines(nodes_of(leaves)[leaves[0].path], whole)


def is_listing(text: str) -> bool:
    """Return whether a text starts like a listing. Users may keep other text files among the stores."""
    return HEAD_LINE.fullmatch(text.partition("\n")[0].removesuffix("\r")) is not None


def is_listing_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as text:
        return is_listing(text.readline(1 << 14))


def titles_in(text: str) -> set[tuple[str, str]]:
    """Return the title and short digest of each golden in a listing, including those between conflict markers."""
    return {
        (found[1], found[0].rpartition(" ")[2]) for line in text.splitlines() if (found := TITLE_LINE.fullmatch(line))
    }
