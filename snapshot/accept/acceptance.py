"""`Acceptance`: what became of the values that were to be accepted, and the lines that say so."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from snapshot.compare.suspicious import Suspicion
from snapshot.errors import StoreError
from snapshot.report.leaves import suspicion_text
from snapshot.store.listing import full_title
from snapshot.store.model import Key, Place
from snapshot.store.pending import Pending
from snapshot.text import Styled, counted, listed, size_text, visible
from snapshot.values.describe import form_of
from snapshot.values.steps import distinct_bytes, is_trace

_FILES_NAMED = 8


class Refusal(NamedTuple):
    value: Pending
    # "changed" means that its golden is no longer the one it was compared with.
    # "conflict" means that another value for the same key is not within tolerance of it.
    # "code" means that other code made it than is checked out.
    reason: Literal["changed", "conflict", "code"]
    files: list[str] | None = None  # How that code differs. None if this clone lacks its commit.


@dataclass
class Acceptance:
    added: list[Pending] = field(default_factory=list)
    changed: list[Pending] = field(default_factory=list)
    redundant: list[Pending] = field(default_factory=list)  # Already stored, or close to a value that was accepted.
    refused: list[Refusal] = field(default_factory=list)
    errors: list[StoreError] = field(default_factory=list)  # One for each store that was left unchanged.
    suspicious: list[tuple[Pending, Suspicion]] = field(default_factory=list)
    stale: set[tuple[Place, Key]] = field(default_factory=set)  # Other hardware's goldens that are left behind.
    uncalibrated: list[Pending] = field(default_factory=list)  # Their calibration was for the golden they replaced.
    large_stores: list[Path] = field(default_factory=list)

    @property
    def settled(self) -> list[Pending]:
        return self.added + self.changed + self.redundant

    @property
    def exit_code(self) -> int:
        return 2 if self.errors else 1 if self.refused else 0

    def lines(self) -> Iterator[str]:
        """Say what was accepted, and what follows from that."""
        if written := self.added + self.changed:
            hardware = ", ".join(sorted({value.place.hardware for value in written}))
            counts = f"{len(self.added):,} added, {len(self.changed):,} changed"
            yield f"accepted {counted(len(written), 'golden')} on {hardware}: {counts}"
            yield from listed([f"  changed {pending_title(value)}" for value in self.changed])
            yield from listed([_trace_size(value) for value in written if is_trace(value.golden.value)])
        elif self.redundant:
            yield f"no golden changed: {counted(len(self.redundant), 'value')} had been accepted before"
        elif not self.exit_code:
            yield "no golden changed"
        suspicious = [f"suspicious: {pending_title(value)}: {suspicion_text(why)}" for value, why in self.suspicious]
        yield from listed([Styled(line, "caution") for line in suspicious])
        if self.stale:
            by_hardware = Counter(place.hardware for place, _ in self.stale)
            behind = ", ".join(f"{hardware} ({count:,})" for hardware, count in sorted(by_hardware.items()))
            yield f"may now be stale: {behind}; run the tests there, and accept the goldens-pending that they leave"
            yield from listed([f"  {full_title(place, key)}" for place, key in sorted(self.stale)])
        if self.uncalibrated:
            yield (
                f"{counted(len(self.uncalibrated), 'golden')} had calibrated bounds, which held only for the old "
                "numbers; calibrate again with `snapshot calibrate`"
            )
            yield from listed([f"  {pending_title(value)}" for value in self.uncalibrated])
        for path in self.large_stores:
            yield f"{visible(str(path))} is over 50 MiB; consider Git LFS: git lfs track '*.h5' && snapshot init"

    def problems(self) -> Iterator[str]:
        """Say what was not accepted, and why."""
        refusals = [f"refused {pending_title(refusal.value)}: {_why_refused(refusal)}" for refusal in self.refused]
        yield from listed(list(dict.fromkeys(refusals)))
        yield from (visible(str(error)) for error in self.errors)


def pending_title(value: Pending) -> str:
    return full_title(value.place, value.golden.key)


def _trace_size(value: Pending) -> str:
    leaves = value.golden.value.leaves
    return f"  {pending_title(value)} is {form_of(leaves[0])}, {size_text(distinct_bytes(leaves))}"


def _why_refused(refusal: Refusal) -> str:
    advice = "run its test again, or accept with --force"
    if refusal.reason == "changed":
        return f"its golden has changed since it was recorded; {advice}"
    if refusal.reason == "conflict":
        return (
            "another value for the same golden is not within tolerance of it; "
            "accept only one of them, from its own artifact or in `snapshot review`"
        )
    if refusal.files is None:
        assert refusal.value.code
        commit = (refusal.value.code.commits[0].id or "")[:10]
        return (
            f"it was made at commit {commit}, which this clone lacks, from code that is not known to be this; "
            f"`git fetch` that commit to compare the files, {advice}"
        )
    shown, more = refusal.files[:_FILES_NAMED], len(refusal.files) - _FILES_NAMED
    files = visible(", ".join(shown)) + (f" and {more:,} more" if more > 0 else "")
    return f"it was made from other code, which differs in {files}; {advice}"
