"""Keep an update's tiny values in memory until it ends, since a pending file costs far more than they do."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from snapshot.hardware.provenance import Provenance
from snapshot.store.pending import Pending, read_pending_file
from snapshot.values.tree import Leaf, MemorySource


class HeldValues:
    """Each group has a path, as if it had been written. Only the process that will accept them may hold values."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._groups: dict[Path, list[Pending]] = {}
        self._setups: dict[tuple[tuple[str, str], ...], Provenance] = {}

    def hold(self, values: Sequence[Pending]) -> Path | None:
        """Return the path that stands for one test's values, or None if they need a file."""
        if not all(_can_be_held(leaf) for value in values for leaf in value.golden.value.leaves):
            return None
        path = self._folder / f"held-{len(self._groups)}"
        self._groups[path] = [self._held(value, path) for value in sorted(values, key=lambda one: one.golden.key)]
        return path

    def read(self, path: Path) -> Iterable[Pending]:
        """Return the values that a test of this run left at `path`, whether they are held or in a file."""
        return self._groups.get(path) or read_pending_file(path, trust_statistics=True)

    def _held(self, value: Pending, path: Path) -> Pending:
        provenance = value.golden.provenance
        shared = self._setups.setdefault(tuple(provenance.items()), provenance)  # It is larger than the value.
        return replace(value, golden=replace(value.golden, provenance=shared), path=path)


def _can_be_held(leaf: Leaf) -> bool:
    """The spool keeps only tiny leaves in memory. One that changed as it was copied is left for the file to refuse."""
    source = leaf.source
    return isinstance(source, MemorySource) and (not leaf.digest or source.digest() == leaf.digest)
