"""`snapshot log`: follow each golden back through its commits and renames, and measure how far it moved."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import click

from snapshot.commands.options import find_config, selection_options
from snapshot.errors import OptionError
from snapshot.git.repository import Repository, differing_keys, find_repository, store_named
from snapshot.output import progress, say, warn
from snapshot.project.node_ids import file_of, paths_meant
from snapshot.project.project import Project
from snapshot.project.renames import GoldenDigest, find_renames
from snapshot.project.selection import Selection
from snapshot.report.change import Change, compared
from snapshot.report.goldens import golden_record, json_array
from snapshot.store.listing import full_title
from snapshot.store.model import Golden, Key, Place, Recorded, folder_of
from snapshot.store.reader import Store
from snapshot.store.spool import Spool
from snapshot.text import Styled, counted, cut, visible
from snapshot.values.describe import form_of

_CREEP = 3  # A golden has crept if it has moved this many times as far as in its largest step.
_LEAP = 0.1  # A failing step of this share of the golden is not small, however many more follow it.


@click.command("log")
@click.argument("test", required=False)
@click.argument("name", required=False)
@selection_options
@click.option("--json", "as_json", is_flag=True, help="Print an array with one object for each golden and commit.")
def command(
    test: str | None, name: str | None, keywords: tuple[str, ...], hardware: tuple[str, ...], as_json: bool
) -> None:
    """Show each commit that moved a golden, how far, and how far it has moved in all.

    TEST is a node id, or any text that -k takes. A renamed file, test or check is followed if the commit that
    renamed it kept the value.

    \b
    Example:
      snapshot log tests/test_model.py::test_layer logits
    """
    config = find_config()
    repository = find_repository(config.goldens, "the history of goldens comes from git")
    selections = Selection(keywords, hardware, config.root), Selection((test,) if test else (), root=config.root)
    # A node id names the folder of its stores. Any other text may fit a golden in any store.
    node = test and re.fullmatch(r"\S+\.py::\S+", test)
    files = set(paths_meant(file_of(node[0]), config.root).values()) if node else set()

    def may_hold(path: PurePosixPath) -> bool:
        return selections[0].takes_hardware(path.stem) and (not files or f"{path.parent}.py" in files)

    def selects(place: Place, golden: Golden) -> bool:
        return name in (None, golden.key.name) and all(selection.takes(place, golden) for selection in selections)

    commits = _commits(repository, config.goldens) if repository.head() else []
    with Project(config) as project, closing(Spool()) as spool, progress(len(commits)) as step:
        walk = _Walk(project, repository, spool, may_hold, selects)
        for commit in commits:
            step(commit.subject)
            walk.go_through(commit)
    if repository.ask("rev-parse", "--is-shallow-repository") == "true":
        warn("warning: this clone is shallow, so older commits are missing; fetch them with `git fetch --unshallow`")
    if not walk.histories:
        raise OptionError("no committed golden fits; `snapshot list` shows what is recorded")
    histories = sorted(walk.histories, key=lambda one: (one.place.file, one.latest.key, one.place))
    if as_json:
        say(json_array({**event.record, "commit": event.commit.id} for one in histories for event in one.events))
    else:
        say(*(line for one in histories for line in one.lines()))


class _Commit(NamedTuple):
    id: str
    date: str
    subject: str
    stores: dict[PurePosixPath, tuple[str, str]]  # The blob before and after. It is all zeros if there is none.


def _commits(repository: Repository, goldens: Path) -> list[_Commit]:
    """Return the commits, newest first. A merge stands for its whole branch, so each golden has one line of descent."""
    top = repository.name_of(goldens)
    options = "--first-parent", "-m", "--root", "--raw", "-z", "--no-abbrev", "--no-renames", "--no-show-signature"
    log = "-c", "log.diffMerges=separate", "log", "--no-follow", "--no-color"  # These undo users' settings.
    words = iter(repository.entries(*log, *options, "--format=%H %as %s", "HEAD", "--", top))
    found: list[_Commit] = []
    for word in words:
        if not word.lstrip("\n").startswith(":"):
            commit, date, subject = word.split(" ", 2)
            found.append(_Commit(commit, date, subject, {}))
        elif path := store_named(next(words), top):
            _, _, before, after, _ = word.split()
            found[-1].stores[path] = before, after
    return [one for one in found if one.stores]


class _Event(NamedTuple):
    """What one commit did to a golden."""

    commit: _Commit
    record: Mapping[str, object]  # The golden's fields in JSON.
    text: str


class _Step(NamedTuple):
    """One change of a golden's value."""

    commit: _Commit
    own: Change
    total: Change  # From before this commit to the latest value.
    is_leap: bool


