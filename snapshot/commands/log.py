"""`snapshot log`: follow each golden back through its commits and renames, and measure how far it moved."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import click

from snapshot.commands.options import selection_options
from snapshot.errors import OptionError
from snapshot.git.repository import Repository, find_repository, store_named
from snapshot.output import progress, say, warn
from snapshot.project.config import find_config
from snapshot.project.node_ids import file_of, parameter_words, paths_meant
from snapshot.project.project import Project
from snapshot.project.selection import Selection
from snapshot.report.change import Change, compared
from snapshot.report.phrases import cut, summary_text, verdict_text
from snapshot.report.records import golden_record, json_array
from snapshot.review.sources import differing_keys
from snapshot.store.listing import full_title
from snapshot.store.model import Key, Place, Recorded, folder_of
from snapshot.store.reader import Store
from snapshot.store.spool import Spool
from snapshot.text import Styled, counted, visible
from snapshot.values.describe import form_of

Edit = tuple[Recorded | None, Recorded | None]  # A golden before and after a commit.


class LoggedCommit(NamedTuple):
    id: str
    date: str
    subject: str
    stores: dict[PurePosixPath, tuple[str, str]]  # The blob before and after. It is all zeros if there is none.


def commits(repository: Repository, goldens: Path) -> list[LoggedCommit]:
    """Return the commits, newest first. A merge stands for its whole branch, so each golden has one line of descent."""
    top = repository.name_of(goldens)
    options = "--first-parent", "-m", "--root", "--raw", "-z", "--no-abbrev", "--no-renames", "--no-show-signature"
    log = "-c", "log.diffMerges=separate", "log", "--no-follow", "--no-color"  # These undo users' settings.
    words = iter(repository.entries(*log, *options, "--format=%H %as %s", "HEAD", "--", top))
    found: list[LoggedCommit] = []
    for word in words:
        if not word.lstrip("\n").startswith(":"):
            commit, date, subject = word.split(" ", 2)
            found.append(LoggedCommit(commit, date, subject, {}))
        elif path := store_named(next(words), top):
            _, _, before, after, _ = word.split()
            found[-1].stores[path] = before, after
    return [one for one in found if one.stores]


class Editions:
    """Opens the stores that commits changed. What one commit replaced, the next older one wrote, so that stays open."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._open: dict[str, Store] = {}

    def edits(self, commit: LoggedCommit, is_wanted: Callable[[PurePosixPath], bool]) -> Iterator[Edit]:
        """Yield the goldens that differ in the wanted stores. The data of each can be read until the next is asked."""
        for path, (before, after) in commit.stores.items():
            if is_wanted(path):
                self.close(keep=after)
                old = self._store(before, f"{path} before commit {commit.id[:10]}")
                new = self._store(after, f"{path} in commit {commit.id[:10]}")
                for key in differing_keys(old, new):
                    yield _recorded(old, key), _recorded(new, key)

    def close(self, keep: str = "") -> None:
        for blob in self._open.keys() - {keep}:
            self._open.pop(blob).close()

    def _store(self, blob: str, origin: str) -> Store | None:
        if blob.strip("0") and blob not in self._open:
            self._open[blob] = self._repository.open_blob(blob, origin)
        return self._open.get(blob)


def _recorded(store: Store | None, key: Key) -> Recorded | None:
    return Recorded(store.place, store.golden(key)) if store and key in store else None


_CREEP = 3  # A golden has crept if it has moved this many times as far as in its largest step.
_LEAP = 0.1  # A failing step of this share of the golden is not small, however many more follow it.


class TrailEntry(NamedTuple):
    """What one commit did to a golden. Only the names and digests of `before` and `after` can still be read."""

    commit: LoggedCommit
    before: Recorded | None
    after: Recorded | None
    step: Change | None = None  # None if the value did not change.
    total: Change | None = None  # From before this commit to the latest value.


