"""The phrases that the formats share. Each is one line without control characters."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from snapshot.report.differences import suspicion_text
from snapshot.review.change import KINDS, Change, Kind
from snapshot.text import counted, visible

_NAMED = 8


def cut(text: str, width: int) -> str:
    """Shorten the text by removing its middle, since long names tend to differ at their ends."""
    return text if len(text) <= width else f"{text[: width * 2 // 3]}...{text[-(width // 3 - 3) :]}"


def some(names: Sequence[str], separator: str = ", ") -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return separator.join(names[:_NAMED]) + more


def golden_title(change: Change) -> str:
    return visible(f"{change.place.file}::{change.key.test} {change.key.name} [{change.dtype}]")


def label(kind: Kind, labels: Mapping[Kind, str] | None) -> str:
    return labels[kind] if labels else kind


def counts_text(changes: Iterable[Change], labels: Mapping[Kind, str] | None) -> str:
    """Return text like "3 changed, 1 added"."""
    counts = Counter(change.kind for change in changes)
    return ", ".join(f"{counts[kind]:,} {label(kind, labels)}" for kind in KINDS if counts[kind])


def by_hardware(changes: Iterable[Change]) -> dict[str, list[Change]]:
    found = defaultdict(list)
    for change in changes:
        found[change.place.hardware].append(change)
    return dict(sorted(found.items()))


def weights_text(changes: Sequence[Change]) -> str:
    """Return text like "1 suspicious, 2 outside tolerance, 5 within tolerance"."""
    passed = Counter(change.weight.passed for change in changes if change.weight)
    suspicious = sum(bool(change.flags) for change in changes)
    counts = {"suspicious": suspicious, "outside tolerance": passed[False], "within tolerance": passed[True]}
    return ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)


def not_updated(changes: Iterable[Change]) -> dict[str, str]:
    """Return, for each hardware, how many of its goldens stayed the same while they changed on other hardware."""
    behind = {(hardware, change.place.file, change.key) for change in changes for hardware in change.not_updated}
    counts = Counter(hardware for hardware, *_ in behind)
    return {hardware: counted(count, "golden") for hardware, count in sorted(counts.items())}


def size_text(change: Change) -> str:
    """Describe a change's size relative to its tolerance. Return "" if there is nothing to compare with."""
    if change.weight is None:
        return ""
    ratio = change.weight.ratio
    if change.weight.passed:
        return "within tolerance"
    if ratio <= 1 or ratio == math.inf:
        return "outside tolerance"
    times = f"{max(ratio, 1.1):.1f}" if ratio < 10 else f"{ratio:,.0f}" if ratio < 1e6 else f"{ratio:.1e}"
    return f"{times}x tolerance"


def summary_text(change: Change) -> str:
    if change.weight is None:
        return visible(change.form)
    return visible(f"{change.weight.path}: {change.weight.summary}" if change.weight.path else change.weight.summary)


def flags_text(change: Change) -> str:
    return some([suspicion_text(flag) for flag in change.flags], "; ")


def remarks(change: Change) -> Iterator[str]:
    """Yield notes on what the change means for other hardware and other goldens."""
    if change.not_updated:
        yield f"not updated on {some(change.not_updated)}"
    yield from map(visible, change.notes)
