"""List what `snapshot prune` found. The list is never shortened, since everything on it may be deleted."""

from collections import defaultdict
from collections.abc import Iterator

from snapshot.prune.unused import Reason, Unused
from snapshot.store.listing import title
from snapshot.store.model import Key
from snapshot.text import visible

_REASONS: dict[Reason, str] = {
    "file": "its file is gone",
    "test": "its test is gone",
    "parameter": "its parameter is gone",
    "name": "its test passed without using it",
}


def unused_lines(unused: Unused) -> Iterator[str]:
    hardware: dict[tuple[str, Key, Reason], list[str]] = defaultdict(list)
    for place, reasons in sorted(unused.goldens.items()):
        for key, reason in reasons.items():
            hardware[place.file, key, reason].append(place.hardware)
    for (file, key, reason), owners in sorted(hardware.items()):
        yield f"{visible(file)}::{title(key)} on {', '.join(owners)}: {_REASONS[reason]}"