@dataclass
class Trail:
    latest: Recorded
    entries: list[TrailEntry] = field(default_factory=list)  # The newest comes first.

    @property
    def moves(self) -> list[TrailEntry]:
        return [entry for entry in self.entries if entry.step]

    def creep(self) -> list[TrailEntry]:
        """Return the longest run of latest steps that were each small, and are outside the tolerance together."""
        moves, length = self.moves, 0
        largest, all_passed = 0.0, True
        for count, entry in enumerate(moves, 1):
            assert entry.step and entry.step.weight and entry.total and entry.total.weight
            step, total = entry.step.weight, entry.total.weight
            if not step.max_error or not total.max_error:  # A new shape or text is no small step.
                break
            if not step.passed and (step.share or 0) >= _LEAP:
                break
            largest, all_passed = max(largest, step.max_error), all_passed and step.passed
            if count > 1 and not total.passed and (all_passed or total.max_error >= _CREEP * largest):
                length = count
        return moves[:length]


class Trails:
    """Takes commits from the newest to the oldest. `selects` says which goldens to follow."""

    def __init__(
        self, project: Project, may_hold: Callable[[PurePosixPath], bool], selects: Callable[[Recorded], bool]
    ) -> None:
        """`may_hold` says whether the store at a path may have selected goldens, so that no other is opened."""
        self.all: list[Trail] = []
        self._project = project
        self._may_hold = may_hold
        self._selects = selects
        self._spool = Spool()  # It keeps each latest value readable.
        self._followed: dict[tuple[Place, Key], Trail] = {}  # By the name that each had at the current commit.

    def add(self, commit: LoggedCommit, editions: Editions) -> None:
        followed = {folder_of(place.file) / f"{place.hardware}.h5" for place, _ in self._followed}
        added: list[Recorded] = []
        removed: list[Recorded] = []
        for before, after in editions.edits(commit, lambda path: path in followed or self._may_hold(path)):
            if before and after and (trail := self._trail(after)):
                trail.entries.append(self._measured(commit, before, after, trail))
            elif after and not before and self._trail(after):
                added.append(after)
            elif before and not after and self._selects(before):
                removed.append(before)
        origins = self._origins(commit, editions, added) if added else {}
        for after in added:
            trail, origin = self._followed[_name(after)], origins.get(_name(after))
            trail.entries.append(TrailEntry(commit, origin, after))
            if origin:
                self._followed[_name(origin)] = self._followed.pop(_name(after))
        renamed = set(map(_name, origins.values()))
        if removed := [before for before in removed if _name(before) not in renamed]:
            self._note_removed(commit, editions, set(map(_name, removed)))

    def close(self) -> None:
        self._spool.close()

    def _trail(self, found: Recorded) -> Trail | None:
        if _name(found) not in self._followed and self._selects(found):
            kept = replace(found.golden, value=self._spool.keep(found.golden.value))
            self.all.append(self._followed.setdefault(_name(found), Trail(Recorded(found.place, kept))))
        return self._followed.get(_name(found))

    def _measured(self, commit: LoggedCommit, before: Recorded, after: Recorded, trail: Trail) -> TrailEntry:
        def change(to: Recorded) -> Change:
            return compared(self._project.recorded_policy, "changed", to.place, before.golden, to.golden).change

        step = change(after)
        return TrailEntry(commit, before, after, step, change(trail.latest) if trail.moves else step)

    def _origins(
        self, commit: LoggedCommit, editions: Editions, added: list[Recorded]
    ) -> dict[tuple[Place, Key], Recorded]:
        """Find what each added golden was called before: a removed one with the same value, name and hardware."""
        hardware = {one.place.hardware for one in added}
        removed: dict[object, list[Recorded]] = {}
        for before, after in editions.edits(commit, lambda path: path.stem in hardware):
            if before and not after:
                removed.setdefault(_content(before), []).append(before)
        origins = {}
        for after in added:
            if alike := removed.get(_content(after)):
                origins[_name(after)] = nearest = _nearest(after, alike)
                alike[:] = [one for one in alike if one is not nearest]
        return origins

    def _note_removed(self, commit: LoggedCommit, editions: Editions, names: set[tuple[Place, Key]]) -> None:
        for before, _ in editions.edits(commit, self._may_hold):
            if before and _name(before) in names and (trail := self._trail(before)):
                trail.entries.append(TrailEntry(commit, before, None))


def _name(found: Recorded) -> tuple[Place, Key]:
    return found.place, found.golden.key


def _content(found: Recorded) -> object:
    return found.place.hardware, found.golden.key.name, found.golden.key.dtype, found.golden.value.digest


