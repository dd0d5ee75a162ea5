"""A store as text for `git diff` and `git log -p`. It is never committed, so it can show more than a listing."""

from collections.abc import Iterator

from snapshot.report.provenance import provenance_text
from snapshot.report.tolerances import recorded_options_text
from snapshot.store.listing import block_lines
from snapshot.store.reader import Store
from snapshot.text import visible

_IN_FULL = 4096  # A golden with up to this many elements is shown in full.


def readable_lines(store: Store) -> Iterator[str]:
    yield f"# {visible(store.place.file)} on {store.place.hardware}"
    for golden in store.goldens():
        yield ""
        yield from block_lines(golden, whole=sum(leaf.length for leaf in golden.value.leaves) <= _IN_FULL)
        if golden.provenance:
            yield f"  {provenance_text(golden.provenance)}"
        if options := recorded_options_text(golden):
            yield visible(f"  checked with {options}")
