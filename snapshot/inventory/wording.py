"""The output of `snapshot list`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from snapshot.store.model import Golden, Place, Recorded
from snapshot.text import counted, table, visible


def golden_record(place: Place, golden: Golden) -> dict[str, object]:
    """Return the JSON object for a golden. Other programs rely on these keys."""
    return {
        "file": place.file,
        "test": golden.key.test,
        "name": golden.key.name,
        "dtype": golden.dtype,
        "hardware": place.hardware,
        "digest": golden.value.digest,
    }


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
            ["goldens", *(visible(_first_few(list(names[test]))) for test in tests)],
        ]
    )
    yield f"{counted(len(recorded), 'golden')} of {counted(len(tests), 'test')}"


def _first_few(names: list[str]) -> str:
    return ", ".join(names[:4]) + (", ..." if len(names) > 4 else "")