def _nearest(added: Recorded, removed: Iterable[Recorded]) -> Recorded:
    """Among goldens of one value, prefer the same test, and then the same parameters."""
    test = added.golden.key.test
    return max(
        removed,
        key=lambda one: (one.golden.key.test == test, parameter_words(one.golden.key.test) == parameter_words(test)),
    )


def log(project: Project, selection: Selection, test: str | None, name: str | None, *, as_json: bool) -> None:
    config = project.config
    repository = find_repository(config.goldens, "the history of goldens comes from git")
    of_test = Selection((test,) if test else (), root=config.root)
    # A node id names the folder of its stores. Any other text may fit a golden in any store.
    is_node = test and re.fullmatch(r"\S+\.py::\S+", test)
    files = set(paths_meant(file_of(is_node[0]), config.root).values()) if is_node else set()

    def may_hold(path: PurePosixPath) -> bool:
        return selection.takes_hardware(path.stem) and (not files or f"{path.parent}.py" in files)

    def selects(found: Recorded) -> bool:
        return name in (None, found.golden.key.name) and selection.takes(*found) and of_test.takes(*found)

    history = commits(repository, config.goldens) if repository.head() else []
    with (
        closing(Trails(project, may_hold, selects)) as trails,
        closing(Editions(repository)) as editions,
        progress(len(history)) as step,
    ):
        for commit in history:
            step(commit.subject)
            trails.add(commit, editions)
    if repository.is_shallow():
        warn("warning: this clone is shallow, so older commits are missing; fetch them with `git fetch --unshallow`")
    if not trails.all:
        raise OptionError("no committed golden fits; `snapshot list` shows what is recorded")
    ordered = sorted(
        trails.all, key=lambda trail: (trail.latest.place.file, trail.latest.golden.key, trail.latest.place)
    )
    if as_json:
        say(json_array(_record(entry) for trail in ordered for entry in trail.entries))
    else:
        say(*(line for trail in ordered for line in _lines(trail)))


def _record(entry: TrailEntry) -> dict[str, object]:
    """Return the JSON object for one golden in one commit. Other programs rely on these keys."""
    found = entry.after or entry.before
    assert found
    return {**golden_record(*found), **({} if entry.after else {"digest": None}), "commit": entry.commit.id}


def _lines(trail: Trail) -> Iterator[str]:
    yield Styled(full_title(trail.latest.place, trail.latest.golden.key), "heading")
    for entry in trail.entries:
        commit = entry.commit
        yield f"  {commit.id[:10]} {commit.date} {visible(cut(commit.subject, 72))}"
        yield f"    {_what_happened(entry)}"
    moves, crept = trail.moves, trail.creep()
    if len(moves) > len(crept) and len(moves) > 1:
        yield f"  in all, over {counted(len(moves), 'change')}: {_distance(moves[-1].total)}"
    if crept:
        steps = f"{len(crept):,} small steps, from {crept[-1].commit.id[:10]} on"
        yield Styled(f"  crept in {steps}: {_distance(crept[-1].total)}", "caution")


def _what_happened(entry: TrailEntry) -> str:
    if entry.step:
        return _distance(entry.step)
    if not entry.after:
        return "removed"
    if entry.before:
        return visible(f"renamed from {entry.before.place.file}::{entry.before.golden.key.test}")
    return f"added: {form_of(entry.after.golden.value.leaves[0])}"


def _distance(change: Change | None) -> str:
    assert change
    return f"{summary_text(change)} ({verdict_text(change)})"


@click.command("log")
@click.argument("test", required=False)
@click.argument("name", required=False)
@selection_options
@click.option("--json", "as_json", is_flag=True, help="Print an array with one object for each golden and commit.")
def command(
    test: str | None, name: str | None, keywords: tuple[str, ...], hardware: tuple[str, ...], as_json: bool
) -> None:
    """Show each commit that moved a golden, how far, and how far it has moved in all.

    TEST is a node id, or any text that -k takes. Renames are followed.

    \b
    Example:
      snapshot log tests/test_model.py::test_layer logits
    """
    config = find_config()
    log(Project(config), Selection(keywords, hardware, config.root), test, name, as_json=as_json)