@dataclass
class _History:
    """The history of one golden. Both lists have the newest first."""

    place: Place
    latest: Golden
    events: list[_Event] = field(default_factory=list)
    steps: list[_Step] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        yield Styled(full_title(self.place, self.latest.key), "heading")
        for commit, _, text in self.events:
            yield f"  {commit.id[:10]} {commit.date} {visible(cut(commit.subject, 72))}"
            yield f"    {text}"
        crept = self._creep()
        if len(self.steps) > max(len(crept), 1):
            yield f"  in all, over {counted(len(self.steps), 'change')}: {_distance(self.steps[-1].total)}"
        if crept:
            steps = f"{len(crept):,} small steps, from {crept[-1].commit.id[:10]} on"
            yield Styled(f"  crept in {steps}: {_distance(crept[-1].total)}", "caution")

    def _creep(self) -> list[_Step]:
        """Return the longest run of latest steps that were each small, and are outside the tolerance together."""
        length, largest, all_passed = 0, 0.0, True
        for count, (_, step, total, is_leap) in enumerate(self.steps, 1):
            if is_leap or not step.max_error or not total.max_error:  # A new shape or text is no small step.
                break
            largest, all_passed = max(largest, step.max_error), all_passed and step.passed
            if count > 1 and not total.passed and (all_passed or total.max_error >= _CREEP * largest):
                length = count
        return self.steps[:length]


def _distance(change: Change) -> str:
    return f"{change.summary.text()} ({change.size_text()})"


class _Walk:
    """Goes through commits from the newest to the oldest, and gathers the histories of the selected goldens."""

    def __init__(
        self,
        project: Project,
        repository: Repository,
        spool: Spool,
        may_hold: Callable[[PurePosixPath], bool],
        selects: Callable[[Place, Golden], bool],
    ) -> None:
        """`spool` keeps each latest value readable. Only stores that `may_hold` a selected golden are fetched."""
        self.histories: list[_History] = []
        self._project = project
        self._repository = repository
        self._may_hold = may_hold
        self._selects = selects
        self._spool = spool
        self._followed: dict[tuple[Place, Key], _History] = {}  # By the name that each had at the current commit.

    def go_through(self, commit: _Commit) -> None:
        followed = {folder_of(place.file) / f"{place.hardware}.h5" for place, _ in self._followed}
        wanted = [path for path in commit.stores if path in followed or self._may_hold(path)]
        added: dict[GoldenDigest, _Event] = {}
        removed: dict[GoldenDigest, Recorded | None] = {}  # A selected one has a readable copy.
        for before, after in self._changes(commit, wanted):
            if before and after and (history := self._history(after)):
                self._measure(history, commit, before, after)
            elif after and not before and self._history(after):
                form = form_of(after.golden.value.leaves[0])
                added[_filed(after)] = _Event(commit, golden_record(*after), f"added: {form}")
            elif before and not after:
                removed[_filed(before)] = self._copy(before) if self._selects(*before) else None

        # An added golden may have been renamed from one in any other store of its hardware.
        hardware = {new.place.hardware for new in added}
        others = [path for path in commit.stores if path.stem in hardware and path not in wanted]
        removed |= {_filed(before): None for before, after in self._changes(commit, others) if before and not after}
        origins = find_renames(removed, added)
        for new, event in added.items():
            history = self._followed[new.place, new.key]
            if old := origins.get(new):
                check = f" {old.key.name}" if old.key.name != new.key.name else ""
                event = event._replace(text=visible(f"renamed from {old.place.file}::{old.key.test}{check}"))
                self._followed[old.place, old.key] = self._followed.pop((new.place, new.key))
                del removed[old]
            history.events.append(event)
        for gone in filter(None, removed.values()):
            if history := self._history(gone):
                history.events.append(_Event(commit, {**golden_record(*gone), "digest": None}, "removed"))

    def _history(self, found: Recorded) -> _History | None:
        """Return the history that a golden belongs to. A selected one that has none starts one."""
        name = found.place, found.golden.key
        if name not in self._followed and self._selects(*found):
            self._followed[name] = _History(*self._copy(found))
            self.histories.append(self._followed[name])
        return self._followed.get(name)

    def _copy(self, found: Recorded) -> Recorded:
        return Recorded(found.place, replace(found.golden, value=self._spool.keep(found.golden.value)))

    def _measure(self, history: _History, commit: _Commit, before: Recorded, after: Recorded) -> None:
        policy_of = self._project.recorded_policy
        step, finding = compared(policy_of, after.place, before.golden, after.golden)
        total = compared(policy_of, history.place, before.golden, history.latest)[0] if history.steps else step
        history.steps.append(_Step(commit, step, total, not step.passed and (finding.share or 0) >= _LEAP))
        history.events.append(_Event(commit, golden_record(*after), _distance(step)))

    def _changes(
        self, commit: _Commit, paths: list[PurePosixPath]
    ) -> Iterator[tuple[Recorded | None, Recorded | None]]:
        """Yield each golden that differs, before and after the commit. It can be read until the next is asked for."""
        for path in paths:
            with ExitStack() as stack:
                old, new = (
                    stack.enter_context(self._repository.open_blob(blob, f"{path} {when} commit {commit.id[:10]}"))
                    if blob.strip("0")
                    else None
                    for blob, when in zip(commit.stores[path], ("before", "in"), strict=True)
                )
                for key in differing_keys(old, new):
                    yield _recorded(old, key), _recorded(new, key)


def _recorded(store: Store | None, key: Key) -> Recorded | None:
    return Recorded(store.place, store.golden(key)) if store and key in store else None


def _filed(found: Recorded) -> GoldenDigest:
    return GoldenDigest(found.place, found.golden.key, found.golden.value.digest)
