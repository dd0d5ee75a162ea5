"""Compare two stores."""

from snapshot.store.model import Key
from snapshot.store.reader import Store


def differing_keys(old: Store | None, new: Store | None) -> list[Key]:
    """Return the keys that were changed, added or removed. Only digests are read."""
    if not old or not new:
        return only.keys() if (only := old or new) else []
    before, after = old.keys(), new.keys()
    return [*(key for key in after if old.digest(key) != new.digest(key)), *(key for key in before if key not in new)]
