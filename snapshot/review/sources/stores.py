"""Look at the same keys in several stores, any of which may be missing."""

from collections.abc import Mapping

from snapshot.store.model import Golden, Key
from snapshot.store.reader import Store


def digests(stores: Mapping[str, Store], key: Key) -> dict[str, str]:
    return {hardware: digest for hardware, store in stores.items() if (digest := store.digest(key))}


def golden_in(store: Store | None, key: Key) -> Golden | None:
    return store.golden(key) if store and key in store else None


def differing_keys(old: Store | None, new: Store | None) -> list[Key]:
    """Return the keys that were changed, added or removed. Only digests are read."""
    if not old or not new:
        return only.keys() if (only := old or new) else []
    before, after = old.keys(), new.keys()
    return [*(key for key in after if old.digest(key) != new.digest(key)), *(key for key in before if key not in new)]
