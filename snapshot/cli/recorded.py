"""The goldens of the working tree that a selection takes."""

from collections.abc import Iterator

from snapshot.cli.selection import Selection
from snapshot.config import Config
from snapshot.store.model import Golden, Place, all_stores
from snapshot.store.reader import open_store


def recorded(config: Config, selection: Selection) -> Iterator[tuple[Place, Golden]]:
    """A golden's data can be read until the next one is asked for."""
    for path in all_stores(config.goldens):
        if selection.takes_hardware(path.stem):
            with open_store(config.goldens, path) as store:
                yield from ((store.place, golden) for golden in store.goldens() if selection.takes(store.place, golden))
