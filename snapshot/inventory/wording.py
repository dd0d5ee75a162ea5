"""The output of `snapshot list`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from snapshot.store.model import Recorded
from snapshot.text import counted, first_few, table, visible


def coverage_lines(recorded: Sequence[Recorded]) -> Iterator[str]:
    """Yield a table that counts goldens, with a row for each test and a column for each hardware."""
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    names: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for place, golden in recorded:
        counts[place.file, golden.key.test][place.hardware] += 1
        names[place.file, golden.key.test][f"{golden.key.name} [{golden.dtype}]"] = None
    tests = sorted(counts)
    hardware = sorted({place.hardware for place, _ in recorded})
    yield from table(
        [
            ["test", *(visible("::".join(test)) for test in tests)],
            *([one, *(str(counts[test][one] or "-") for test in tests)] for one in hardware),
            ["goldens", *(visible(first_few(list(names[test]), 4)) for test in tests)],
        ]
    )
    yield f"{counted(len(recorded), 'golden')} of {counted(len(tests), 'test')}"
