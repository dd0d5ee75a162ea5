"""Accept or reject pending values, and say what came of it. Every command does it here, under the project's lock."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from snapshot.accept.stale import stale_goldens
from snapshot.compare.suspicious import Suspicion, suspicions
from snapshot.compare.verdict import compare
from snapshot.errors import StoreError
from snapshot.git.code import Checkout
from snapshot.git.repository import GitError, OutsideGitError
from snapshot.git.unseen import WorkingTree
from snapshot.project.project import Project
from snapshot.report.leaves import suspicion_text
from snapshot.store.files import clear_unfinished, locked, saving
from snapshot.store.listing import full_title, title
from snapshot.store.model import Golden, Key, Place, store_path, with_fresh_statistics
from snapshot.store.pending import Code, Pending, drop
from snapshot.text import Styled, counted, listed, size_text, some, to_json, visible
from snapshot.values.describe import form_of
from snapshot.values.steps import distinct_bytes, is_trace

_LARGE_STORE = 50_000_000  # In bytes. GitHub warns of larger files, and refuses those of twice the size.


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
    large: dict[Place, tuple[int, list[Golden]]] = field(default_factory=dict)  # The size and goldens of large stores.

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
        for place, (size, goldens) in self.large.items():
            yield from _large_store_lines(place, size, goldens)
        suspicious = [f"suspicious: {pending_title(value)}: {suspicion_text(why)}" for value, why in self.suspicious]
        yield from listed([Styled(line, "caution") for line in suspicious])
        if self.stale:
            by_hardware = Counter(place.hardware for place, _ in self.stale)
            behind = ", ".join(f"{hardware} ({count:,})" for hardware, count in sorted(by_hardware.items()))
            yield f"may now be stale: {behind}; run the tests there, and accept the goldens-pending that they leave"
            yield from listed([f"  {full_title(place, key)}" for place, key in sorted(self.stale)])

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


def _large_store_lines(place: Place, size: int, goldens: Iterable[Golden]) -> Iterator[str]:
    store = f"the store of {visible(place.file)} on {place.hardware} has {size_text(size)}"
    yield Styled(f"{store}, and git keeps each version of it; its largest goldens are", "caution")
    sizes = sorted(((distinct_bytes(one.value.leaves), one.key) for one in goldens), reverse=True)
    yield from listed([f"  {title(key)}: {size_text(size)}" for size, key in sizes], 5)
    yield "to make it smaller, pass sketch=True, check a smaller input, split the test file, or keep stores in Git LFS"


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
    return f"it was made from other code, which differs in {visible(some(refusal.files))}; {advice}"


class Choices(NamedTuple):
    accepted: Sequence[Pending] = ()
    rejected: Sequence[Pending] = ()
    # All the values in the pending files that the chosen ones will be removed from. It is empty for values from
    # an artifact, since artifacts are never changed.
    waiting: Sequence[Pending] = ()


def settle(
    project: Project, choose: Callable[[], Choices], *, force: bool = False, is_fresh: bool = False
) -> tuple[Acceptance, Choices]:
    """Apply the choices that `choose` returns. It runs under the project's lock, so what it reads stays current.

    `is_fresh` says that this very run made the values, so their code is not checked.
    """
    with locked(project.config.pending):
        choices = choose()
        other_code = {} if force or is_fresh else other_codes(project, choices.accepted)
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
    result, tree = Acceptance(), WorkingTree(project.config.goldens)
    clear_unfinished(project.config.goldens)
    for place, by_key in sorted(by_place.items()):
        try:
            _put_into_store(project, tree, place, by_key, force, result)
        except StoreError as error:
            result.errors.append(error)
    result.stale -= {(value.place, value.golden.key) for value in result.settled}
    return result


def _put_into_store(
    project: Project, tree: WorkingTree, place: Place, by_key: dict[Key, list[Pending]], force: bool, result: Acceptance
) -> None:
    path = store_path(project.config.goldens, place)
    tree.require_checked_out(path)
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
        stale = stale_goldens(project, written)
        project.close()  # Windows does not replace a file that is open.
        if written:
            tree.require_whole(path, [new.golden.key for new in written])
            merged = current | {new.golden.key: new.golden for new in written}
            with saving(project.config.goldens, place, merged.values()):
                old_store.close()
            if (size := path.stat().st_size) > _LARGE_STORE:
                result.large[place] = size, list(merged.values())

    for given, _ in chosen:
        (result.changed if given.golden.key in current else result.added).append(given)
    result.redundant += redundant
    result.suspicious += suspicious
    result.stale |= stale


def _ranked(candidates: list[Pending], current: Golden | None) -> list[Pending]:
    """Sort the values for one key, best first. One equal to the golden leads, so accepting twice changes nothing."""
    digest = current.value.digest if current else None

    def rank(value: Pending) -> tuple[object, ...]:
        new = value.golden
        priority = new.value.digest != digest, not _is_recorded(new, current), value.replaces != digest
        return *priority, *_fingerprint(new), value.node  # The order of arrival must not matter.

    return sorted(candidates, key=rank)


def _decide(
    project: Project, best: Pending, others: list[Pending], current: Golden | None, force: bool
) -> Literal["write", "already_stored", "changed", "conflict"]:
    digest = current.value.digest if current else None
    if not all(agree(project, best, other) for other in others):
        return "conflict"
    if current and best.golden.value.digest == digest and _is_damaged(current):
        return "write"
    if force or best.replaces == digest:
        return "already_stored" if _is_recorded(best.golden, current) else "write"
    return "already_stored" if best.golden.value.digest == digest else "changed"


def read_every_byte(golden: Golden) -> None:
    """Raise StoreError if the data does not match its digest."""
    for leaf in golden.value.leaves:
        for _ in leaf.source.blocks():
            pass


def _is_damaged(golden: Golden) -> bool:
    with suppress(StoreError):
        read_every_byte(golden)
        return False
    return True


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
