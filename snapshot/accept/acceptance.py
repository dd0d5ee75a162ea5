"""Move pending values into their stores."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from snapshot.accept.aftermath import aftermath
from snapshot.compare.suspicious import Suspicion, suspicions
from snapshot.compare.verdict import compare
from snapshot.errors import StoreError
from snapshot.project import Project
from snapshot.store.files import LFS_HINT_BYTES, clear_unfinished, saving
from snapshot.store.model import Golden, Key, Place, store_path, with_fresh_statistics
from snapshot.store.pending import Pending
from snapshot.store.reader import open_store
from snapshot.text import to_json


@dataclass(frozen=True)
class Refusal:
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
    flags: list[tuple[Pending, Suspicion]] = field(default_factory=list)
    stale: set[tuple[Place, Key]] = field(default_factory=set)  # Other hardware's goldens that are left behind.
    uncalibrated: list[Pending] = field(default_factory=list)  # Their calibration was for the golden they replaced.
    large: list[Path] = field(default_factory=list)

    @property
    def settled(self) -> list[Pending]:
        return self.added + self.changed + self.redundant

    @property
    def complete(self) -> bool:
        return not self.refused and not self.errors

    @property
    def exit_code(self) -> int:
        return 2 if self.errors else 1 if self.refused else 0


def put_into_stores(project: Project, values: Iterable[Pending], *, force: bool = False) -> Acceptance:
    """Write pending values into their stores. The caller holds the lock.

    A store that cannot be read or written does not stop the others.
    """
    by_place: dict[Place, dict[Key, list[Pending]]] = defaultdict(lambda: defaultdict(list))
    for value in values:
        by_place[value.place][value.golden.key].append(value)
    goldens, result = project.config.goldens, Acceptance()
    clear_unfinished(goldens)
    for place, by_key in sorted(by_place.items()):
        try:
            _put_into_store(project, place, by_key, force, result)
        except StoreError as error:
            result.errors.append(error)
    result.stale -= {(value.place, value.golden.key) for value in result.settled}
    return result


def _put_into_store(
    project: Project,
    place: Place,
    by_key: dict[Key, list[Pending]],
    force: bool,
    result: Acceptance,
) -> None:
    goldens = project.config.goldens
    path = store_path(goldens, place)
    with ExitStack() as old:
        current = {}
        if os.path.lexists(path):
            store = old.enter_context(open_store(goldens, path))
            if store.place != place:
                raise StoreError(f"{store.origin} belongs to {store.place.file}, not {place.file}; rename one")
            current = {golden.key: golden for golden in store.goldens()}
        chosen: list[tuple[Pending, Pending]] = []  # Each value as given, and with statistics that can be trusted.
        redundant: list[Pending] = []
        for key, candidates in sorted(by_key.items()):
            given, *others = _ranked(candidates, current.get(key))
            best = given if given.has_true_statistics else replace(given, golden=with_fresh_statistics(given.golden))
            match _decide(best, others, current.get(key), project, force):
                case "write":
                    chosen.append((given, best))
                    redundant += others
                case "already_stored":
                    redundant += candidates
                case reason:
                    result.refused += [Refusal(value, reason) for value in candidates]
        flags = [(given, flag) for given, new in chosen for flag in _suspicions(current.get(new.golden.key), new)]
        after = aftermath(project, place, [new for _, new in chosen])
        project.lookup.close()  # Windows does not replace a file that is open.
        if chosen:
            merged = current | {new.golden.key: new.golden for _, new in chosen}
            with saving(goldens, place, merged.values()):
                old.close()
            if path.stat().st_size > LFS_HINT_BYTES:
                result.large.append(path)
    for given, _ in chosen:
        (result.changed if given.golden.key in current else result.added).append(given)
    result.redundant += redundant
    result.flags += flags
    result.stale |= after.stale
    result.uncalibrated += after.uncalibrated


def _ranked(candidates: list[Pending], current: Golden | None) -> list[Pending]:
    """Sort the values for one key, best first. One equal to the golden leads, so accepting twice changes nothing."""
    digest = current.value.digest if current else None

    def rank(value: Pending) -> tuple[object, ...]:
        new = value.golden
        priority = new.value.digest != digest, not _is_recorded(new, current), value.replaces != digest
        return *priority, *_fingerprint(new), value.node  # The order of arrival must not matter.

    return sorted(candidates, key=rank) if len(candidates) > 1 else candidates


def _decide(
    best: Pending, others: list[Pending], current: Golden | None, project: Project, force: bool
) -> Literal["write", "already_stored", "changed", "conflict"]:
    digest = current.value.digest if current else None
    if not all(agree(project, best, other) for other in others):
        return "conflict"
    if force or best.replaces == digest:
        return "already_stored" if _is_recorded(best.golden, current) else "write"
    return "already_stored" if best.golden.value.digest == digest else "changed"


def agree(project: Project, first: Pending, second: Pending) -> bool:
    """Return whether the test that left `second` would pass with `first` as its golden."""
    policy = project.recorded_policy(second.recorded, first.recorded, second.node, any_golden=True)
    return compare(first.golden.value, second.golden.value, policy).passed


def _suspicions(old: Golden | None, new: Pending) -> list[Suspicion]:
    with suppress(StoreError):  # A damaged golden is still worth replacing.
        return suspicions(old.value if old else None, new.golden.value)
    return suspicions(None, new.golden.value)


def _fingerprint(golden: Golden) -> tuple[object, ...]:
    """Return a golden's digest, provenance and options. `update --all` renews all of these."""
    return golden.value.digest, sorted(golden.provenance.items()), to_json(golden.options)


def _is_recorded(new: Golden, current: Golden | None) -> bool:
    return current is not None and _fingerprint(new) == _fingerprint(current)
