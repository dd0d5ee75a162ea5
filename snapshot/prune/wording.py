"""List what `snapshot prune` found. The list is never shortened, since everything on it may be deleted."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from snapshot.prune.unused import Goldens, Reason, Unused
from snapshot.report.failure import move_command
from snapshot.store.listing import title
from snapshot.store.model import Key
from snapshot.text import command_line, counted, visible

_REASONS: dict[Reason, str] = {
    "file": "its file is gone",
    "test": "its test is gone",
    "parameter": "its parameter is gone",
    "name": "its test passed without using it",
}


def unused_lines(unused: Unused, node_ids: Sequence[str]) -> Iterator[str]:
    yield from _lines(unused.goldens, _REASONS)
    if unused.doubtful:
        yield f"kept {counted(sum(map(len, unused.doubtful.values())), 'golden')} that another machine may still use:"
        yield from (f"  {line}" for line in _lines(unused.doubtful, _REASONS | {"test": "no such test was found here"}))
        flags = " ".join(f"--hardware {one}" for one in sorted({place.hardware for place in unused.doubtful}))
        command = f"snapshot prune --yes {flags} {command_line(*node_ids)}".strip()
        yield f"if none does, prune there, or delete them with `{command}`"
    for old, new in sorted(unused.moves.items()):
        yield visible(f"if {old} was renamed: {move_command(old, new)}")


def _lines(goldens: Goldens, words: dict[Reason, str]) -> Iterator[str]:
    hardware: dict[tuple[str, Key, Reason], list[str]] = defaultdict(list)
    for place, reasons in sorted(goldens.items()):
        for key, reason in reasons.items():
            hardware[place.file, key, reason].append(place.hardware)
    for (file, key, reason), owners in sorted(hardware.items()):
        yield f"{visible(file)}::{title(key)} on {', '.join(owners)}: {words[reason]}"
