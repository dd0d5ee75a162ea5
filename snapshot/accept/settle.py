"""Accept or reject pending values. Every command does it here: lock, choose, write the stores, drop the values."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from snapshot.accept.aftermath import aftermath
from snapshot.compare.suspicious import Suspicion, suspicions
from snapshot.compare.verdict import compare
from snapshot.errors import StoreError
from snapshot.git.run import Clone, GitError, OutsideGitError, find_top
from snapshot.project.config import Config
from snapshot.project.project import Project
from snapshot.runs.code import Checkout
from snapshot.store.code import Code, Commit
from snapshot.store.files import LFS_HINT_BYTES, clear_unfinished, locked, saving
from snapshot.store.listing import title, titles_in
from snapshot.store.model import Golden, Key, Place, store_path, with_fresh_statistics
from snapshot.store.pending import Pending, drop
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


def current_lenders(config: Config, result: Acceptance) -> set[tuple[Place, Key]]:
    """Return the goldens that only seem stale: new hardware differs from them, but they were committed with this code.

    If git cannot show that, a golden is not among them.
    """
    changed = {(value.place.file, value.golden.key) for value in result.changed}
    if doubted := {(place, key) for place, key in result.stale if (place.file, key) not in changed}:
        with suppress(GitError):
            clone, checkout = Clone(find_top(config.root)), Checkout(config)
            titles = cache(lambda place: _committed_with_this_code(config, clone, checkout, place))
            return {(place, key) for place, key in doubted if title(key) in titles(place)}
    return set()


def _committed_with_this_code(config: Config, clone: Clone, checkout: Checkout, place: Place) -> set[str]:
    """Return the titles of the goldens that the store's last commit recorded, if its code is what is checked out."""
    listing = store_path(config.goldens, place).with_suffix(".txt").resolve()
    if not listing.is_relative_to(clone.top):
        return set()
    name = listing.relative_to(clone.top).as_posix()
    commit = clone.ask("rev-list", "-1", "HEAD", "--", name)
    if not commit or checkout.differing_from(Code((Commit(commit, None),), (), ())) != []:
        return set()
    parents = clone.parents(commit)
    if not all(clone.ask("cat-file", "-t", parent) for parent in parents):  # A shallow clone hides what was there.
        return set()
    after, *before = (titles_in(clone.ask("cat-file", "blob", f"{one}:{name}") or "") for one in (commit, *parents))
    return {recorded for recorded, _ in after.difference(*before)}


class Choices(NamedTuple):
    accepted: Sequence[Pending] = ()
    rejected: Sequence[Pending] = ()
    # All the values in the pending files that the chosen ones will be removed from. It is empty for values from
    # an artifact, since artifacts are never changed.
    waiting: Sequence[Pending] = ()


def settle(project: Project, choose: Callable[[], Choices], *, force: bool = False) -> tuple[Acceptance, Choices]:
    """Apply the choices that `choose` returns. It runs under the project's lock, so what it reads stays current."""
    with locked(project.config.pending):
        choices = choose()
        other_code = {} if force else other_codes(project, choices.accepted)
        accepted = [value for value in choices.accepted if value.code not in other_code]
        result = put_into_stores(project, accepted, force=force) if accepted else Acceptance()
        result.stale -= current_lenders(project.config, result)
        result.refused += [
            Refusal(value, "code", other_code[value.code]) for value in choices.accepted if value.code in other_code
        ]
        if choices.waiting:
            drop([*result.settled, *choices.rejected], choices.waiting)
    return result, choices


def other_codes(project: Project, values: Sequence[Pending]) -> dict[Code | None, list[str] | None]:
    """Return each code of these values that is not the one checked out, with the files that differ if git has them."""
    if not (codes := {value.code for value in values if value.code}):
        return {}
    try:
        checkout = Checkout(project.config)
        return {code: files for code in codes if (files := checkout.differing_from(code)) != []}
    except OutsideGitError:
        return {}
    except GitError as error:
        raise GitError(f"{error}; to accept without checking which code made the values, use --force") from None
