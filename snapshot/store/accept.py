"""Move pending values into their stores."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, Literal, Protocol, TypeVar

from snapshot.errors import StoreError
from snapshot.store.files import LFS_HINT_BYTES, saving
from snapshot.store.model import Golden, Key, Place, hardware_in, store_path
from snapshot.store.pending import Pending
from snapshot.store.reader import open_store

Flag = TypeVar("Flag")
_Flag_co = TypeVar("_Flag_co", covariant=True)


class Judge(Protocol[_Flag_co]):
    """The comparisons that accepting needs, which this package does not make itself."""

    def agree(self, first: Pending, second: Pending) -> bool: ...

    def flags(self, old: Golden | None, new: Pending) -> Iterable[_Flag_co]: ...


@dataclass(frozen=True)
class Refusal:
    value: Pending
    # changed: its golden is no longer the one it was compared with. conflict: another value has its key.
    reason: Literal["changed", "conflict"]


@dataclass
class Acceptance(Generic[Flag]):
    added: list[Pending] = field(default_factory=list)
    changed: list[Pending] = field(default_factory=list)
    redundant: list[Pending] = field(default_factory=list)  # in the store already, or like one that went in
    refused: list[Refusal] = field(default_factory=list)
    errors: list[StoreError] = field(default_factory=list)  # one for each store that stayed as it was
    flags: list[tuple[Pending, Flag]] = field(default_factory=list)
    stale: dict[str, int] = field(default_factory=dict)  # other hardware: how many of these goldens it has
    large: list[Path] = field(default_factory=list)

    @property
    def settled(self) -> list[Pending]:
        return self.added + self.changed + self.redundant

    @property
    def complete(self) -> bool:
        return not self.refused and not self.errors


def accept(goldens: Path, values: Iterable[Pending], judge: Judge[Flag], *, force: bool = False) -> Acceptance[Flag]:
    """The caller holds the lock. A store that cannot be read or written does not stop the others."""
    by_place: dict[Place, dict[Key, list[Pending]]] = defaultdict(lambda: defaultdict(list))
    for value in values:
        by_place[value.place][value.golden.key].append(value)
    result: Acceptance[Flag] = Acceptance()
    for place, by_key in sorted(by_place.items()):
        try:
            _accept_into(goldens, place, by_key, judge, force, result)
        except StoreError as error:
            result.errors.append(error)
    for hardware, count in _stale(goldens, result):
        result.stale[hardware] = result.stale.get(hardware, 0) + count
    return result


def _accept_into(
    goldens: Path,
    place: Place,
    by_key: dict[Key, list[Pending]],
    judge: Judge[Flag],
    force: bool,
    result: Acceptance[Flag],
) -> None:
    path = store_path(goldens, place)
    with ExitStack() as old:
        current = {}
        if path.exists() or path.is_symlink():
            current = {golden.key: golden for golden in old.enter_context(open_store(goldens, path)).goldens()}
        chosen, redundant = [], []
        for key, rivals in sorted(by_key.items()):
            winner, same, refused = _choose(rivals, current.get(key), judge, force)
            chosen += [winner] if winner else []
            redundant += same
            result.refused += refused
        flags = [(new, flag) for new in chosen for flag in judge.flags(current.get(new.golden.key), new)]
        if chosen:
            merged = current | {value.golden.key: value.golden for value in chosen}
            with saving(goldens, place, merged.values()):
                old.close()
            if path.stat().st_size > LFS_HINT_BYTES:
                result.large.append(path)
    for value in chosen:
        (result.changed if value.golden.key in current else result.added).append(value)
    result.redundant += redundant
    result.flags += flags


def _choose(
    rivals: list[Pending], current: Golden | None, judge: Judge[Flag], force: bool
) -> tuple[Pending | None, list[Pending], list[Refusal]]:
    """Of the values for one key: the one that goes in, those that need not, and those that may not."""
    digest = current.value.digest if current else None
    # Sorted by content, so that the order in which they came decides nothing.
    rivals = sorted(rivals, key=lambda v: (v.golden.value.digest, sorted(v.golden.provenance.items()), v.node))
    held = [value for value in rivals if value.golden.value.digest == digest]
    if held:  # accepted before, and with it whatever agrees with it
        fresh = [v for v in rivals if v.golden.value.digest != digest and not judge.agree(held[0], v)]
        if not fresh:
            renewed = current and held[0].replaces == digest and all(_differs(v.golden, current) for v in held)
            return (held[0], [v for v in rivals if v is not held[0]], []) if renewed else (None, rivals, [])
        if any(value.replaces == held[0].replaces for value in fresh):
            return None, [], [Refusal(value, "conflict") for value in rivals]
        held, rivals = [v for v in rivals if not any(v is other for other in fresh)], fresh
    outdated = [Refusal(value, "changed") for value in rivals if value.replaces != digest and not force]
    rivals = [value for value in rivals if value.replaces == digest or force]
    if not rivals:
        return None, held, outdated
    if all(judge.agree(rivals[0], other) for other in rivals[1:]):
        return rivals[0], held + rivals[1:], outdated
    return None, held, outdated + [Refusal(value, "conflict") for value in rivals]


def _differs(new: Golden, old: Golden) -> bool:
    """In what is recorded beside an equal value, which `update --all` renews."""
    return (new.provenance, new.options) != (old.provenance, old.options)


def _stale(goldens: Path, result: Acceptance[Flag]) -> Iterator[tuple[str, int]]:
    """Hardware that has its own golden for a key that was just accepted for other hardware only."""
    updated = {(value.place, value.golden.key) for value in result.settled}
    keys: dict[str, set[Key]] = defaultdict(set)
    for value in result.changed:
        if value.golden.value.digest != value.replaces:
            keys[value.place.file].add(value.golden.key)
    for file in keys:
        for hardware in hardware_in(goldens, file):
            place = Place(file, hardware)
            if behind := [key for key in keys[file] if (place, key) not in updated]:
                with suppress(StoreError), open_store(goldens, store_path(goldens, place)) as store:
                    if count := sum(key in store for key in behind):
                        yield hardware, count
