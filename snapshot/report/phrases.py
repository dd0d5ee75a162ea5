"""The phrases that the formats share. Each is one line without control characters."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal

from snapshot.project.node_ids import without_parameters
from snapshot.report.change import KINDS, Change
from snapshot.report.differences import suspicion_text
from snapshot.report.weight import Kind
from snapshot.text import counted, visible

STATES = {"suspicious": "suspicious", "outside": "outside tolerance", "within": "within tolerance"}

_NAMED = 8
_REMARKS = 4
_FAR = 100_000  # From this many times the tolerance on, the multiple says less than the relative error.


def cut(text: str, width: int) -> str:
    """Shorten the text by removing its middle, since long names tend to differ at their ends."""
    return text if len(text) <= width else f"{text[: width * 2 // 3]}...{text[-(width // 3 - 3) :]}"


def some(names: Sequence[str], separator: str = ", ") -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return separator.join(names[:_NAMED]) + more


def golden_title(change: Change) -> str:
    """Name a golden. A file that is compared on its own has no test and no name."""
    within = f"::{change.key.test} {change.key.name}" if change.key.test else ""
    return visible(f"{change.place.file}{within} [{change.dtype}]")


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
    counts = Counter(state for change in changes for state in states_of(change))
    return ", ".join(f"{counts[state]:,} {words}" for state, words in STATES.items() if counts[state])


def states_of(change: Change) -> list[str]:
    """Return what a change can be counted and filtered under, besides its kind. The most pressing comes first."""
    weighed = [] if change.weight is None else ["within" if change.weight.passed else "outside"]
    return ["suspicious"] * bool(change.flags) + weighed + ["behind"] * bool(change.not_updated)


def hardware_table(changes: Sequence[Change]) -> dict[str, dict[str, int]]:
    """Return the counts of each hardware under each heading that has any. Hardware that was not updated has a row."""
    headings = {**{str(kind): kind for kind in KINDS}, **STATES, "behind": "not updated"}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for change in changes:
        counts[change.place.hardware].update([change.kind, *(set(states_of(change)) - {"behind"})])
    for hardware, count in _behind(changes).items():
        counts[hardware]["behind"] = count
    used = [name for name in headings if any(row[name] for row in counts.values())]
    return {hardware: {headings[name]: row[name] for name in used} for hardware, row in sorted(counts.items())}


def _behind(changes: Iterable[Change]) -> Counter[str]:
    behind = {(hardware, change.place.file, change.key) for change in changes for hardware in change.not_updated}
    return Counter(hardware for hardware, *_ in behind)


def not_updated(changes: Iterable[Change]) -> dict[str, str]:
    """Return, for each hardware, how many of its goldens stayed the same while they changed on other hardware."""
    return {hardware: counted(count, "golden") for hardware, count in sorted(_behind(changes).items())}


def verdict_text(change: Change) -> str:
    """Describe a change's size relative to its tolerance. Return "" if there is nothing to compare with."""
    if change.weight is None:
        return ""
    ratio = change.weight.ratio
    if change.weight.passed:
        return "within tolerance"
    if ratio <= 1 or ratio == math.inf:
        return "outside tolerance"
    if ratio < _FAR:
        return f"{times_text(max(ratio, 1.1))} tolerance"
    share = change.weight.share
    if share is None or not 1e-9 < share < 10:
        return "far outside tolerance"
    return f"far outside tolerance, off by {Decimal(f'{100 * share:.2g}'):f}%"


def times_text(ratio: float) -> str:
    """Return a multiple like "0.03x", "1.4x", "2,500x" or "4 billion x"."""
    for size, word in ((1e12, "trillion"), (1e9, "billion"), (1e6, "million")):
        if ratio >= size:
            return f"{ratio / size:.0f} {word} x" if ratio < 1e15 else "over 1,000 trillion x"
    if ratio >= 1000:
        return f"{float(f'{ratio:.2g}'):,.0f}x"
    return f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.1f}x" if ratio >= 1 else f"{ratio:.2g}x"


def summary_text(change: Change, code: Callable[[str], str] = visible, text: Callable[[str], str] = visible) -> str:
    """Say where the change began, and what else changed. `code` formats the places, and `text` other users' text."""
    weight = change.weight
    if weight is None:
        return text(change.form)
    more = len(weight.leaves) - 1
    place = ", ".join(filter(None, [weight.place and code(weight.place), weight.position]))
    summary = (f"{'first at ' if more > 0 else ''}{place}: " if place else "") + text(weight.summary)
    if more <= 0:
        return summary
    landmarks = "".join(f", {words} at {code(where)}" for words, where in weight.landmarks if where)
    return f"{summary}; {counted(more, 'more difference')}{landmarks}"


def hint_text(change: Change, code: Callable[[str], str] = visible, text: Callable[[str], str] = visible) -> str:
    if not change.details or not change.details.looks_like:
        return ""
    place = change.details.hinted_place
    return f"looks like: {text(change.details.looks_like)}" + (f", at {code(place)}" if place else "")


def spread_text(group: Sequence[Change]) -> str:
    """Say what a group's changes differ in, like "30 parameters, 2 dtypes"."""
    counts = {
        "parameters": len({change.key.test for change in group}),
        "names": len({change.key.name for change in group}),
        "dtypes": len({change.dtype for change in group}),
        "kinds of hardware": len({change.place.hardware for change in group}),
    }
    return ", ".join(f"{count:,} {noun}" for noun, count in counts.items() if count > 1)


def group_title(group: Sequence[Change]) -> tuple[str, str]:
    """Return the test and the name that a group's changes share, with * where they differ."""
    test, name = group[0].key.test, group[0].key.name
    if any(change.key.test != test for change in group):
        test = f"{without_parameters(test)}[*]"
    if any(change.key.name != name for change in group):
        name = re.sub(r"\d+", "*", name)
    return test, name


def least_text(group: Sequence[Change]) -> str:
    """Return the size of a group's smallest change, if it reads otherwise than that of its largest."""
    least = verdict_text(group[-1])
    return f"the smallest: {least}" if least != verdict_text(group[0]) else ""


def flags_text(change: Change) -> str:
    return some([suspicion_text(flag) for flag in change.flags], "; ")


def notes(change: Change) -> Iterator[str]:
    """Yield what the change means for other hardware and other goldens."""
    return map(visible, change.notes)


def remarks(change: Change) -> Iterator[str]:
    """Yield the hardware that the change leaves behind, and then its notes."""
    if change.not_updated:
        yield f"not updated on {some(change.not_updated)}"
    yield from notes(change)


def group_remarks(group: Sequence[Change], remarks_of: Callable[[Change], Iterable[str]] = remarks) -> list[str]:
    """Return the distinct remarks of a group, each with a count unless it holds for all."""
    counts = Counter(remark for change in group for remark in remarks_of(change))
    said = [text + (f" ({count:,} of {len(group):,})" if count < len(group) else "") for text, count in counts.items()]
    return said if len(said) <= _REMARKS + 1 else [*said[:_REMARKS], counted(len(said) - _REMARKS, "more remark")]
