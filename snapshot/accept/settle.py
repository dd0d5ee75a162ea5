"""Accept or reject pending values. Every command does it here: lock, choose, write the stores, drop the values."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from snapshot.accept.acceptance import Acceptance, Refusal
from snapshot.accept.stale import losing_calibration, stale_goldens
from snapshot.compare.suspicious import Suspicion, suspicions
from snapshot.compare.verdict import compare
from snapshot.errors import StoreError
from snapshot.git.code import Checkout
from snapshot.git.run import GitError, OutsideGitError
from snapshot.project.project import Project
from snapshot.store.files import LFS_HINT_BYTES, clear_unfinished, locked, saving
from snapshot.store.model import Golden, Key, Place, store_path, with_fresh_statistics
from snapshot.store.pending import Code, Pending, drop
from snapshot.text import to_json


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
        result = _put_into_stores(project, accepted, force) if accepted else Acceptance()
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


def _put_into_stores(project: Project, values: Iterable[Pending], force: bool) -> Acceptance:
    """Write pending values into their stores. A store that cannot be read or written does not stop the others."""
    by_place: dict[Place, dict[Key, list[Pending]]] = defaultdict(lambda: defaultdict(list))
    for value in values:
        by_place[value.place][value.golden.key].append(value)
    result = Acceptance()
    clear_unfinished(project.config.goldens)
    for place, by_key in sorted(by_place.items()):
        try:
            _put_into_store(project, place, by_key, force, result)
        except StoreError as error:
            result.errors.append(error)
    result.stale -= {(value.place, value.golden.key) for value in result.settled}
    return result


def _put_into_store(
    project: Project, place: Place, by_key: dict[Key, list[Pending]], force: bool, result: Acceptance
) -> None:
    path = store_path(project.config.goldens, place)
    with ExitStack() as old_store:
        current = {}
        if os.path.lexists(path):
            store = old_store.enter_context(project.open(place))
            if store.place != place:
                raise StoreError(f"{store.origin} belongs to {store.place.file}, not {place.file}; rename one")
            current = {golden.key: golden for golden in store.goldens()}

        chosen: list[tuple[Pending, Pending]] = []  # Each value as given, and with statistics that can be trusted.
        redundant: list[Pending] = []
        for key, candidates in sorted(by_key.items()):
            given, *others = _ranked(candidates, current.get(key))
            best = given if given.has_true_statistics else replace(given, golden=with_fresh_statistics(given.golden))
            match _decide(project, best, others, current.get(key), force):
                case "write":
                    chosen.append((given, best))
                    redundant += others
                case "already_stored":
                    redundant += candidates
                case reason:
                    result.refused += [Refusal(value, reason) for value in candidates]

        # These read the old goldens, and count only once the store is written.
        written = [new for _, new in chosen]
        suspicious = [(new, why) for new in written for why in _suspicions(current.get(new.golden.key), new)]
        stale, uncalibrated = stale_goldens(project, written), losing_calibration(project, place, written)
        project.close()  # Windows does not replace a file that is open.
        if written:
            merged = current | {new.golden.key: new.golden for new in written}
            with saving(project.config.goldens, place, merged.values()):
                old_store.close()
            if path.stat().st_size > LFS_HINT_BYTES:
                result.large_stores.append(path)

    for given, _ in chosen:
        (result.changed if given.golden.key in current else result.added).append(given)
    result.redundant += redundant
    result.suspicious += suspicious
    result.stale |= stale
    result.uncalibrated += uncalibrated


def _ranked(candidates: list[Pending], current: Golden | None) -> list[Pending]:
    """Sort the values for one key, best first. One equal to the golden leads, so accepting twice changes nothing."""
    digest = current.value.digest if current else None

    def rank(value: Pending) -> tuple[object, ...]:
        new = value.golden
        priority = new.value.digest != digest, not _is_recorded(new, current), value.replaces != digest
        return *priority, *_fingerprint(new), value.node  # The order of arrival must not matter.

    return sorted(candidates, key=rank) if len(candidates) > 1 else candidates


def _decide(
    project: Project, best: Pending, others: list[Pending], current: Golden | None, force: bool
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
