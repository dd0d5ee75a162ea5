"""Compare the goldens of one hardware with those of another."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from snapshot.errors import OptionError, unknown
from snapshot.project import Project
from snapshot.review.change import Comparison, compared
from snapshot.review.ranking import Sides
from snapshot.review.sources.stores import differing_keys, golden_in
from snapshot.review.weight import kind_of_change
from snapshot.selection import Selection
from snapshot.store.model import all_stores
from snapshot.store.reader import open_store


def across_sides(first: str, second: str) -> Sides:
    return Sides(first, second, {"changed": "different", "removed": f"only on {first}", "added": f"only on {second}"})


def across_comparisons(project: Project, first: str, second: str, selection: Selection) -> Iterator[Comparison]:
    """Compare only what each hardware recorded itself, since a borrowed golden says nothing about the borrower."""
    goldens = project.config.goldens
    folders: dict[Path, dict[str, Path]] = defaultdict(dict)
    for path in all_stores(goldens):
        folders[path.parent][path.stem] = path
    known = {hardware for paths in folders.values() for hardware in paths}
    if not known:
        raise OptionError("there are no goldens yet; run `snapshot update`")
    for hardware in (first, second):
        if hardware not in known:
            raise unknown("hardware", hardware, known)
    for paths in folders.values():
        with ExitStack() as stack:
            before, after = (
                stack.enter_context(open_store(goldens, paths[hardware])) if hardware in paths else None
                for hardware in (first, second)
            )
            for key in differing_keys(before, after):
                old, new = golden_in(before, key), golden_in(after, key)
                store, golden = (after, new) if new else (before, old)
                if store and golden and selection.takes(store.place, golden):
                    kind = kind_of_change(old, new)
                    yield compared(project.recorded_policy, kind, store.place, old, new, owner=first)
